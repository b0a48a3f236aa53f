package acp

import (
	sdk "github.com/coder/acp-go-sdk"

	"buzz-hermes-acp/acp/update"
)

// The option that says whether edits to the project are asked about, and its values.
const (
	modeOption      = "mode"
	askMode         = "ask"
	acceptEditsMode = "accept_edits"
)

// modeList is the mode option in the older form, which some clients read instead.
type modeList struct {
	Current   string `json:"currentModeId"`
	Available []mode `json:"availableModes"`
}

type mode struct {
	ID          string `json:"id"`
	Name        string `json:"name"`
	Description string `json:"description"`
}

// modes returns the zero value for a session that lends no project.
func (s *session) modes() modeList {
	lent := s.config().project
	if lent == nil || !lent.Lends() {
		return modeList{}
	}
	list := modeList{Current: askMode, Available: []mode{
		{askMode, "Ask", "Ask before each edit and each command"},
		{acceptEditsMode, "Accept edits", "Edit the project's ordinary files without asking. Commands are still asked about"},
	}}
	if lent.AcceptsEdits() {
		list.Current = acceptEditsMode
	}
	return list
}

func (l modeList) option() configOption {
	o := configOption{ID: modeOption, Name: "Mode", Category: "mode", Type: "select", Current: l.Current}
	for _, m := range l.Available {
		o.Options = append(o.Options, optionValue{Value: m.ID, Name: m.Name, Description: m.Description})
	}
	return o
}

type modeParams struct {
	sessionRef
	ModeID string `json:"modeId"`
}

func (s *server) setMode(r *request, p modeParams) (empty, error) {
	_, err := s.choose(r, optionParams{p.sessionRef, modeOption, p.ModeID})
	return empty{}, err
}

// chooseMode applies at once, also to a turn that is running.
func (s *session) chooseMode(id string) error {
	switch {
	case s.modes().Current == "":
		return rpcError(codeInvalidParams, "This session lends no project, so it has no modes.")
	case id != askMode && id != acceptEditsMode:
		return rpcError(codeInvalidParams, "There is no mode %.100q. Choose from: %s, %s.", id, askMode, acceptEditsMode)
	}
	s.config().project.AcceptEdits(id == acceptEditsMode)
	if s.dialect.hasModes() {
		s.send(update.FromSDK(sdk.SessionUpdate{CurrentModeUpdate: &sdk.SessionCurrentModeUpdate{CurrentModeId: sdk.SessionModeId(id)}}))
	}
	return nil
}

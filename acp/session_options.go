package acp

import (
	"cmp"
	"context"

	"buzz-hermes-acp/acp/update"
	"buzz-hermes-acp/runtime"
)

const (
	modelOption  = "model"
	effortOption = "effort"
	// defaultEffort means the backend's own setting. It is listed only until another is chosen.
	defaultEffort = "default"
)

// choices lists what a session's user may choose, in the current form and in the one that the
// harness and some Neovim plugins read.
type choices struct {
	Options []configOption `json:"configOptions"`
	Models  modelList      `json:"models,omitzero"`
	Modes   modeList       `json:"modes,omitzero"`
}

type configOption struct {
	ID       string        `json:"id,omitempty"`
	ConfigID string        `json:"configId,omitempty"`
	Name     string        `json:"name"`
	Category string        `json:"category"`
	Type     string        `json:"type"`
	Current  string        `json:"currentValue"`
	Options  []optionValue `json:"options"`
}

type optionValue struct {
	Value       string `json:"value"`
	Name        string `json:"name"`
	DisplayName string `json:"displayName,omitempty"`
	Description string `json:"description,omitempty"`
}

type modelList struct {
	Current   string  `json:"currentModelId"`
	Available []model `json:"availableModels"`
}

type model struct {
	ID          string `json:"modelId"`
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
}

// choices falls back on the last catalog seen, and offers nothing if there never was one.
func (s *session) choices(ctx context.Context) choices {
	catalog, err := s.config().rt.Models.Catalog(ctx)
	if err != nil {
		s.server.options().Log.Warn("cannot list the models", "err", s.server.options().Mask(err.Error()))
	}
	chosen, c := s.config().inner.Choice(), choices{Options: []configOption{}}
	if len(catalog.Models) > 0 {
		c.Models.Current = cmp.Or(chosen.Model, catalog.DefaultModel())
		o := configOption{ID: modelOption, Name: "Model", Category: "model", Type: "select", Current: c.Models.Current}
		if o.Current == "" { // a list must hold its current value
			o.Options = []optionValue{{Name: "Choose a model"}}
		}
		for _, m := range catalog.Models {
			o.Options = append(o.Options, optionValue{Value: m.ID, Name: m.ID, Description: m.Description})
			c.Models.Available = append(c.Models.Available, model{m.ID, m.ID, m.Description})
		}
		c.Options = append(c.Options, s.dialect.option(o))
	}
	if len(catalog.Efforts) > 0 {
		o := configOption{ID: effortOption, Name: "Reasoning effort", Category: "thought_level", Type: "select", Current: cmp.Or(chosen.Effort, defaultEffort)}
		if chosen.Effort == "" {
			o.Options = []optionValue{{Value: defaultEffort, Name: defaultEffort}}
		}
		for _, effort := range catalog.Efforts {
			o.Options = append(o.Options, optionValue{Value: effort, Name: effort})
		}
		c.Options = append(c.Options, s.dialect.option(o))
	}
	if modes := s.modes(); modes.Current != "" {
		c.Options = append(c.Options, s.dialect.option(modes.option()))
		if s.dialect.hasModes() {
			c.Modes = modes
		}
	}
	return c
}

// optionList is the result of session/set_config_option or, with its kind set, an update.
type optionList struct {
	update.Header
	Options []configOption `json:"configOptions"`
}

type optionParams struct {
	sessionRef
	ConfigID string `json:"configId"`
	Value    string `json:"value"`
}

func (s *server) setOption(r *request, p optionParams) (optionList, error) {
	open, err := s.choose(r, p)
	if err != nil {
		return optionList{}, err
	}
	return optionList{Options: open.choices(r.ctx).Options}, nil
}

type modelParams struct {
	sessionRef
	ModelID string `json:"modelId"`
}

func (s *server) setModel(r *request, p modelParams) (empty, error) {
	_, err := s.choose(r, optionParams{p.sessionRef, modelOption, p.ModelID})
	return empty{}, err
}

func (s *server) choose(r *request, p optionParams) (*session, error) {
	open, err := s.find(r, p.SessionID)
	if err != nil {
		return nil, err
	}
	inner := open.config().inner
	switch {
	case p.ConfigID == modeOption:
		return open, open.chooseMode(p.Value)
	case p.ConfigID != modelOption && p.ConfigID != effortOption:
		return nil, rpcError(codeInvalidParams, "There is no option %.100q. Choose from: %s, %s, %s.", p.ConfigID, modelOption, effortOption, modeOption)
	case p.Value == "":
		return nil, rpcError(codeInvalidParams, "The request names no %s.", p.ConfigID)
	case p.ConfigID == modelOption:
		return open, inner.Choose(r.ctx, runtime.Choice{Model: p.Value})
	case p.Value == defaultEffort && inner.Choice().Effort == "":
		return open, nil
	default:
		return open, inner.Choose(r.ctx, runtime.Choice{Effort: p.Value})
	}
}

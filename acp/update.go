package acp

import (
	sdk "github.com/coder/acp-go-sdk"

	"buzz-hermes-acp/acp/update"
)

// maxFrameText bounds each text in a frame. JSON may make it six times as long, and a frame of
// several must stay under the 10,000,000 bytes at which the harness kills us.
const maxFrameText = 256 << 10

// titleChange reports a session's new title, or is nil if the title is the same.
func titleChange(before, after string) update.Update {
	if after == before {
		return nil
	}
	var info sdk.SessionSessionInfoUpdate
	if after != "" {
		info.Title = sdk.PatchSet(after)
	}
	return update.SessionInfo(info)
}

// The states of a session.
const (
	stateIdle    = "idle"
	stateRunning = "running"
	stateAsking  = "requires_action"
)

type sessionState struct {
	update.Header
	State      string            `json:"state"`
	StopReason sdk.StopReason    `json:"stopReason,omitempty"`
	Meta       sdk.Meta          `json:"_meta,omitempty"`
	Error      *sdk.RequestError `json:"error,omitempty"`
}

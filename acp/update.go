package acp

import (
	"cmp"
	"encoding/json"
	"fmt"

	sdk "github.com/coder/acp-go-sdk"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/markdown"
	"buzz-hermes-acp/runtime/textutil"
)

// maxFrameText bounds each text in a frame. JSON may make it six times as long, and a frame of
// several must stay under the 10,000,000 bytes at which the harness kills us.
const maxFrameText = 256 << 10

// update is the payload of a session/update.
type update interface{ update() }

// sdkUpdate is an update that the SDK's types can express. Chunks, tool calls and options have
// structs of our own, since each has fields for another protocol version that the SDK lacks.
type sdkUpdate struct{ sdk.SessionUpdate }

func (sdkUpdate) update() {}

// updateKind is embedded in our own updates to name them. Alone, it is an update with no fields.
type updateKind struct {
	Kind string `json:"sessionUpdate,omitempty"`
}

func (updateKind) update() {}

// The kinds of chunk.
const (
	userChunk    = "user_message_chunk"
	messageChunk = "agent_message_chunk"
	thoughtChunk = "agent_thought_chunk"
)

type chunk struct {
	updateKind
	MessageID string  `json:"messageId,omitempty"`
	Content   content `json:"content"`
}

type content struct {
	Type     string                        `json:"type"`
	Text     string                        `json:"text,omitempty"` // never empty in a block of type text
	Resource *sdk.EmbeddedResourceResource `json:"resource,omitempty"`
	// These are for a block of type resource_link.
	URI  string `json:"uri,omitempty"`
	Name string `json:"name,omitempty"`
	Size int64  `json:"size,omitempty"`
}

func sessionInfo(info sdk.SessionSessionInfoUpdate) update {
	return sdkUpdate{sdk.SessionUpdate{SessionInfoUpdate: &info}}
}

// titleChange reports a session's new title, or is nil if the title is the same.
func titleChange(before, after string) update {
	if after == before {
		return nil
	}
	var info sdk.SessionSessionInfoUpdate
	if after != "" {
		info.Title = sdk.PatchSet(after)
	}
	return sessionInfo(info)
}

// The states of a session.
const (
	stateIdle    = "idle"
	stateRunning = "running"
	stateAsking  = "requires_action"
)

type sessionState struct {
	updateKind
	State      string            `json:"state"`
	StopReason sdk.StopReason    `json:"stopReason,omitempty"`
	Meta       sdk.Meta          `json:"_meta,omitempty"`
	Error      *sdk.RequestError `json:"error,omitempty"`
}

// toolCall has no locations, since its paths are on the backend's host.
type toolCall struct {
	updateKind
	ID       string             `json:"toolCallId"`
	Name     string             `json:"name,omitempty"`
	Title    string             `json:"title"`
	ToolKind runtime.ToolKind   `json:"kind"`
	Status   sdk.ToolCallStatus `json:"status"`
	RawInput json.RawMessage    `json:"rawInput,omitempty"`
	Content  []toolContent      `json:"content,omitempty"`
}

type toolContent struct {
	Type    string       `json:"type"`
	Content content      `json:"content,omitzero"`
	Path    string       `json:"path,omitempty"`
	Old     *string      `json:"oldText,omitempty"`
	New     *string      `json:"newText,omitempty"`
	Changes []fileChange `json:"changes,omitempty"`
}

type fileChange struct {
	Operation string `json:"operation"`
	Path      string `json:"path"`
}

func textContent(text string) toolContent {
	return toolContent{Type: "content", Content: content{Type: "text", Text: text}}
}

// describeCall returns all that is known of a call as a tool_call_update.
func describeCall(call runtime.ToolCall, diff func(runtime.Diff) []toolContent) toolCall {
	u := toolCall{
		updateKind: updateKind{"tool_call_update"}, ID: call.ID, Name: call.Name, Title: cmp.Or(call.Title, call.Name, "Tool"),
		ToolKind: toolKind(call.Kind),
		Status: [...]sdk.ToolCallStatus{
			runtime.Pending: sdk.ToolCallStatusPending, runtime.Running: sdk.ToolCallStatusInProgress,
			runtime.Done: sdk.ToolCallStatusCompleted, runtime.Failed: sdk.ToolCallStatusFailed,
		}[call.Status],
	}
	if len(call.Args) <= maxFrameText {
		u.RawInput = call.Args
	} else {
		u.Content = append(u.Content, textContent(fmt.Sprintf("The arguments, of %d bytes, are too long to show.", len(call.Args))))
	}
	if d := call.Diff; d != nil {
		u.Content = append(u.Content, diff(runtime.Diff{Path: d.Path, Old: truncate(d.Old, maxFrameText), New: truncate(d.New, maxFrameText)})...)
	}
	if call.Output != "" {
		// Editors read this as Markdown.
		u.Content = append(u.Content, textContent(markdown.Fence(truncate(call.Output, maxFrameText), "")))
	}
	return u
}

func planEntries(plan runtime.Plan) []sdk.PlanEntry {
	entries := make([]sdk.PlanEntry, len(plan))
	for i, step := range plan {
		entries[i] = sdk.PlanEntry{Content: step.Content, Priority: sdk.PlanEntryPriorityMedium, Status: sdk.PlanEntryStatusPending}
		switch step.Status {
		case runtime.Running:
			entries[i].Status = sdk.PlanEntryStatusInProgress
		case runtime.Done:
			entries[i].Status = sdk.PlanEntryStatusCompleted
		}
	}
	return entries
}

// truncate shortens text to about limit bytes, and says so.
func truncate(text string, limit int) string {
	head, rest := textutil.Cut(text, limit)
	if rest == "" {
		return text
	}
	return fmt.Sprintf("%s\n[%d more bytes are not shown]", head, len(rest))
}

// toolKind returns the nearest of the kinds that ACP has.
func toolKind(kind runtime.ToolKind) runtime.ToolKind {
	if kind == runtime.ToolProcess {
		return runtime.ToolExecute
	}
	return cmp.Or(kind, runtime.ToolOther)
}

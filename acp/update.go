package acp

import (
	"cmp"
	"encoding/json"
	"fmt"
	"unicode/utf8"

	sdk "github.com/coder/acp-go-sdk"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/markdown"
)

// maxFrameText bounds each text in a frame. JSON may make it six times as long, and a frame of
// several must stay under the 10,000,000 bytes at which the harness kills us.
const maxFrameText = 256 << 10

// update is the payload of a session/update. These are flat structs of our own because the SDK's
// union cannot spell the other dialects, and takes three times as long to encode.
type update interface{ update() }

// kind names an update, and is by itself one with no fields.
type kind struct {
	Kind string `json:"sessionUpdate,omitempty"`
}

func (kind) update() {}

// The kinds of chunk.
const (
	userChunk    = "user_message_chunk"
	messageChunk = "agent_message_chunk"
	thoughtChunk = "agent_thought_chunk"
)

type chunk struct {
	kind
	MessageID string  `json:"messageId,omitempty"`
	Content   content `json:"content"`
}

type content struct {
	Type     string                    `json:"type"`
	Text     string                    `json:"text,omitempty"` // never empty in a block of type text
	Resource *sdk.TextResourceContents `json:"resource,omitempty"`
}

type notice struct {
	kind
	Severity string `json:"severity"`
	Title    string `json:"title"`
}

type sessionInfo struct {
	kind
	Title string   `json:"title,omitempty"`
	Meta  sdk.Meta `json:"_meta,omitempty"`
}

type contextUsage struct {
	kind
	Used int `json:"used"`
	Size int `json:"size"`
}

// The states of a session.
const (
	stateIdle    = "idle"
	stateRunning = "running"
	stateAsking  = "requires_action"
)

type sessionState struct {
	kind
	State string `json:"state"`
	ending
	Error *sdk.RequestError `json:"error,omitempty"`
}

// toolCall has no locations, since its paths are on the backend's host.
type toolCall struct {
	kind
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
		kind: kind{"tool_call_update"}, ID: call.ID, Name: call.Name, Title: cmp.Or(call.Title, call.Name, "Tool"),
		ToolKind: cmp.Or(call.Kind, runtime.ToolOther),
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
		u.Content = append(u.Content, diff(runtime.Diff{Path: d.Path, Old: clip(d.Old, maxFrameText), New: clip(d.New, maxFrameText)})...)
	}
	if call.Output != "" {
		// Editors read this as Markdown.
		u.Content = append(u.Content, textContent(markdown.Fence(clip(call.Output, maxFrameText), "")))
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

// cut splits text after at most limit bytes, between characters.
func cut(text string, limit int) (head, rest string) {
	if len(text) <= limit {
		return text, ""
	}
	at := limit
	for at > limit-utf8.UTFMax && !utf8.RuneStart(text[at]) {
		at--
	}
	return text[:at], text[at:]
}

// clip shortens text to about limit bytes, and says so.
func clip(text string, limit int) string {
	head, rest := cut(text, limit)
	if rest == "" {
		return text
	}
	return fmt.Sprintf("%s\n[%d more bytes are not shown]", head, len(rest))
}

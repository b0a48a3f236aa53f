// Package update turns the events of a turn into ACP's session updates, for an editor and for the
// owner's activity view in Buzz. It does no I/O.
package update

import (
	"cmp"
	"encoding/json"
	"fmt"

	sdk "github.com/coder/acp-go-sdk"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/markdown"
	"buzz-hermes-acp/runtime/textutil"
)

// Update is the payload of a session/update.
type Update interface{ update() }

// sdkUpdate is an update that the SDK's types can express. Chunks, tool calls and options have
// structs of our own, since each has fields for another protocol version that the SDK lacks.
type sdkUpdate struct{ sdk.SessionUpdate }

func (sdkUpdate) update() {}

// FromSDK returns one of the SDK's updates as an [Update].
func FromSDK(u sdk.SessionUpdate) Update { return sdkUpdate{u} }

// SessionInfo returns an update that changes what a client knows about a session.
func SessionInfo(info sdk.SessionSessionInfoUpdate) Update {
	return FromSDK(sdk.SessionUpdate{SessionInfoUpdate: &info})
}

// Header is embedded in our own updates to name them. Alone, it is an update with no fields.
type Header struct {
	Kind string `json:"sessionUpdate,omitempty"`
}

func (Header) update() {}

// Named returns the header of a kind of update.
func Named(kind string) Header { return Header{kind} }

// The kinds of chunk.
const (
	UserChunk    = "user_message_chunk"
	MessageChunk = "agent_message_chunk"
	ThoughtChunk = "agent_thought_chunk"
)

// Chunk is a piece of a message or of a thought.
type Chunk struct {
	Header
	MessageID string  `json:"messageId,omitempty"`
	Content   Content `json:"content"`
}

// Content is a block of content.
type Content struct {
	Type     string                        `json:"type"`
	Text     string                        `json:"text,omitempty"` // never empty in a block of type text
	Resource *sdk.EmbeddedResourceResource `json:"resource,omitempty"`
	// These are for a block of type resource_link.
	URI  string `json:"uri,omitempty"`
	Name string `json:"name,omitempty"`
	Size int64  `json:"size,omitempty"`
}

// ToolCall describes a call.
type ToolCall struct {
	Header
	ID       string             `json:"toolCallId"`
	Name     string             `json:"name,omitempty"`
	Title    string             `json:"title"`
	ToolKind runtime.ToolKind   `json:"kind"`
	Status   sdk.ToolCallStatus `json:"status"`
	RawInput json.RawMessage    `json:"rawInput,omitempty"`
	Content  []ToolContent      `json:"content,omitempty"`
	// Locations has only files on the user's machine, since an editor opens them.
	Locations []Location `json:"locations,omitempty"`
}

// Location is a file that a call is about.
type Location struct {
	Path string `json:"path"`
}

// ToolContent is something that a call has produced.
type ToolContent struct {
	Type    string       `json:"type"`
	Content Content      `json:"content,omitzero"`
	Path    string       `json:"path,omitempty"`
	Old     *string      `json:"oldText,omitempty"`
	New     *string      `json:"newText,omitempty"`
	Changes []FileChange `json:"changes,omitempty"`
	// Terminal is for content of type terminal.
	Terminal string `json:"terminalId,omitempty"`
}

// FileChange is how version 2 names a changed file.
type FileChange struct {
	Operation string `json:"operation"`
	Path      string `json:"path"`
}

// TextContent returns Markdown as the content of a call.
func TextContent(text string) ToolContent {
	return ToolContent{Type: "content", Content: Content{Type: "text", Text: text}}
}

// DescribeCall returns all that is known of a call as a tool_call_update, with each text cut to about maxText bytes.
func DescribeCall(call runtime.ToolCall, maxText int, diff func(runtime.Diff) []ToolContent) ToolCall {
	u := ToolCall{
		Header: Named("tool_call_update"), ID: call.ID, Name: call.Name, Title: cmp.Or(call.Title, call.Name, "Tool"),
		ToolKind: toolKind(call.Kind),
		Status: [...]sdk.ToolCallStatus{
			runtime.Pending: sdk.ToolCallStatusPending, runtime.Running: sdk.ToolCallStatusInProgress,
			runtime.Done: sdk.ToolCallStatusCompleted, runtime.Failed: sdk.ToolCallStatusFailed,
		}[call.Status],
	}
	if len(call.Args) <= maxText {
		u.RawInput = call.Args
	} else {
		u.Content = append(u.Content, TextContent(fmt.Sprintf("The arguments, of %d bytes, are too long to show.", len(call.Args))))
	}
	if call.Path != "" {
		u.Locations = []Location{{call.Path}}
	}
	if call.Terminal != "" {
		u.Content = append(u.Content, ToolContent{Type: "terminal", Terminal: call.Terminal})
	}
	switch d := call.Diff; {
	case d == nil:
	case max(len(d.Old), len(d.New)) <= maxText:
		u.Content = append(u.Content, diff(*d)...)
	default: // an editor would compare the two texts as they were cut, and show changes that were not made
		u.Content = append(u.Content, TextContent(markdown.Fence(Truncate(d.Unified(), maxText), "diff")))
	}
	if call.Output != "" {
		// Editors read this as Markdown.
		u.Content = append(u.Content, TextContent(markdown.Fence(Truncate(call.Output, maxText), "")))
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

// Truncate shortens text to about limit bytes, and says so.
func Truncate(text string, limit int) string {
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

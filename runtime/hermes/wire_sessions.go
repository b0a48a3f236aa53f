package hermes

import (
	"cmp"
	"strings"

	"github.com/tidwall/gjson"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/llmapi"
)

// This file is the wire format of a session's record and of its transcript.

// sessionReply answers GET /api/sessions/{id}, which does not follow rotations.
type sessionReply struct {
	Session sessionRecord `json:"session"`
}

// sessionsReply answers GET /api/sessions, most recently active first.
type sessionsReply struct {
	Sessions []sessionRecord `json:"data"`
}

// sessionRecord is what Hermes counts for a session. Input leaves out what was read from or written to the cache.
type sessionRecord struct {
	ID            runtime.SessionID `json:"id"`
	Root          runtime.SessionID `json:"_lineage_root_id"` // in a list, the session that this one continues after compression
	Source        string            `json:"source"`
	Title         string            `json:"title"`
	Preview       string            `json:"preview"`     // only in a list
	LastActive    float64           `json:"last_active"` // only in a list
	EndedAt       float64           `json:"ended_at"`
	Calls         int               `json:"api_call_count"`
	Model         string            `json:"model"` // of its first turn
	Parent        runtime.SessionID `json:"parent_session_id"`
	StartedAt     float64           `json:"started_at"`
	EndReason     string            `json:"end_reason"` // set once it has ended, as by compression
	Input         int               `json:"input_tokens"`
	Output        int               `json:"output_tokens"`
	CacheRead     int               `json:"cache_read_tokens"`
	CacheWrite    int               `json:"cache_write_tokens"`
	EstimatedCost float64           `json:"estimated_cost_usd"`
	ActualCost    float64           `json:"actual_cost_usd"`
}

// firstID is the id that a listed session had before compression gave it another.
func (s sessionRecord) firstID() runtime.SessionID { return cmp.Or(s.Root, s.ID) }

// endRequest is the body of a PATCH /api/sessions/{id} that ends the session and leaves its title alone.
type endRequest struct {
	Reason string `json:"end_reason"`
}

// forkRequest is the body of POST /api/sessions/{id}/fork.
type forkRequest struct {
	ID runtime.SessionID `json:"id"`
}

// messagesReply answers GET /api/sessions/{id}/messages.
type messagesReply struct {
	Session runtime.SessionID `json:"session_id"` // where Hermes keeps the session now
	Rows    *[]row            `json:"data"`
	Paging  *struct{}         `json:"pagination"` // nil if the server has no paging
}

// The roles of the rows that we read.
const (
	roleUser      = "user"
	roleAssistant = "assistant"
	roleTool      = "tool"
)

// The finish reasons of an assistant row without calls.
const (
	finishStop   = "stop"
	finishLength = "length"
)

// row is one message of a transcript.
type row struct {
	ID               llmapi.Text           `json:"id"` // a number or a string
	Role             string                `json:"role"`
	Content          rowContent            `json:"content"`
	Reasoning        string                `json:"reasoning"`
	ReasoningContent string                `json:"reasoning_content"`
	Calls            []llmapi.FunctionCall `json:"tool_calls"`   // of an assistant row
	CallID           string                `json:"tool_call_id"` // of a tool row
	At               float64               `json:"timestamp"`
	Finish           string                `json:"finish_reason"`
	DisplayKind      string                `json:"display_kind"`
}

func (r row) text() string { return string(r.Content) }

func (r row) reasoning() string {
	return cmp.Or(strings.TrimSpace(r.Reasoning), strings.TrimSpace(r.ReasoningContent))
}

// hidden reports whether Hermes wrote the row itself, so that it is neither the user's nor the model's.
func (r row) hidden() bool {
	return r.DisplayKind == "hidden" || r.DisplayKind == "failed_turn" || r.isNotification()
}

// rowContent is the text of content that is a string or a list of parts.
type rowContent string

func (c *rowContent) DecodeField(value gjson.Result) {
	if !value.IsArray() {
		*c = rowContent(value.Str)
		return
	}
	var parts []struct {
		Text string `json:"text"`
	}
	llmapi.DecodeValue(value, &parts)
	texts := make([]string, len(parts))
	for i, part := range parts {
		texts[i] = cmp.Or(part.Text, "[image]")
	}
	*c = rowContent(strings.Join(texts, "\n"))
}

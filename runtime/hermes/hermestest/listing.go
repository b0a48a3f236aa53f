package hermestest

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"buzz-hermes-acp/runtime/llmapi/llmtest"
)

// BeginCall records a tool call in a session, as Hermes does before it makes the call, and returns
// the function that records its result. A session whose id begins with "cron_" is a job's.
func (s *Server) BeginCall(session string, call Call) (finish func()) {
	var id string
	s.locked(func() {
		id = s.sessions.newID("call_")
		function := object{"name": call.Name, "arguments": llmtest.Encode(call.Args)}
		s.sessions.record(session, row{Role: "assistant", ToolCalls: []object{{"id": id, "type": "function", "function": function}}})
	})
	return func() {
		s.locked(func() { s.sessions.record(session, row{Role: "tool", ToolCallID: id, Content: "{}"}) })
	}
}

func (s *sessionStore) list(r *http.Request, _ gjson.Result) response {
	type listed struct {
		ID         string   `json:"id"`
		Source     string   `json:"source"`
		LastActive float64  `json:"last_active"`
		Model      string   `json:"model"`
		StartedAt  float64  `json:"started_at"`
		EndedAt    *float64 `json:"ended_at"`
		Parent     string   `json:"parent_session_id,omitempty"`
		Title      *string  `json:"title"`
		EndReason  *string  `json:"end_reason"`
		Preview    string   `json:"preview"`
	}
	all := []listed{}
	for id, session := range s.byID {
		source := "api_server"
		if strings.HasPrefix(id, "cron_") {
			source = "cron"
		}
		if session.delegatedBy != "" {
			source = "subagent"
			if r.URL.Query().Get("include_children") != "true" {
				continue
			}
		}
		if n := len(session.rows); n > 0 && cmp.Or(r.URL.Query().Get("source"), source) == source {
			entry := listed{id, source, session.rows[n-1].Timestamp, session.record.model, cmp.Or(session.record.started, session.rows[0].Timestamp), nil, session.delegatedBy,
				orNull(session.record.title), orNull(session.record.endReason), session.preview()}
			if session.endedAt != 0 {
				entry.EndedAt = new(session.endedAt)
			}
			all = append(all, entry)
		}
	}
	slices.SortFunc(all, func(a, b listed) int { return cmp.Compare(b.LastActive, a.LastActive) })
	limit, err := strconv.Atoi(r.URL.Query().Get("limit"))
	if err != nil || limit < 0 {
		limit = 50
	}
	offset, _ := strconv.Atoi(r.URL.Query().Get("offset"))
	all = all[min(len(all), max(offset, 0)):]
	return llmtest.OK(object{"object": "list", "data": all[:min(len(all), limit, 200)]})
}

// preview is the start of the session's first input, as Hermes lists it.
func (s *session) preview() string {
	const length = 60
	i := slices.IndexFunc(s.rows, func(r row) bool { return r.Role == "user" })
	if i < 0 {
		return ""
	}
	text := []rune(strings.TrimSpace(strings.NewReplacer("\n", " ", "\r", " ").Replace(s.rows[i].Content)))
	if len(text) > length {
		return string(text[:length]) + "..."
	}
	return string(text)
}

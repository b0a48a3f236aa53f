package hermestest

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/tidwall/gjson"

	"buzz-hermes-acp/runtime/llmapi/llmtest"
)

const (
	maxSessionID = 256
	maxPage      = 500
)

type session struct {
	endedAt     float64 // 0 unless it is the session of a job's firing that is over, or a client has ended it
	rows        []row
	next        string // the session that continues this one
	fork        string // the latest copy of this one, whose rows Classic serves in its place
	info        sessionInfo
	delegatedBy string // set for a sub-agent's
	last        *run   // the latest run, for which the next one waits on Durable

	// Durable shows the rows of the sessions that this one continues in place of its own first rows, which are copies.
	ancestors []row
	copied    int
}

// lineage returns the rows that the API shows for the session.
func (s *session) lineage() []row { return slices.Concat(s.ancestors, s.rows[s.copied:]) }

type row struct {
	ID          int      `json:"id"`
	Session     string   `json:"session_id"`
	Role        string   `json:"role"`
	Content     string   `json:"content"`
	ToolCallID  any      `json:"tool_call_id"`
	ToolCalls   []object `json:"tool_calls"`
	ToolName    any      `json:"tool_name"`
	Timestamp   float64  `json:"timestamp"`
	Finish      any      `json:"finish_reason"`
	Reasoning   any      `json:"reasoning"`
	DisplayKind string   `json:"display_kind,omitempty"`
}

func validSessionID(id string) bool {
	return len(id) <= maxSessionID && !strings.ContainsAny(id, `/\`) && !strings.ContainsFunc(id, unicode.IsControl) &&
		!strings.Contains(id, "..") && (len(id) < 2 || id[1] != ':')
}

// sessionStore holds the transcripts. Its methods need the server's lock.
type sessionStore struct {
	byID    map[string]*session
	retired map[string]bool // the ids of deleted sessions, which Durable never takes again
	serial  int             // the last id given to a row, a call or an approval
}

func (s *sessionStore) newID(prefix string) string {
	s.serial++
	return prefix + strconv.Itoa(s.serial)
}

func (s *sessionStore) session(id string) *session {
	if s.byID[id] == nil {
		s.byID[id] = &session{}
	}
	return s.byID[id]
}

// resolve follows rotations to the session that is current.
func (s *sessionStore) resolve(id string) string {
	for s.byID[id] != nil && s.byID[s.byID[id].next] != nil {
		id = s.byID[id].next
	}
	return id
}

func (s *sessionStore) record(id string, r row) {
	s.serial++
	r.ID, r.Session, r.Timestamp = s.serial, id, now()
	s.session(id).rows = append(s.session(id).rows, r)
}

// recordCall stores a message that only makes one call, and returns the call's id.
func (s *sessionStore) recordCall(session string, c Call) string {
	id := s.newID("call_")
	s.record(session, row{Role: "assistant", ToolCalls: []object{llmtest.ToolCall(id, c.Name, c.Arguments())}})
	return id
}

func (s *sessionStore) history(id string) []Message {
	var history []Message
	for _, r := range s.session(id).rows {
		if r.Role != "session_meta" && r.DisplayKind != "failed_turn" {
			history = append(history, Message{Role: r.Role, Content: r.Content})
		}
	}
	return history
}

func noSession(id string) response {
	return llmtest.Error(http.StatusNotFound, "session_not_found", "Session not found: "+id)
}

func (s *Server) messages(r *http.Request, _ gjson.Result) response {
	id := s.sessions.resolve(r.PathValue("id"))
	if found := s.sessions.byID[id]; s.gen == Classic && found != nil && s.sessions.byID[found.fork] != nil {
		id = found.fork
	}
	if s.sessions.byID[id] == nil {
		return noSession(id)
	}
	rows, reply := s.sessions.byID[id].lineage(), object{"object": "list", "session_id": id}
	if n := len(rows); n > 0 && rows[n-1].ToolCalls != nil && s.omits(RunningCall) {
		rows = rows[:n-1]
	}
	if s.gen >= Modern {
		query := r.URL.Query()
		limit, badLimit := strconv.Atoi(cmp.Or(query.Get("limit"), strconv.Itoa(maxPage)))
		offset, badOffset := strconv.Atoi(cmp.Or(query.Get("offset"), "0"))
		order := query.Get("order")
		if badLimit != nil || badOffset != nil || limit < 0 || offset < 0 || !slices.Contains([]string{"", "oldest", "latest"}, order) {
			return llmtest.Error(http.StatusBadRequest, "invalid_pagination", "Invalid pagination")
		}
		from, to := min(offset, len(rows)), min(offset+min(limit, maxPage), len(rows))
		if order == "latest" || order == "" && !query.Has("limit") {
			from, to = len(rows)-to, len(rows)-from
		}
		rows = rows[from:to]
		reply["pagination"] = object{"limit": min(limit, maxPage), "offset": offset, "returned": len(rows)}
	}
	if rows == nil {
		rows = []row{}
	}
	reply["data"] = rows
	return llmtest.OK(reply)
}

func (s *sessionStore) delete(r *http.Request, _ gjson.Result) response {
	id := r.PathValue("id")
	if s.byID[id] == nil {
		return noSession(id)
	}
	delete(s.byID, id)
	s.retired[id] = true
	return llmtest.OK(object{"object": "hermes.session.deleted", "id": id, "deleted": true})
}

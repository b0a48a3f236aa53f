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

// list serves GET /api/sessions: the sessions that have rows, the most recently active first.
func (s *sessionStore) list(r *http.Request, _ gjson.Result) response {
	query := r.URL.Query()
	var ids []string
	for id, session := range s.byID {
		source := session.source(id)
		hidden := session.delegatedBy != "" && query.Get("include_children") != "true"
		if len(session.rows) > 0 && !hidden && cmp.Or(query.Get("source"), source) == source {
			ids = append(ids, id)
		}
	}
	slices.SortFunc(ids, func(a, b string) int { return cmp.Compare(s.byID[b].lastActive(), s.byID[a].lastActive()) })
	limit, err := strconv.Atoi(query.Get("limit"))
	if err != nil || limit < 0 {
		limit = 50
	}
	offset, _ := strconv.Atoi(query.Get("offset"))
	ids = ids[min(len(ids), max(offset, 0)):]
	data := []object{}
	for _, id := range ids[:min(len(ids), limit, 200)] {
		data = append(data, s.byID[id].listEntry(id))
	}
	return llmtest.OK(object{"object": "list", "data": data})
}

func (s *session) source(id string) string {
	switch {
	case s.delegatedBy != "":
		return "subagent"
	case strings.HasPrefix(id, "cron_"):
		return "cron"
	}
	return "api_server"
}

func (s *session) lastActive() float64 { return s.rows[len(s.rows)-1].Timestamp }

func (s *session) listEntry(id string) object {
	entry := object{
		"id": id, "source": s.source(id), "model": s.info.model, "title": llmtest.OrNull(s.info.title), "preview": s.preview(),
		"started_at": cmp.Or(s.info.started, s.rows[0].Timestamp), "last_active": s.lastActive(),
		"ended_at": nil, "end_reason": llmtest.OrNull(s.info.endReason),
	}
	if s.endedAt != 0 {
		entry["ended_at"] = s.endedAt
	}
	if s.delegatedBy != "" {
		entry["parent_session_id"] = s.delegatedBy
	}
	return entry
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

package hermestest

import (
	"cmp"
	"net/http"

	"github.com/tidwall/gjson"

	"buzz-hermes-acp/runtime/llmapi/llmtest"
)

// fork copies a session's own rows to a new session, which has none of its runs. It follows no rotation.
func (s *sessionStore) fork(r *http.Request, body gjson.Result) response {
	source, id := s.byID[r.PathValue("id")], cmp.Or(body.Get("id").Str, s.newID("api_"))
	switch {
	case source == nil:
		return noSession(r.PathValue("id"))
	case !validSessionID(id):
		return llmtest.Error(http.StatusBadRequest, "", "Invalid session ID")
	case s.byID[id] != nil:
		return llmtest.Error(http.StatusConflict, "session_exists", "Session already exists: "+id)
	}
	s.session(id)
	source.fork = id
	for _, copied := range source.rows {
		s.record(id, copied)
	}
	return response{Status: http.StatusCreated, Body: object{"object": "hermes.session", "session": object{"id": id}}}
}

package hermestest

import (
	"cmp"
	"net/http"

	"github.com/tidwall/gjson"

	"buzz-hermes-acp/runtime/llmapi/llmtest"
)

// CostPerRound is what the fake estimates for one round of the model, in US dollars.
const CostPerRound = 0.0125

// sessionRecord is what Hermes counts for a session. A session that continues another counts from zero.
type sessionRecord struct {
	model            string // of its first round; a later choice does not change it
	started          float64
	rounds           int
	title, endReason string
}

func (r *sessionRecord) countRound(model string) {
	r.model, r.started = cmp.Or(r.model, model), cmp.Or(r.started, now())
	r.rounds++
}

// get serves one session's record. Unlike the route for messages, it does not follow rotations.
func (s *sessionStore) get(r *http.Request, _ gjson.Result) response {
	id := r.PathValue("id")
	found := s.byID[id]
	if found == nil {
		return noSession(id)
	}
	rounds := found.record.rounds
	record := object{
		"id": id, "model": found.record.model, "started_at": found.record.started, "parent_session_id": nil, "end_reason": orNull(found.record.endReason),
		"title": orNull(found.record.title), "api_call_count": rounds,
		"input_tokens": rounds * InputTokens, "output_tokens": rounds * OutputTokens, "cache_read_tokens": 0, "cache_write_tokens": 0,
		"estimated_cost_usd": float64(rounds) * CostPerRound, "actual_cost_usd": nil,
	}
	if found.next != "" {
		record["end_reason"] = "compression"
	}
	for parent, other := range s.byID {
		if other.next == id {
			record["parent_session_id"] = parent
		}
	}
	return llmtest.OK(object{"object": "hermes.session", "session": record})
}

func orNull(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}

// patch renames a session or ends it. As in Hermes, the first reason for an end stays.
func (s *sessionStore) patch(r *http.Request, body gjson.Result) response {
	found := s.byID[r.PathValue("id")]
	if found == nil {
		return noSession(r.PathValue("id"))
	}
	for field := range body.Map() {
		if field != "title" && field != "end_reason" {
			return llmtest.Error(http.StatusBadRequest, "unsupported_session_field", "Unsupported session fields: "+field)
		}
	}
	if title := body.Get("title"); title.Exists() {
		found.record.title = title.Str
	}
	if reason := body.Get("end_reason").Str; reason != "" && found.endedAt == 0 {
		found.endedAt, found.record.endReason = now(), reason
	}
	return s.get(r, body)
}

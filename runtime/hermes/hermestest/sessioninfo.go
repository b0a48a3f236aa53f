package hermestest

import (
	"cmp"
	"net/http"

	"github.com/tidwall/gjson"

	"buzz-hermes-acp/runtime/llmapi/llmtest"
)

// CostPerRound is what the fake estimates for one round of the model, in US dollars.
const CostPerRound = 0.0125

// sessionInfo is what Hermes keeps of a session beside its rows. A session that continues another counts from zero.
type sessionInfo struct {
	model            string // of its first round; a later choice does not change it
	started          float64
	rounds           int
	title, endReason string
}

func (i *sessionInfo) countRound(model string) {
	i.model, i.started = cmp.Or(i.model, model), cmp.Or(i.started, now())
	i.rounds++
}

// get serves what is known of one session. Unlike the route for messages, it does not follow rotations.
func (s *sessionStore) get(r *http.Request, _ gjson.Result) response {
	id := r.PathValue("id")
	found := s.byID[id]
	if found == nil {
		return noSession(id)
	}
	rounds := found.info.rounds
	fields := object{
		"id": id, "model": found.info.model, "started_at": found.info.started, "parent_session_id": nil, "end_reason": llmtest.OrNull(found.info.endReason),
		"title": llmtest.OrNull(found.info.title), "api_call_count": rounds,
		"input_tokens": rounds * InputTokens, "output_tokens": rounds * OutputTokens, "cache_read_tokens": 0, "cache_write_tokens": 0,
		"estimated_cost_usd": float64(rounds) * CostPerRound, "actual_cost_usd": nil,
	}
	if found.next != "" {
		fields["end_reason"] = "compression"
	}
	for parent, other := range s.byID {
		if other.next == id {
			fields["parent_session_id"] = parent
		}
	}
	return llmtest.OK(object{"object": "hermes.session", "session": fields})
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
		found.info.title = title.Str
	}
	if reason := body.Get("end_reason").Str; reason != "" && found.endedAt == 0 {
		found.endedAt, found.info.endReason = now(), reason
	}
	return s.get(r, body)
}

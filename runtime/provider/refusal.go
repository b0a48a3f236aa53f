package provider

import (
	"errors"
	"net/http"
	"slices"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/llmapi"
	"buzz-hermes-acp/runtime/textutil"
)

// blame says whether a failed request may have failed because of what it held. Each value suspects
// the request more than the one before it.
type blame int

const (
	notTheRequest   blame = iota // the provider is unreachable or busy, or the account is at fault
	maybeTheRequest              // the provider failed or timed out, as some do on a prompt that they cannot take
	refusedRequest               // the provider refused it
	tooLongRequest               // the provider refused it for its length
)

// aboutLength matches the ways in which providers say that a request outgrew the model's context.
var aboutLength = textutil.Pattern(`(?i)context.?(length|window|size|limit)|too (long|large)|too many tokens|token (count|limit)|maximum.*tokens|reduce the length`)

// overQuota matches the refusal of a request that is larger than the account's whole allowance, which no wait cures.
var overQuota = textutil.Pattern(`(?i)request too large|prompt tokens limit`)

// statusOriginTimeout is Cloudflare's word for 504.
const statusOriginTimeout = 524

func blameFor(err error) blame {
	status, words := 0, ""
	if refusal, ok := errors.AsType[*llmapi.StatusError](err); ok {
		status, words = refusal.Status, refusal.Code+" "+refusal.Message
	} else if failure, ok := errors.AsType[*llmapi.ModelError](err); ok {
		status, words = http.StatusInternalServerError, failure.Message
	}
	refused := status == http.StatusBadRequest || status == http.StatusUnsupportedMediaType || status == http.StatusUnprocessableEntity
	suspect := status == http.StatusForbidden || status == http.StatusInternalServerError || status == http.StatusBadGateway
	timedOut := status == http.StatusRequestTimeout || status == http.StatusGatewayTimeout || status == statusOriginTimeout || errors.Is(err, llmapi.ErrIdle)
	rationed := status == http.StatusTooManyRequests || status == http.StatusPaymentRequired
	switch {
	case status == http.StatusRequestEntityTooLarge, (refused || suspect) && aboutLength().MatchString(words), rationed && overQuota().MatchString(words):
		return tooLongRequest
	case refused:
		return refusedRequest
	case suspect, timedOut:
		return maybeTheRequest
	}
	return notTheRequest
}

// explain adds what is particular to providers to [llmapi.Endpoint.Explain].
func (b *Backend) explain(err error) error {
	refusal, _ := errors.AsType[*llmapi.StatusError](err)
	switch {
	case refusal == nil:
	case refusal.Status == http.StatusUnauthorized && b.opts.Key == "":
		return runtime.Failf(runtime.ErrUnauthorized, "The model provider asks for a key (HTTP 401). Set %s.", b.endpoint.KeySetting)
	case blameFor(err) == tooLongRequest: // its words tell the model's limit from the account's, as in Groq's 413
		return runtime.Failf(nil, "The model provider refused the request as too large, even without the earlier conversation (%s).", refusal)
	}
	return b.endpoint.Explain(err)
}

// unanswered reports whether the model added nothing to a turn.
func (t turnEntries) unanswered() bool {
	return !slices.ContainsFunc(t, func(e entry) bool { return e.Role == roleModel })
}

// refused reports whether a turn would be refused again, and so is left out of requests.
func (t turnEntries) refused() bool {
	end := t[len(t)-1].End
	return t[0].Refused || end != nil && end.Stop == runtime.Refused || t.unanswered() && t.size() > budget
}

// sendLess makes the next try of a failed request smaller, and reports whether it could. First go
// the earlier prompts that got no answer, since the provider may have refused those too. After
// that, each try has half of the conversation.
func (b *requestBuilder) sendLess(current turnEntries, cause blame) bool {
	if cause == notTheRequest {
		return false
	}
	if slices.ContainsFunc(b.past, turnEntries.unanswered) {
		b.past = slices.DeleteFunc(b.past, func(t turnEntries) bool {
			if t.unanswered() {
				b.suspects = append(b.suspects, t[0])
			}
			return t.unanswered()
		})
		return true
	}
	if cause == maybeTheRequest {
		return false
	}
	before := totalSize(b.turns(current))
	b.room = min(b.room, before) / 2
	if cause == tooLongRequest && len(b.input.Images) == 0 { // our sizes do not count images
		b.knownRoom = b.room
	}
	return totalSize(b.turns(current)) < before
}

// lastFit returns what the last answer of this model, with this context, had learnt about how much fits.
func lastFit(past []turnEntries, model string, w window) (room int, bytesPerToken float64) {
	for _, t := range slices.Backward(past) {
		if last := t[len(t)-1]; last.End != nil && last.Model == model && last.End.Window == w.tokens {
			return last.End.Room, last.End.BytesPerToken
		}
	}
	return 0, 0
}

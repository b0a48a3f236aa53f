package hermes

import (
	"errors"
	"net/http"
	"time"

	"buzz-hermes-acp/runtime/llmapi"
	"buzz-hermes-acp/runtime/retry"
)

// How long each kind of failure is retried.
const (
	// busyTimeout is for a Hermes that has no room, or says when to come back. It outlasts a short
	// burst of turns, and is as long as a person should look at an editor that shows nothing.
	busyTimeout = 4 * time.Second
	// transientTimeout covers a brief fault, and still reports an outage within about three seconds.
	transientTimeout = 1500 * time.Millisecond
	// handBackTimeout replaces all of these for a caller that does the waiting itself.
	handBackTimeout = 200 * time.Millisecond
)

// The pauses between retries and between polls.
const (
	firstPause = 10 * time.Millisecond
	maxPause   = time.Second
)

// retryIdempotent is for requests that do no harm if they arrive twice.
var retryIdempotent = retryFor(idempotentTimeout)

// retryFor returns a policy that retries each error for as long as timeout says.
func retryFor(timeout func(error) time.Duration) retry.Policy {
	return retry.Policy{First: firstPause, Longest: maxPause, Timeout: timeout}
}

// pollPauses returns a source of pauses that are short at first.
func pollPauses(longest time.Duration) func() time.Duration {
	return retry.Policy{First: firstPause, Longest: longest}.Pauses()
}

// rejectedTimeout is zero unless err shows that Hermes did not act on the request and may accept it later.
func rejectedTimeout(err error) time.Duration {
	switch status := llmapi.Status(err); {
	case hasCode(err, codeQueued, codeKeyInFlight):
		return 0
	case status == http.StatusTooManyRequests, hasCode(err, codeActiveTurn), status == http.StatusServiceUnavailable && retry.After(err) > 0:
		return busyTimeout
	case status == http.StatusServiceUnavailable, errors.Is(err, llmapi.ErrUnreachable):
		return transientTimeout
	}
	return 0
}

func idempotentTimeout(err error) time.Duration {
	if mayHaveArrived(err) {
		return transientTimeout
	}
	return max(serverErrorTimeout(err), rejectedTimeout(err))
}

// serverErrorTimeout is zero for any error but a 500, which is no outage and may still be brief.
func serverErrorTimeout(err error) time.Duration {
	if llmapi.Status(err) == http.StatusInternalServerError {
		return transientTimeout
	}
	return 0
}

// mayHaveArrived reports whether Hermes may have acted on a request whose reply we did not get.
func mayHaveArrived(err error) bool {
	if hasCode(err, codeQueued, codeKeyInFlight) {
		return true
	}
	if status := llmapi.Status(err); status != 0 {
		return status > http.StatusInternalServerError && status != http.StatusServiceUnavailable && status != http.StatusNotImplemented
	}
	return err != nil && !errors.Is(err, llmapi.ErrUnreachable) && !errors.Is(err, llmapi.ErrNotAPI)
}

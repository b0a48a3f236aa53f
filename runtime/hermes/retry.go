package hermes

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/cenkalti/backoff/v5"

	"buzz-hermes-acp/runtime/provider"
)

const (
	// busyWait lets other turns finish on a Hermes that is at its limit of runs.
	busyWait = 2 * time.Minute
	// drainWait is for a Hermes that says it is unavailable, and when to come back.
	drainWait = 30 * time.Second
	// blipWait rides out a hiccup, and still reports an outage within about three seconds.
	blipWait = 1500 * time.Millisecond

	firstPause = 10 * time.Millisecond
	maxPause   = time.Second
)

// A policy says for how long, since the first try, a failure is worth trying again.
type policy func(error) time.Duration

// notTaken retries only what Hermes has certainly not acted on.
func notTaken(err error) time.Duration {
	switch status := provider.Status(err); {
	case status == http.StatusTooManyRequests:
		return busyWait
	case status == http.StatusServiceUnavailable && retryAfter(err) > 0:
		return drainWait
	case status == http.StatusServiceUnavailable, errors.Is(err, provider.ErrUnreachable):
		return blipWait
	}
	return 0
}

// repeatable is for requests that do no harm if they arrive twice.
func repeatable(err error) time.Duration {
	if lost(err) || provider.Status(err) == http.StatusInternalServerError {
		return blipWait
	}
	return notTaken(err)
}

// lost reports whether a request may have been acted on without our hearing the answer.
func lost(err error) bool {
	if status := provider.Status(err); status != 0 {
		return status > http.StatusInternalServerError && status != http.StatusServiceUnavailable && status != http.StatusNotImplemented
	}
	return err != nil && !errors.Is(err, provider.ErrUnreachable) && !errors.Is(err, provider.ErrNotAPI)
}

func retryAfter(err error) time.Duration {
	if refusal, ok := errors.AsType[*provider.StatusError](err); ok {
		return refusal.RetryAfter
	}
	return 0
}

// pacing gives pauses that are short at first.
func pacing(longest time.Duration) *backoff.ExponentialBackOff {
	return &backoff.ExponentialBackOff{InitialInterval: firstPause, Multiplier: 1.5, RandomizationFactor: 0.2, MaxInterval: longest}
}

// persist repeats op for as long as allowed permits, honouring Retry-After.
func persist[T any](ctx context.Context, allowed policy, op func() (T, error)) (T, error) {
	start := time.Now()
	var last error
	result, err := backoff.Retry(ctx, func() (T, error) {
		var result T
		result, last = op()
		switch pause := retryAfter(last); {
		case last == nil:
			return result, nil
		case time.Since(start)+pause >= allowed(last):
			return result, backoff.Permanent(last)
		case pause > 0:
			return result, &backoff.RetryAfterError{Duration: pause}
		}
		return result, last
	}, backoff.WithBackOff(pacing(maxPause)))
	if err != nil {
		return result, last
	}
	return result, nil
}

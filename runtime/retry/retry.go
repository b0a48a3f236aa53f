// Package retry repeats calls that failed, and keeps connections up.
package retry

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"time"

	"github.com/cenkalti/backoff/v5"

	"buzz-hermes-acp/runtime/wait"
)

// Policy says how often and for how long a call is repeated.
type Policy struct {
	// The pause between attempts grows from First to Longest, and varies at random within that.
	First, Longest time.Duration
	// Timeout returns for how long, counted from the first attempt, an error is worth another one.
	// If it is nil, every error is, without end.
	Timeout func(error) time.Duration
	// Attempts, if not zero, is the most that are made.
	Attempts int
}

// Only returns a [Policy.Timeout] that retries one error for some time, and no other.
func Only(target error, timeout time.Duration) func(error) time.Duration {
	return func(err error) time.Duration {
		if errors.Is(err, target) {
			return timeout
		}
		return 0
	}
}

// Pauses returns a function that gives the policy's pauses, one for each call.
func (p Policy) Pauses() func() time.Duration {
	const jitter = 0.25
	pauses := &backoff.ExponentialBackOff{
		InitialInterval: p.First, Multiplier: 1.5, RandomizationFactor: jitter, MaxInterval: time.Duration(float64(p.Longest) / (1 + jitter)),
	}
	return pauses.NextBackOff
}

// Do calls op until it succeeds, the policy gives up or ctx ends, and returns op's last result.
// It waits as long as an error asks: see [After].
func Do[T any](ctx context.Context, p Policy, op func() (T, error)) (T, error) {
	start, next := time.Now(), p.Pauses()
	for attempt := 1; ; attempt++ {
		result, err := op()
		if err == nil || attempt == p.Attempts || p.Timeout != nil && time.Since(start)+After(err) >= p.Timeout(err) {
			return result, err
		}
		pause := After(err)
		if pause == 0 {
			pause = next()
		}
		if !wait.For(ctx, pause) {
			return result, err
		}
	}
}

// Run is [Do] for a call that has no result.
func Run(ctx context.Context, p Policy, op func() error) error {
	_, err := Do(ctx, p, func() (struct{}, error) { return struct{}{}, op() })
	return err
}

// stableAfter is how long a connection must last for the pauses to start again from the shortest.
const stableAfter = 3 * time.Second

// Reconnect calls serve again each time it returns, until ctx ends. Before each pause it calls report.
func Reconnect(ctx context.Context, p Policy, serve func() error, report func(err error, pause time.Duration)) {
	for next := p.Pauses(); ; {
		began := time.Now()
		err := serve()
		if ctx.Err() != nil {
			return
		}
		if time.Since(began) > stableAfter {
			next = p.Pauses()
		}
		pause := max(next(), After(err))
		report(err, pause)
		if !wait.For(ctx, pause) {
			return
		}
	}
}

// Delayed is an error in which a server said how long to wait.
type Delayed interface {
	error
	RetryDelay() time.Duration
}

// After returns the wait that err asks for, or zero.
func After(err error) time.Duration {
	if delayed, ok := errors.AsType[Delayed](err); ok {
		return delayed.RetryDelay()
	}
	return 0
}

// AfterHeader reads a response's Retry-After, in seconds. It reports false if there is none.
func AfterHeader(header http.Header) (time.Duration, bool) {
	seconds, err := strconv.ParseUint(header.Get("Retry-After"), 10, 31)
	if err != nil {
		return 0, false
	}
	return time.Duration(seconds) * time.Second, true
}

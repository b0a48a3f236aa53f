package relay

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"buzz-hermes-acp/runtime/retry"
	"buzz-hermes-acp/runtime/textutil"
)

const (
	// maxReason keeps a refusal short enough for a log line or a notice in a channel.
	maxReason = 300
	// maxRetryAfter is twice the relay's longest quota window, so a wild number cannot silence us.
	maxRetryAfter = 2 * time.Minute
	// authWindow is how far from its own clock the relay accepts a signed request.
	authWindow = time.Minute
)

// Cause sorts refusals by what the caller can do about them.
type Cause int

// The causes of a refusal.
const (
	// Transient is a fault of the relay or a proxy, or a moderator's time-out: send the same event later.
	Transient Cause = iota
	// RateLimited means that a quota is spent.
	RateLimited
	// Unauthenticated means that the relay did not accept our signed request; a wrong clock does that.
	Unauthenticated
	// Stale means that the event is dated outside the relay's window. An earlier copy may have landed.
	Stale
	// NoParent means that the event cannot go at its place in a thread, but might at the top level.
	NoParent
	// NotMember means that the key is not admitted to the relay, or is banned from it.
	NotMember
	// Permanent is everything else, including a channel that we are not in.
	Permanent
)

// String names the cause in a few words.
func (c Cause) String() string {
	return [...]string{"transient", "rate-limited", "unauthenticated", "stale", "no parent", "not a member", "permanent"}[c]
}

// Refusal is a "no" from the relay, or from a proxy in front of it. A proxy's is never final.
type Refusal struct {
	Cause Cause
	// Reason is the relay's words, on one bounded line.
	Reason string
	// RetryAfter is the wait that the relay asked for, or zero.
	RetryAfter time.Duration

	// ByProxy says that something in front of the relay said no, in a way that would have been final from the relay.
	ByProxy bool

	ofEvent bool // what was refused is an event, not a read
	guessed bool // it came as a notice, which may have been about another event
	denial  Denial
}

func (r *Refusal) Error() string { return "the relay refused: " + r.Reason }

// RetryDelay implements [retry.Delayed].
func (r *Refusal) RetryDelay() time.Duration { return r.RetryAfter }

// IsFinal reports whether err is the relay's own refusal, and asking again would not help. A key
// that is not admitted may be admitted later: a read can wait for that, but an event is given up,
// so that it does not appear long after the conversation has moved on.
func IsFinal(err error) bool {
	r, ok := errors.AsType[*Refusal](err)
	return ok && (r.Cause == Permanent || r.Cause == NoParent || r.Cause == NotMember && r.ofEvent)
}

// Retry repeats a call to the relay until it succeeds, is refused for good, or timeout has passed.
func Retry[T any](ctx context.Context, timeout time.Duration, call func() (T, error)) (T, error) {
	return retry.Do(ctx, RetryPolicy(timeout), call)
}

// RetryPolicy is the policy of [Retry], for use with [retry.Run].
func RetryPolicy(timeout time.Duration) retry.Policy {
	return retry.Policy{First: 200 * time.Millisecond, Longest: time.Minute, Timeout: func(err error) time.Duration {
		if IsFinal(err) {
			return 0
		}
		return timeout
	}}
}

// withClockHint adds the likely cause to a refused signature, if the header's date shows it.
func (r *Refusal) withClockHint(header http.Header) *Refusal {
	theirs, err := http.ParseTime(header.Get("Date"))
	skew := time.Since(theirs).Abs().Round(time.Second)
	if err != nil || r.Cause != Unauthenticated || skew < authWindow {
		return r
	}
	hinted := *r
	hinted.Reason += fmt.Sprintf(" (this machine's clock is %s from the relay's, which allows %s)", skew, authWindow)
	return &hinted
}

// RefusedFor reports whether err is a [*Refusal] with one of the causes.
func RefusedFor(err error, causes ...Cause) bool {
	r, ok := errors.AsType[*Refusal](err)
	return ok && slices.Contains(causes, r.Cause)
}

// newRefusal classifies the relay's words, or where they say nothing known the HTTP status,
// which is zero on a socket.
func newRefusal(status int, words string) *Refusal {
	if denied := socketDenial(words); denied != nil {
		return denied
	}
	r := &Refusal{Reason: displayable(words), Cause: causeOf(status, strings.ToLower(words))}
	if r.Reason == "" {
		r.Reason = "no reason given"
	}
	if seconds, ok := numberAfter(words, "retry in "); ok {
		r.RetryAfter = boundedWait(seconds)
	} else if until, ok := numberAfter(words, "timed out until "); ok {
		r.RetryAfter = boundedWait(until - time.Now().Unix())
	}
	return r
}

func causeOf(status int, words string) Cause {
	says := func(phrases ...string) bool {
		for _, phrase := range phrases {
			if strings.Contains(words, phrase) {
				return true
			}
		}
		return false
	}
	switch {
	case status == http.StatusTooManyRequests, strings.HasPrefix(words, "rate-limited"):
		return RateLimited
	case status == http.StatusUnauthorized, strings.HasPrefix(words, "auth-required"):
		return Unauthenticated
	case status >= http.StatusInternalServerError, status == http.StatusRequestTimeout,
		strings.HasPrefix(words, "error"), says("timed out until", "db error", "storage error"):
		return Transient
	case status == http.StatusNotFound:
		// Proxies answer so while the relay restarts, and Buzz does while its database is down.
		return Transient
	case says("too far from", "too old", "too far off", "too much in the future"):
		return Stale
	case says("reply parent not found", "thread ancestry", "thread depth", "parent event"):
		return NoParent
	case says("relay_membership_required", "relay membership required", "not a relay member", "banned"):
		return NotMember
	default:
		return Permanent
	}
}

// boundedWait is at least a second, because the relay rounds the rest of its window down.
func boundedWait(seconds int64) time.Duration {
	return time.Duration(min(max(seconds, 1), int64(maxRetryAfter/time.Second))) * time.Second
}

func numberAfter(s, marker string) (int64, bool) {
	_, rest, _ := strings.Cut(s, marker)
	digits := rest[:len(rest)-len(strings.TrimLeft(rest, "0123456789"))]
	n, err := strconv.ParseInt(digits, 10, 64)
	return n, err == nil
}

// displayable makes text from the relay safe and short enough for a log line or a notice.
func displayable(text string) string {
	head, rest := textutil.Cut(textutil.OneLine(text, maxReason), maxReason)
	if rest != "" {
		head += "…"
	}
	return head
}

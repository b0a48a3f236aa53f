package relay

import (
	"context"
	"errors"
	"math"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"buzz-hermes-acp/runtime/nostr"
)

// ErrNoBudget means that a best-effort event was not sent, to leave the quota to answers.
var ErrNoBudget = errors.New("the relay's quota is kept for answers")

// priority decides who gets a scarce quota.
type priority int

const (
	forAnswers  priority = iota // may empty the bucket
	forReads                    // waits in line, and behind every answer
	forPresence                 // presence: never waits, but outranks typing, which would starve it
	bestEffort                  // never waits
)

// budget mirrors the relay's default quotas for one key.
type budget struct {
	calls   *quota // HTTP bridge calls
	frames  *quota // REQ and EVENT frames
	events  *quota // EVENT frames; the relay doubles this for some agents, but does not say for which
	uploads *quota
	// activity is for activity frames: the second half of the EVENT frames of an agent that proves its owner.
	activity *quota
}

func newBudget(unpaced bool) budget {
	calls := newQuota(300, time.Minute, 60, unpaced)
	calls.surge = newSurge(300, time.Minute, 190) // room for sixty turns
	return budget{
		calls:    calls,
		frames:   newQuota(50, 5*time.Second, 12, unpaced),
		events:   newQuota(60, time.Minute, 16, unpaced),
		activity: newQuota(60, time.Minute, 6, unpaced),
		uploads:  newQuota(30, time.Minute, 10, unpaced),
	}
}

// eventQuota returns the quota that an EVENT frame spends. Activity has its own where it can, since
// at one frame a second it would leave none for typing.
func (c *Client) eventQuota(kind nostr.Kind) *quota {
	if kind == nostr.KindActivity && c.opts.Auth != nil && !c.router.lacksBridge.Load() {
		return c.budget.activity
	}
	return c.budget.events
}

// quota paces one kind of request.
type quota struct {
	bucket  *rate.Limiter
	readers chan struct{} // held by the reader at the head of the line

	mu        sync.Mutex
	heldUntil time.Time // the relay asked for silence until then
	// With a surge, answers and reads go on when the bucket is empty, and it holds back only the rest.
	surge *surge
}

// usableShare of a limit allows for requests that bunch up on their way.
const usableShare = 0.95

// newQuota fits a token bucket into a fixed window: a full burst and a window's refill together
// are the usable share of the limit.
func newQuota(limit int, window time.Duration, burst int, unpaced bool) *quota {
	refill := rate.Limit((usableShare*float64(limit) - float64(burst)) / window.Seconds())
	if unpaced {
		refill = rate.Inf
	}
	return &quota{bucket: rate.NewLimiter(refill, burst), readers: make(chan struct{}, 1)}
}

// take spends one request, waiting if the priority allows. It reports a wait that would outlast
// ctx at once, as a refusal.
func (q *quota) take(ctx context.Context, p priority) error {
	if p == forReads {
		select {
		case q.readers <- struct{}{}:
			defer func() { <-q.readers }()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return awaitQuota(ctx, p, func() time.Duration { return q.tryTake(p) })
}

// awaitQuota calls tryTake until that returns no wait, as far as the priority and ctx allow.
func awaitQuota(ctx context.Context, p priority, tryTake func() time.Duration) error {
	for {
		wait := tryTake()
		if wait == 0 {
			return nil
		}
		if p > forReads {
			return ErrNoBudget
		}
		if deadline, ok := ctx.Deadline(); ok && wait > time.Until(deadline) {
			return &Refusal{Cause: RateLimited, Reason: "rate-limited: this key's quota is spent for now", RetryAfter: wait}
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// tryTake spends one request and returns zero, or returns how long to wait before trying again.
// Each priority leaves a sixth of the burst more in the bucket than the one above it.
func (q *quota) tryTake(p priority) time.Duration {
	q.mu.Lock()
	defer q.mu.Unlock()
	now := time.Now()
	if wait := q.heldUntil.Sub(now); wait > 0 {
		return wait
	}
	if q.bucket.Limit() == rate.Inf {
		return 0
	}
	reserve := float64(p) / 6
	missing := 1 + reserve*float64(q.bucket.Burst()) - q.bucket.TokensAt(now)
	if missing > 0 && (q.surge == nil || p > forReads) {
		return seconds(missing / float64(q.bucket.Limit()))
	}
	if q.surge != nil {
		if wait := q.surge.wait(now, reserve); wait > 0 {
			return wait
		}
		q.surge.spend(now)
	}
	q.bucket.AllowN(now, 1) // an empty bucket stays empty
	return 0
}

func seconds(n float64) time.Duration { return time.Duration(math.Ceil(n * float64(time.Second))) }

// IdleHeadroom is the [Client.Headroom] from which a call takes only what would go unused, and so delays no answer.
const IdleHeadroom = 0.95

// Headroom returns the share of a burst of calls that could be made now, from 0 to 1.
func (c *Client) Headroom() float64 {
	q := c.budget.calls
	if c.router.lacksBridge.Load() {
		q = c.budget.events
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case time.Now().Before(q.heldUntil):
		return 0
	case q.bucket.Limit() == rate.Inf:
		return 1
	default:
		return q.bucket.Tokens() / float64(q.bucket.Burst())
	}
}

// pauseFor holds the quota for as long as err, if it is a rate limit, asks.
func (q *quota) pauseFor(err error) {
	r, ok := errors.AsType[*Refusal](err)
	if !ok || r.Cause != RateLimited {
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if until := time.Now().Add(r.RetryAfter); until.After(q.heldUntil) {
		q.heldUntil = until
	}
}

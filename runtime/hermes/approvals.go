package hermes

import (
	"context"
	"slices"
	"sync"

	"buzz-hermes-acp/runtime"
)

// Why a request is denied without asking, as clauses that follow "because".
const (
	overlapping = "several commands were waiting at once, and this Hermes cannot tell which one an answer is for"
	outOfStep   = "an earlier answer may not have reached Hermes, so a yes could release the wrong command"
	unconfirmed = "I could not confirm that it is the one Hermes is waiting for"
	unheard     = "I lost track of the run, so I cannot tell which command Hermes is waiting for"
	concealed   = "Hermes hid a part of it, so it cannot be shown whole"
)

// Why a request that has been put to a person is void.
var (
	errOverlap  = runtime.Failf(nil, "It was denied because %s.", overlapping)
	errUnheard  = runtime.Failf(nil, "It was denied because %s.", unheard)
	errExpired  = runtime.Failf(nil, "Hermes stopped waiting for an answer.")
	errRunEnded = runtime.Failf(nil, "The run has ended.")
)

// ask is one approval request.
type ask struct {
	control
	callID string
	ctx    context.Context // ends when the request is void
	void   context.CancelCauseFunc
	// answered says that Hermes has taken our answer. The request stays pending until the event
	// that says so, which would otherwise be counted against its successor. approvals.mu guards it.
	answered bool
}

// approvals keeps track of the requests on which a run may be waiting. An old server gives them
// no id, applies an answer to the oldest and says nothing of timeouts, so there a yes is safe only
// while exactly one is known to wait. It is safe for concurrent use.
type approvals struct {
	*turn
	ctx      context.Context // the turn's: an answer on its way is not cut off by the end of the run
	deciding sync.WaitGroup
	sending  sync.Mutex // answers go one at a time

	mu        sync.Mutex
	pending   []*ask          // oldest first
	seen      map[string]bool // ids, since a replay and the status repeat requests
	count     int             // of requests heard
	latest    float64         // when the last was made, by Hermes's clock
	outOfStep bool            // Hermes's queue may hold something that we think is gone

	// Only reconcile and streamLost use these, from the turn's goroutine.
	deniedAt float64 // the status that the last unheard request was denied at
	told     bool    // the next unheard request has been reported already
}

func newApprovals(ctx context.Context, t *turn) *approvals {
	return &approvals{turn: t, ctx: ctx, seen: map[string]bool{}}
}

// request starts deciding c, unless it is known already.
func (a *approvals) request(c control) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if c.id != "" && a.seen[c.id] {
		return
	}
	a.seen[c.id], a.count, a.latest = true, a.count+1, c.at
	if c.question {
		a.deciding.Go(func() { a.decline(c) })
		return
	}
	k := &ask{control: c, callID: a.tools.current()}
	k.ctx, k.void = context.WithCancelCause(a.ctx)
	refusal := ""
	switch {
	case c.id != "":
	case a.outOfStep:
		refusal = outOfStep
	case len(a.unanswered()) > 0:
		refusal = overlapping
		for _, other := range a.pending {
			other.void(errOverlap)
		}
	}
	a.pending = append(a.pending, k)
	a.deciding.Go(func() { a.decide(k, refusal) })
}

// unanswered returns the pending requests that still need an answer, oldest first. It needs a.mu.
func (a *approvals) unanswered() []*ask {
	return slices.DeleteFunc(slices.Clone(a.pending), func(k *ask) bool { return k.answered })
}

func (a *approvals) markAnswered(asks ...*ask) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, k := range asks {
		k.answered = true
		k.void(errExpired)
	}
}

// drop voids the pending requests that match, oldest first, and returns how many there were.
func (a *approvals) drop(cause error, match func(*ask) bool) int {
	a.mu.Lock()
	defer a.mu.Unlock()
	before := len(a.pending)
	a.pending = slices.DeleteFunc(a.pending, func(k *ask) bool {
		gone := match(k)
		if gone {
			k.void(cause)
		}
		return gone
	})
	return before - len(a.pending)
}

// settled notes that a request has had an answer: the one with id, or else the oldest few.
func (a *approvals) settled(id string, oldest int) {
	a.drop(errExpired, func(k *ask) bool {
		oldest--
		return k.id == id && (id != "" || oldest >= 0)
	})
}

// expire notes that no tool call is open, so that nothing can be waiting.
func (a *approvals) expire() { a.drop(errExpired, func(*ask) bool { return true }) }

// streamLost gives up the requests without an id, since we would not hear of another beside them.
// [approvals.reconcile] denies them.
func (a *approvals) streamLost() {
	a.told = a.drop(errUnheard, func(k *ask) bool { return k.id == "" && !k.answered }) > 0
}

// close voids every request and waits for the answers on their way.
func (a *approvals) close() {
	a.drop(errRunEnded, func(*ask) bool { return true })
	a.deciding.Wait()
}

func (a *approvals) heard() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.count
}

// missed reports whether the status shows a request of which no event has told.
func (a *approvals) missed(now status) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if controls, named := now.controls(); named {
		return slices.ContainsFunc(controls, func(c control) bool { return !a.seen[c.id] })
	}
	newer := a.count == 0 || a.latest > 0 && now.updated()-a.latest >= sameRequest
	return now.state == waiting && now.lastEvent() == approvalRequest && newer
}

// reconcile stands in for events when there is only the status to go by.
func (a *approvals) reconcile(now status) {
	controls, named := now.controls()
	a.drop(errExpired, func(k *ask) bool {
		return !slices.ContainsFunc(controls, func(c control) bool { return c.id == k.id })
	})
	for _, c := range controls {
		a.request(c)
	}
	if !named && now.state == waiting && (now.updated() == 0 || now.updated() != a.deniedAt) {
		a.denyUnheard(now)
	}
	a.told = a.told && now.state == waiting
}

package hermes

import (
	"context"
	"slices"
	"sync"

	"buzz-hermes-acp/runtime"
)

// Why a request is denied without asking, as clauses that follow "because".
const (
	reasonOverlap     = "several commands were waiting at once, and this Hermes cannot tell which one an answer is for"
	reasonOutOfSync   = "an earlier answer may not have reached Hermes, so a yes could release the wrong command"
	reasonUnconfirmed = "I could not confirm that it is the one Hermes is waiting for"
	reasonStreamLost  = "I lost track of the run, so I cannot tell which command Hermes is waiting for"
	reasonRedacted    = "Hermes hid a part of it, so it cannot be shown whole"
)

// Why a request that a person has been shown is withdrawn.
var (
	errOverlap    = runtime.Failf(nil, "It was denied because %s.", reasonOverlap)
	errStreamLost = runtime.Failf(nil, "It was denied because %s.", reasonStreamLost)
	errExpired    = runtime.Failf(nil, "Hermes stopped waiting for an answer.")
	errRunEnded   = runtime.Failf(nil, "The run has ended.")
)

// pendingApproval is an approval request for which Hermes may still be waiting.
type pendingApproval struct {
	request  inputRequest
	callID   string
	ctx      context.Context // ends when the request is withdrawn
	withdraw context.CancelCauseFunc
	// answered says that Hermes has accepted our answer. The request stays pending until the event
	// that confirms this, or that event would be applied to the next request. approvals.mu guards it.
	answered bool
}

// approvals tracks the requests for which a run may be waiting, and decides each in a goroutine.
//
// An old server gives requests no id, applies an answer to the oldest one, and does not announce
// timeouts. On such a server a yes is safe only while exactly one request is known to be waiting.
type approvals struct {
	// These never change.
	ctx           context.Context // the turn's, so that the end of the run does not cut off an answer
	client        *client
	obs           runtime.Observer
	run           runtime.RunID
	session       runtime.SessionID
	hasTranscript bool
	tools         *toolLog

	deciding sync.WaitGroup
	sendMu   sync.Mutex // answers are sent one at a time

	mu        sync.Mutex
	pending   []*pendingApproval // oldest first
	seen      map[string]bool    // ids, because a replay and the status repeat requests
	count     int                // of the requests received
	latestAt  float64            // when the last one was made, by Hermes's clock
	outOfSync bool               // Hermes may still be waiting on a request that we have dropped

	// Only reconcile and streamLost use these, and only the follower's goroutine calls them.
	deniedAt float64 // UpdatedAt of the status at which an unidentified request was last denied
	reported bool    // the user has already been told of the next such denial
}

// add starts deciding a request, unless it is known already.
func (a *approvals) add(request inputRequest) {
	a.mu.Lock()
	defer a.mu.Unlock()
	id := request.id()
	if id != "" && a.seen[id] {
		return
	}
	a.seen[id], a.count, a.latestAt = true, a.count+1, request.At
	if request.isQuestion() {
		a.deciding.Go(func() { a.declineQuestion(request) })
		return
	}
	p := &pendingApproval{request: request, callID: a.tools.current()}
	p.ctx, p.withdraw = context.WithCancelCause(a.ctx)
	refusal := ""
	switch {
	case id != "":
	case a.outOfSync:
		refusal = reasonOutOfSync
	case len(a.unanswered()) > 0:
		refusal = reasonOverlap
		for _, other := range a.pending {
			other.withdraw(errOverlap)
		}
	}
	a.pending = append(a.pending, p)
	a.deciding.Go(func() { a.decide(p, refusal) })
}

// unanswered returns the pending requests that still need an answer, oldest first. The caller holds a.mu.
func (a *approvals) unanswered() []*pendingApproval {
	return slices.DeleteFunc(slices.Clone(a.pending), func(p *pendingApproval) bool { return p.answered })
}

func (a *approvals) markAnswered(answered ...*pendingApproval) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, p := range answered {
		p.answered = true
		p.withdraw(errExpired)
	}
}

// drop withdraws and forgets the pending requests that match, oldest first, and returns how many there were.
func (a *approvals) drop(cause error, match func(*pendingApproval) bool) int {
	a.mu.Lock()
	defer a.mu.Unlock()
	before := len(a.pending)
	a.pending = slices.DeleteFunc(a.pending, func(p *pendingApproval) bool {
		matched := match(p)
		if matched {
			p.withdraw(cause)
		}
		return matched
	})
	return before - len(a.pending)
}

// resolved drops what an event says has been answered: the request with its id, or else the oldest ones.
func (a *approvals) resolved(event resolution) {
	id, remaining := event.id(), event.Resolved
	a.drop(errExpired, func(p *pendingApproval) bool {
		remaining--
		return p.request.id() == id && (id != "" || remaining >= 0)
	})
}

// expireAll is called when no tool call is open, which means that no request can be waiting.
func (a *approvals) expireAll() { a.drop(errExpired, func(*pendingApproval) bool { return true }) }

// streamLost withdraws the requests that have no id, because without the stream we would not notice
// a second request beside them. [approvals.reconcile] then denies them.
func (a *approvals) streamLost() {
	dropped := a.drop(errStreamLost, func(p *pendingApproval) bool { return p.request.id() == "" && !p.answered })
	a.reported = dropped > 0
}

// close withdraws every request, and waits for the answers that are being sent.
func (a *approvals) close() {
	a.drop(errRunEnded, func(*pendingApproval) bool { return true })
	a.deciding.Wait()
}

// received returns how many requests there have been.
func (a *approvals) received() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.count
}

// missed reports whether the status shows a request for which no event has come.
func (a *approvals) missed(status runStatus) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if requests, listed := status.requests(); listed {
		return slices.ContainsFunc(requests, func(r inputRequest) bool { return !a.seen[r.id()] })
	}
	newer := a.count == 0 || a.latestAt > 0 && status.UpdatedAt-a.latestAt >= sameRequestGap
	return status.State == stateWaiting && status.LastEvent == eventApprovalRequest && newer
}

// reconcile brings the pending requests in line with a polled status, when there is no event stream.
func (a *approvals) reconcile(status runStatus) {
	requests, listed := status.requests()
	a.drop(errExpired, func(p *pendingApproval) bool {
		return !slices.ContainsFunc(requests, func(r inputRequest) bool { return r.id() == p.request.id() })
	})
	for _, request := range requests {
		a.add(request)
	}
	waiting := status.State == stateWaiting
	if !listed && waiting && (status.UpdatedAt == 0 || status.UpdatedAt != a.deniedAt) {
		a.denyUnidentified(status)
	}
	a.reported = a.reported && waiting
}

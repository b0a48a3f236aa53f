package hermes

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"sync"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/panics"
)

// Why we deny a request by ourselves, as clauses that follow "because".
const (
	reasonOverlap     = "several commands were waiting at once, and this Hermes cannot tell which one an answer is for"
	reasonOutOfSync   = "an earlier answer may not have reached Hermes, so a yes could release the wrong command"
	reasonUnconfirmed = "I could not confirm that it is the one Hermes is waiting for"
	reasonStreamLost  = "I lost track of the run, so I cannot tell which command Hermes is waiting for"
	reasonRedacted    = "Hermes hid a part of it, so it cannot be shown whole"
	reasonUnanswered  = "nobody answered in time"
	reasonUndelivered = "the approver's yes could not be delivered safely"
	reasonLateNo      = "the answer to an earlier request reached Hermes late, and was applied to this one"
)

// Why a request is withdrawn.
var (
	errOverlap    = runtime.Failf(nil, "It was denied because %s.", reasonOverlap)
	errStreamLost = runtime.Failf(nil, "It was denied because %s.", reasonStreamLost)
	errExpired    = runtime.Failf(runtime.ErrExpired, "Hermes's time for an answer ran out.")
	errRunEnded   = runtime.Failf(nil, "The run has ended.")
	// errApproved and errDenied say that Hermes took an answer to the request, from us or from another client.
	errApproved = runtime.Failf(nil, "Hermes took a yes from elsewhere.")
	errDenied   = runtime.Failf(nil, "Hermes took a no from elsewhere.")
	// errMovedOn says that Hermes has stopped waiting, and has not said why.
	errMovedOn = runtime.Failf(nil, "Hermes stopped waiting for an answer.")
)

// pendingApproval is an approval request for which Hermes may still be waiting.
type pendingApproval struct {
	approvals *approvals
	request   inputRequest // never changes, and has no command if it is only known from the status
	polled    bool         // the status told of it, and no event
	callID    string
	arrived   time.Time
	ctx       context.Context // ends when the request is withdrawn
	withdraw  context.CancelCauseFunc
	// answered says that Hermes has accepted our answer. The request stays pending until the event
	// that confirms this, or that event would be applied to the next request. approvals.mu guards it.
	answered bool

	// These belong to the goroutine that decides the request.
	command  string   // as it is shown
	position position // where the run was when the request was verified
	expiry   expiry
}

func (p *pendingApproval) hasID() bool { return p.request.id() != "" }

// cause returns why the request was withdrawn, or nil.
func (p *pendingApproval) cause() error { return context.Cause(p.ctx) }

// approvals tracks the requests for which a run may be waiting, and decides each in a goroutine.
//
// An old server gives requests no id, applies an answer to the oldest one, and does not announce
// timeouts. On such a server a yes is safe only while exactly one request is known to be waiting.
type approvals struct {
	approvalRun
	deciding  sync.WaitGroup
	sending   semaphore // answers are sent one at a time
	questions *questions

	mu        sync.Mutex
	pending   []*pendingApproval // oldest first
	seen      map[string]bool    // names of requests, because a replay and the status repeat them
	count     int                // of the requests received
	latestAt  float64            // when the last one was made, by Hermes's clock
	outOfSync bool               // Hermes may still be waiting on a request that we have dropped
	observed  time.Duration      // after which a request of this run timed out
	stopped   error              // why we stopped the run, if we did
	// stoppedUntil is when we were done with stopping it. The requests made until then are covered by that.
	stoppedUntil time.Time

	// reported says that the user has already been told of the next denial by denyUnidentified.
	// Only the follower's goroutine uses it.
	reported bool
}

// semaphore is a lock that is held over network calls. Unlike a mutex, it lets a fake clock advance meanwhile.
type semaphore chan struct{}

func (s semaphore) acquire() { s <- struct{}{} }
func (s semaphore) release() { <-s }

// approvalRun is the run whose requests are decided. It never changes.
type approvalRun struct {
	ctx           context.Context // the turn's, so that the end of the run does not cut off an answer
	cleanupCtx    context.Context // as in [execution]
	client        *client
	obs           runtime.Observer
	run           runtime.RunID
	session       runtime.SessionID
	hasTranscript bool
	// answersByID says that an answer goes to the request_id that it names. Hermes 0.20 gives each request
	// such an id, and yet applies every answer to the oldest. The fix came with idempotency keys.
	answersByID bool
	journal     runtime.Journal
	tools       *toolLog
	timeout     *approvalTimeout
}

func newApprovals(ctx context.Context, e *execution) *approvals {
	a := &approvals{seen: map[string]bool{}, sending: make(semaphore, 1), approvalRun: approvalRun{
		ctx: ctx, cleanupCtx: e.cleanupCtx, client: e.client, obs: e.obs, run: e.run, session: e.session,
		hasTranscript: e.caps.sessions, answersByID: e.caps.idempotency, journal: e.req.Journal, tools: e.tools, timeout: &e.backend.approvalTimeout,
	}}
	a.questions = &questions{run: &a.approvalRun, asking: make(semaphore, 1), withdraw: map[string]context.CancelCauseFunc{}}
	return a
}

func (a *approvals) locked(f func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	f()
}

// timeName names a request that has no id by the time at which it put the run's status to waiting.
func timeName(updatedAt float64) string { return "at-" + strconv.FormatFloat(updatedAt, 'f', -1, 64) }

// add starts deciding a request, unless it is known already.
func (a *approvals) add(request inputRequest) { a.start(&pendingApproval{request: request}) }

// announced is [approvals.add] for the request in an event.
func (a *approvals) announced(request inputRequest) {
	if !a.answersByID {
		request.RequestID = ""
	}
	a.add(request)
}

func (a *approvals) start(p *pendingApproval) {
	a.mu.Lock()
	defer a.mu.Unlock()
	name := p.request.id()
	if p.polled {
		name = timeName(p.request.At)
	}
	if name != "" && a.seen[name] {
		return
	}
	a.seen[name], a.count, a.latestAt = true, a.count+1, p.request.At
	if p.request.isQuestion() {
		a.deciding.Go(panics.Contained(a.ctx, a.questions.open(p.request)))
		return
	}
	p.approvals, p.callID, p.arrived, p.command = a, a.tools.current(), time.Now(), p.request.Command
	p.ctx, p.withdraw = context.WithCancelCause(a.ctx)
	if others := a.unanswered(); !p.hasID() && len(others) > 0 {
		for _, overlapping := range append(others, p) {
			overlapping.withdraw(errOverlap)
		}
	}
	a.pending = append(a.pending, p)
	a.deciding.Go(panics.Contained(a.ctx, p.decide))
}

// unanswered returns the pending requests that still need an answer, oldest first. The caller holds a.mu.
func (a *approvals) unanswered() []*pendingApproval {
	return slices.DeleteFunc(slices.Clone(a.pending), func(p *pendingApproval) bool { return p.answered })
}

func (a *approvals) markAnswered(cause error, answered ...*pendingApproval) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, p := range answered {
		p.answered = true
		p.withdraw(cause)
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
	if !a.answersByID {
		event.RequestID = ""
	}
	id, remaining, cause := event.id(), event.Resolved, errApproved
	switch event.Choice {
	case "":
		cause = errMovedOn
	case choiceDeny:
		cause = errDenied
	}
	a.drop(cause, func(p *pendingApproval) bool {
		remaining--
		return p.request.id() == id && (id != "" || remaining >= 0)
	})
}

// expireAll is called with the event that ends the last open tool call, after which no request can be waiting.
func (a *approvals) expireAll(event toolEvent) {
	a.locked(func() {
		if len(a.pending) == 1 && a.pending[0].ctx.Err() == nil && event.Failed {
			a.observed = timeoutBetween(a.pending[0].request.At, event.At)
		}
	})
	a.drop(errExpired, func(*pendingApproval) bool { return true })
}

// close withdraws every request, and waits for the answers that are being sent. End is the run's last
// known status. If we stopped the run because of an answer, close returns the turn's failure.
func (a *approvals) close(end runStatus) error {
	cause := errRunEnded
	if !end.finished() {
		cause = runtime.ErrDetached // whoever follows the run next finds its requests still waiting
	}
	a.drop(cause, func(*pendingApproval) bool { return true })
	a.questions.drop(cause, func(string) bool { return true })
	a.deciding.Wait()
	if end.State != stateCompleted {
		return a.stopped
	}
	// A stop ends a request as a timeout does, so only a run that was not stopped shows the timeout.
	if a.observed > 0 {
		a.timeout.observed.Store(int64(a.observed))
	}
	if a.stopped != nil {
		a.obs.Emit(runtime.Notice(runtime.Explain(a.stopped)))
	}
	return nil
}

// received returns how many requests there have been.
func (a *approvals) received() (count int) {
	a.locked(func() { count = a.count })
	return count
}

// markOutOfSync makes every later request without an id be denied.
func (a *approvals) markOutOfSync(err error) {
	a.client.log.Warn("an answer to an approval may not have arrived", "run", a.run, "err", err)
	a.locked(func() { a.outOfSync = true })
}

// causedBy reports whether err is any of the causes.
func causedBy(err error, causes ...error) bool {
	return slices.ContainsFunc(causes, func(cause error) bool { return errors.Is(err, cause) })
}

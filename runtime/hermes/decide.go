package hermes

import (
	"cmp"
	"context"
	"errors"
	"math"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/openai/openai-go/v3/option"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/retry"
	"buzz-hermes-acp/runtime/wait"
)

const (
	// sameRequestGap is the most seconds between an event and a status that belong to one request. Hermes
	// timestamps the two together, and a request that is not answered waits for at least a second.
	sameRequestGap = 0.9
	// sameMomentGap is too few seconds for Hermes to take an answer and make the next request.
	sameMomentGap = 0.005
	// eventLag is how long the event that ends a request may take, on a stream that may have stalled.
	eventLag = maxCheckInterval + 2*time.Second

	unknownCommand = "(not known)"
	// unknownReason stands in for Hermes's reason, which only the event has.
	unknownReason = "Hermes wants it approved; its own words were lost with the connection"
)

var errNotWaiting = errors.New("the run is not waiting on that request")

// decide takes one request from its arrival to its answer.
func (p *pendingApproval) decide() {
	a := p.approvals
	refusal, stopped := p.awaitEarlierAnswer()
	if stopped {
		return
	}
	if refusal == "" && p.ctx.Err() == nil {
		refusal = p.verify()
	}
	approval := runtime.Approval{
		ID: p.name(), CallID: p.callID, Command: cmp.Or(p.command, unknownCommand), Reason: p.request.Description, Kind: p.request.kind(),
	}
	switch cause := p.cause(); {
	case errors.Is(cause, errOverlap):
		refusal = reasonOverlap
	case errors.Is(cause, errStreamLost):
		refusal = reasonStreamLost
	case errors.Is(cause, errDenied) && refusal == reasonOutOfSync:
		refusal = reasonLateNo
	case cause != nil: // it was withdrawn before anybody saw it
		return
	case refusal == "":
		p.ask(approval)
		return
	}
	p.refuse(refusal)
	approval.Refusal = refusal
	a.reportDenial(approval)
}

// awaitEarlierAnswer holds back a request without an id for as long as the answer to an earlier one is
// on its way, since that answer could settle it. It returns the reason to refuse the request, if
// there is one, and whether the run has been stopped.
func (p *pendingApproval) awaitEarlierAnswer() (refusal string, stopped bool) {
	if p.hasID() {
		return "", false
	}
	a := p.approvals
	a.sending.acquire()
	defer a.sending.release()
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.outOfSync {
		refusal = reasonOutOfSync
	}
	return refusal, p.arrived.Before(a.stoppedUntil)
}

// name returns what every process that follows the run calls the request, or "" if there is no such name.
func (p *pendingApproval) name() string {
	switch {
	case p.hasID():
		return string(p.approvals.run) + "/" + p.request.id()
	case p.polled: // its time is the status's, so it has its name even if it cannot be verified
		return string(p.approvals.run) + "/" + timeName(p.request.At)
	case p.position.updatedAt > 0:
		return string(p.approvals.run) + "/" + timeName(p.position.updatedAt)
	}
	return ""
}

// verify checks that a person may be asked about the request, and otherwise returns the reason to refuse it.
func (p *pendingApproval) verify() (refusal string) {
	a := p.approvals
	// The transcript is read before the status, which then shows that the run has not moved meanwhile.
	identified := !p.polled || p.identify()
	found, err := retry.Do(p.ctx, whileWaiting(idempotentTimeout), func() (observation, error) { return p.locate(p.ctx) })
	if errors.Is(err, errNotWaiting) {
		// A no would deny some other request. The event or the poll that withdraws this one is on its way.
		wait.For(p.ctx, eventLag)
	}
	if err != nil {
		return reasonUnconfirmed
	}
	p.position, p.expiry = found.position, p.findExpiry(found.clockOffset)
	a.locked(func() { a.seen[timeName(p.position.updatedAt)] = true })
	switch {
	case !identified:
		return reasonStreamLost
	case p.polled && keyBlock().MatchString(p.command), !p.polled && !a.client.isShownWhole(p.ctx, a.session, p.command):
		p.command = keyBlock().ReplaceAllString(p.command, hiddenKey)
		return reasonRedacted
	}
	return ""
}

// identify finds the command of a request that only the status has told of. Hermes runs commands one at
// a time and records each result before the next begins, so it is the first call without a result.
func (p *pendingApproval) identify() bool {
	a := p.approvals
	round, _ := retry.Do(p.ctx, retryIdempotent, func() ([]row, error) { return a.client.latestRound(p.ctx, a.session) })
	open := openCommands(round)
	if len(open) == 0 || open[0] == "" {
		return false
	}
	p.command = maskValues(open[0])
	return true
}

// whileWaiting is [retryFor], but gives up once Hermes is not waiting for the answer.
func whileWaiting(timeout func(error) time.Duration) retry.Policy {
	return retryFor(func(err error) time.Duration {
		if errors.Is(err, errNotWaiting) {
			return 0
		}
		return timeout(err)
	})
}

// position is how far a run has come. It changes when the run moves on.
type position struct {
	updatedAt float64
	lastRow   string
}

// observation is what one look at a waiting run has shown.
type observation struct {
	position    position
	clockOffset time.Duration // to add to Hermes's times to get ours
	roundTrip   time.Duration
}

// locate fails unless the run is waiting on the request. A request with an id needs no such check.
// If the times of the status and the event leave any doubt, it also checks the transcript.
func (p *pendingApproval) locate(ctx context.Context) (found observation, err error) {
	if p.hasID() {
		return found, nil
	}
	a, start := p.approvals, time.Now()
	var res *http.Response
	status, err := call[runStatus](ctx, a.client, http.MethodGet, runPath(a.run), nil, option.WithResponseInto(&res))
	if isNotFound(err) {
		return found, errNotWaiting
	} else if err != nil {
		return found, err
	}
	found = observation{position{updatedAt: status.UpdatedAt}, clockOffset(res.Header), time.Since(start)}
	timed, gap := status.UpdatedAt > 0 && p.request.At > 0, math.Abs(status.UpdatedAt-p.request.At)
	switch {
	case !status.awaitsApproval(), timed && gap >= sameRequestGap, p.polled && gap > 0:
		return found, errNotWaiting
	case timed && (gap < sameMomentGap || p.position == found.position), !a.hasTranscript:
		return found, nil
	}
	round, err := a.client.latestRound(ctx, a.session)
	if err != nil {
		return found, err
	}
	if len(round) > 0 && !timed {
		found.position.lastRow = string(round[len(round)-1].ID)
	}
	if open := openCommands(round); len(open) > 0 && !slices.ContainsFunc(open, p.outcomeReader().mayBe) {
		return found, errNotWaiting
	}
	return found, nil
}

// confirm is [pendingApproval.locate], and also fails if the run has moved since the person was asked.
func (p *pendingApproval) confirm(ctx context.Context) (roundTrip time.Duration, err error) {
	found, err := p.locate(ctx)
	if p.ctx.Err() != nil || err == nil && found.position != p.position {
		err = errNotWaiting
	}
	return found.roundTrip, err
}

// ask has a person decide, until shortly before Hermes would stop waiting.
func (p *pendingApproval) ask(approval runtime.Approval) {
	asking := p.ctx
	if p.expiry.timeout > 0 {
		var cancel context.CancelFunc
		approval.Deadline = p.expiry.deadline()
		asking, cancel = context.WithDeadlineCause(asking, approval.Deadline, errExpired)
		defer cancel()
	}
	if p.polled {
		approval.Reason = unknownReason
	}
	var once sync.Once
	var outcome runtime.Outcome
	approval.Deliver = func(answer runtime.Answer) runtime.Outcome {
		once.Do(func() { outcome = p.deliver(asking, answer) })
		return outcome
	}
	approval.Deliver(runtime.Answer{Yes: p.approvals.obs.Approve(asking, approval)})
	switch {
	case errors.Is(p.cause(), errOverlap):
		p.refuse(reasonOverlap)
	case errors.Is(p.cause(), errStreamLost):
		p.recordDenial(reasonStreamLost)
	case asking.Err() != nil && wait.For(p.ctx, time.Until(p.expiry.end())+overdueAfter):
		// The request was left to time out, which tells the model the truth. But Hermes waits longer than we thought.
		p.approvals.timeout.observed.Store(0)
		p.approvals.locked(func() { p.approvals.observed = 0 })
		p.decline(reasonUnanswered)
	}
}

// deliver acts on the front end's answer. Asking has ended if that came too late.
func (p *pendingApproval) deliver(asking context.Context, answer runtime.Answer) runtime.Outcome {
	switch {
	case answer.Yes:
		return p.grant(asking, answer.Repeated)
	case asking.Err() != nil:
		return p.withdrawnOutcome(context.Cause(asking))
	}
	return p.decline(answer.Refusal)
}

// reportDenial tells the user of a request that was denied without asking, even if the run ends meanwhile.
func (r *approvalRun) reportDenial(approval runtime.Approval) {
	ctx, cancel := context.WithTimeout(r.ctx, cleanupTimeout)
	defer cancel()
	r.obs.Approve(ctx, approval)
}

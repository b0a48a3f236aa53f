package hermes

import (
	"math"
	"slices"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/panics"
)

// This file keeps [approvals] right from the run's status, when events are missed or there is no stream.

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
	switch {
	case listed:
		a.drop(errMovedOn, func(p *pendingApproval) bool {
			return !slices.ContainsFunc(requests, func(r inputRequest) bool { return r.id() == p.request.id() })
		})
		a.questions.keepOnly(requests)
		for _, request := range requests {
			a.add(request)
		}
	case status.UpdatedAt == 0:
		a.denyUnidentified(status)
	default:
		a.reconcileByTime(status)
	}
}

// reconcileByTime is for a status that says only since when the run has been waiting. Each request
// changes that time, so an unchanged one also shows that no second request waits beside the first.
func (a *approvals) reconcileByTime(status runStatus) {
	known := false
	a.drop(errMovedOn, func(p *pendingApproval) bool {
		gap := math.Abs(status.UpdatedAt - p.request.At)
		waits := status.awaitsApproval() && !p.answered && (gap == 0 || !p.polled && gap < sameRequestGap)
		known = known || waits
		return !waits
	})
	if status.awaitsApproval() && !known {
		a.start(&pendingApproval{request: inputRequest{At: status.UpdatedAt}, polled: true})
	}
}

// denyUnidentified denies whatever a run waits for if neither a stream nor the status's time can tell
// one request from the next. If that fails, the next poll tries again.
func (a *approvals) denyUnidentified(status runStatus) {
	if status.State != stateWaiting {
		a.drop(errMovedOn, func(*pendingApproval) bool { return true })
		a.reported = false
		return
	}
	dropped := a.drop(errStreamLost, func(p *pendingApproval) bool { return !p.answered })
	a.reported = a.reported || dropped > 0
	a.sending.acquire()
	defer a.sending.release()
	_, err := a.sendDeny(answerRequest{All: true})
	if !requestIsGone(err) {
		return
	}
	if err == nil && !a.reported {
		a.recordDenial(runtime.Denial{Command: unknownCommand, Because: reasonStreamLost})
		a.deciding.Go(panics.Contained(a.ctx, func() { a.reportDenial(runtime.Approval{Command: unknownCommand, Refusal: reasonStreamLost}) }))
	}
	a.reported = false
}

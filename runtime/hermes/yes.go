package hermes

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/panics"
	"buzz-hermes-acp/runtime/retry"
	"buzz-hermes-acp/runtime/wait"
)

// This file sends a yes to a server that gives requests no id. Such a yes releases whichever request
// waits when it arrives, and cannot be called back. So it is sent only when it should arrive in time,
// it is watched until Hermes has taken it, and the run is stopped before it could meet another request.

const (
	// promptReply is too short a time for a request to expire and the next to be made.
	promptReply = 250 * time.Millisecond
	// watchPause is the pause between polls while a slow yes is on its way.
	watchPause = 20 * time.Millisecond
	// stopTimeout bounds stopping a run. Hermes notices a stop only once a second while it waits for an answer.
	stopTimeout = 10 * time.Second
)

var (
	errTooSlow = errors.New("a yes would take too long to arrive")
	// errRunStopped comes with an outcome that [approvals.close] reports.
	errRunStopped = errors.New("the run was stopped")
)

// sendYesInOrder returns the outcome, or an error if no yes can have reached Hermes. The caller holds approvals.sending.
func (p *pendingApproval) sendYesInOrder(asking context.Context, repeated bool) (runtime.Outcome, error) {
	if repeated { // the first yes may still be on its way, and the second of the two would meet the next request
		return p.stopRun()
	}
	ctx, cancel := context.WithTimeout(asking, cleanupTimeout)
	defer cancel()
	policy := whileWaiting(func(err error) time.Duration {
		if errors.Is(err, errTooSlow) {
			return cleanupTimeout
		}
		return rejectedTimeout(err)
	})
	return retry.Do(ctx, policy, func() (runtime.Outcome, error) {
		wait.For(ctx, p.expiry.untilSafe())
		roundTrip, err := p.confirm(ctx)
		switch {
		case asking.Err() != nil || errors.Is(err, errNotWaiting):
			return runtime.Outcome{}, errNotWaiting
		case err != nil || 2*roundTrip > p.expiry.timeToConfirm():
			return runtime.Outcome{}, errors.Join(errTooSlow, err)
		}
		return p.sendWatchedYes()
	})
}

// sendWatchedYes posts a yes once, and returns when it can no longer release another request.
func (p *pendingApproval) sendWatchedYes() (runtime.Outcome, error) {
	a, sent := p.approvals, time.Now()
	var background sync.WaitGroup
	defer background.Wait()
	ctx, abort := context.WithCancel(a.cleanupCtx)
	defer abort()
	replied, moved := make(chan error, 1), make(chan runStatus, 1)
	background.Go(func() {
		defer panics.Contain(ctx)
		_, err := a.post(ctx, "approval", answerRequest{Choice: choiceOnce})
		replied <- err
	})
	background.Go(panics.Contained(ctx, func() { p.watchPosition(ctx, moved) }))

	confirmBy := sent.Add(p.expiry.timeToConfirm())
	confirmWithin := func(d time.Duration) {
		if time.Until(confirmBy) > d {
			confirmBy = time.Now().Add(d)
		}
	}
	taken := false // Hermes has applied the yes to this request
	for withdrawn := p.ctx.Done(); !taken && time.Now().Before(confirmBy); {
		select {
		case err := <-replied:
			switch {
			case err == nil:
				taken = time.Since(sent) < promptReply && !errors.Is(p.cause(), errExpired) || p.tookTheYes()
				confirmWithin(0)
			case requestIsGone(err) || !mayHaveArrived(err):
				return runtime.Outcome{}, err
			}
			confirmWithin(maxUnconfirmed) // a proxy that has lost our connection may still pass the yes on
		case <-withdrawn:
			withdrawn = nil
			switch cause := p.cause(); {
			case causedBy(cause, errApproved, errExpired, errDenied):
				confirmWithin(0)
			case !causedBy(cause, errMovedOn, errOverlap): // the turn is ending, and nobody will be watching
				confirmWithin(promptReply)
			}
		case status := <-moved:
			// A request that times out leaves the state at waiting, and only an answer changes it.
			taken = (status.State != stateWaiting || status.UpdatedAt == 0) && p.tookTheYes()
			confirmWithin(0)
		case <-time.After(time.Until(confirmBy)):
		}
	}
	if taken || errors.Is(p.cause(), errApproved) {
		a.markAnswered(errApproved, p)
		return runtime.Outcome{Release: runtime.Released}, nil
	}
	abort()
	return p.stopRun()
}

// watchPosition sends the first status which shows that the run has moved, since a stream may be lost or lagging.
func (p *pendingApproval) watchPosition(ctx context.Context, moved chan<- runStatus) {
	for pause := promptReply; wait.For(ctx, pause); pause = watchPause {
		status, err := p.approvals.client.status(ctx, p.approvals.run)
		if err == nil && (!status.awaitsApproval() || status.UpdatedAt != p.position.updatedAt) {
			moved <- status
			return
		}
	}
}

// tookTheYes reports whether an answer that Hermes has taken was applied to this request, and released it.
func (p *pendingApproval) tookTheYes() bool {
	if cause := p.cause(); causedBy(cause, errApproved, errExpired, errDenied) {
		return errors.Is(cause, errApproved)
	}
	ctx, cancel := context.WithTimeout(p.approvals.cleanupCtx, promptReply)
	defer cancel()
	found := p.outcomeReader().read(ctx)
	return found.running || found.release == runtime.Released || errors.Is(p.cause(), errApproved)
}

// stopRun ends a run in which a yes may be astray, and finds out what ran. Its error is errRunStopped.
func (p *pendingApproval) stopRun() (runtime.Outcome, error) {
	a := p.approvals
	a.markOutOfSync(errUncertain)
	end := a.stopAndDeny()
	found := p.outcomeReader().await(p.approvals.cleanupCtx)
	outcome := runtime.Outcome{Release: found.release, Detail: "Hermes was slow to take the yes, which could have released another command"}
	if end.State == stateCompleted {
		outcome.Detail += ". "
	} else {
		outcome.Detail += ", so I stopped the run. "
	}
	stray, known := found.releasedLater()
	switch {
	case stray != "":
		outcome.Detail += "It did: Hermes ran " + stray + ", which nobody had approved."
	case !known || end.State != stateCancelled && end.State != stateCompleted:
		outcome.Detail += "I cannot tell whether it did; please check."
	case found.release == runtime.Released && end.State == stateCompleted:
		a.locked(func() { a.outOfSync = false })
		return runtime.Outcome{Release: runtime.Released}, nil
	default:
		outcome.Detail += "It released no other."
	}
	if found.release != runtime.Released {
		p.recordDenial(reasonUndelivered)
	}
	a.locked(func() {
		a.stopped = runtime.Failf(nil, "%s %s", outcome.Detail, describeApproved[found.release])
		a.stoppedUntil = time.Now()
	})
	return outcome, errRunStopped
}

var describeApproved = map[runtime.Release]string{
	runtime.Withheld:      "The approved command was not run.",
	runtime.Released:      "The approved command was started.",
	runtime.MaybeReleased: "I cannot tell whether the approved command ran.",
}

// stopAndDeny stops the run, and returns its last status. A request goes on waiting for up to a second
// after a stop, and a yes in that time still runs its command, so whatever waits is denied as well.
func (r *approvalRun) stopAndDeny() runStatus {
	ctx, cancel := context.WithTimeout(r.cleanupCtx, stopTimeout)
	defer cancel()
	stopDenying := panics.Start(ctx, func(ctx context.Context) {
		for pause := watchPause; wait.For(ctx, pause); pause = min(2*pause, promptReply) {
			_, _ = r.post(ctx, "approval", answerRequest{Choice: choiceDeny, All: true}) // mostly nothing waits
		}
	})
	defer stopDenying()
	_, stopErr := r.client.requestStop(ctx, r.run)
	if err := cmp.Or(stopErr, r.client.awaitEnd(ctx, r.run)); err != nil {
		r.client.log.Warn("could not stop a run in which a yes may be astray", "run", r.run, "err", err)
	}
	end, _ := r.client.status(ctx, r.run) // an unknown status counts as not ended
	return end
}

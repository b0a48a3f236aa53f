package hermes

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/llmapi"
	"buzz-hermes-acp/runtime/retry"
)

// statusAlreadyResolved is the status of a [resolution] whose answer came after the request had ended.
const statusAlreadyResolved = "already_resolved"

var errUncertain = errors.New("the answer may or may not have arrived")

// grant sends a yes, unless asking has ended. It tells the user if the command was not simply released.
func (p *pendingApproval) grant(asking context.Context, repeated bool) (outcome runtime.Outcome) {
	a := p.approvals
	var err error
	a.sending.acquire()
	if p.hasID() {
		outcome, err = p.sendYesByID(asking)
	} else {
		outcome, err = p.sendYesInOrder(asking, repeated)
	}
	a.sending.release()
	switch {
	case err == nil && outcome.Release == runtime.Released || errors.Is(err, errRunStopped):
		return outcome
	case err == nil:
	case asking.Err() != nil:
		outcome = p.withdrawnOutcome(context.Cause(asking))
	case errors.Is(err, errNotWaiting) || requestIsGone(err):
		outcome = p.withdrawnOutcome(errMovedOn)
	default:
		a.client.log.Warn("could not deliver an approval", "run", a.run, "err", err)
		outcome = p.decline(reasonUndelivered)
		outcome.Detail = "Hermes answered too slowly, or not at all, for a yes to be sent safely."
	}
	if outcome.Release != runtime.StillWaiting {
		a.obs.Emit(runtime.Notice(strings.TrimSpace(describeFailedYes[outcome.Release] + " " + outcome.Detail)))
	}
	return outcome
}

var describeFailedYes = map[runtime.Release]string{
	runtime.Withheld:      "The approval did not reach Hermes while it was waiting, so the command was not run.",
	runtime.Released:      "The command ran, though not because of this approval.",
	runtime.MaybeReleased: "Hermes did not confirm the approval, and I cannot tell whether the command ran.",
}

// sendYesByID sends a yes that names its request, and so may be repeated and may come late.
func (p *pendingApproval) sendYesByID(asking context.Context) (runtime.Outcome, error) {
	yes := answerRequest{ID: p.request.id(), Generation: p.request.Generation, Choice: choiceOnce}
	_, err := p.approvals.send(asking, "approval", yes)
	switch {
	case err == nil:
		p.approvals.markAnswered(errApproved, p)
	case !errors.Is(err, errUncertain):
		return runtime.Outcome{}, err
	case !errors.Is(p.cause(), errApproved):
		// A no that Hermes takes proves that the yes did not arrive, and keeps it from arriving later.
		if resolved, _ := p.sendNo(false); resolved {
			p.recordDenial(reasonUndelivered)
			return runtime.Outcome{Detail: "Hermes did not confirm it, so I took it back."}, nil
		}
		return runtime.Outcome{Release: p.outcomeReader().await(p.approvals.cleanupCtx).release}, nil
	}
	return runtime.Outcome{Release: runtime.Released}, nil
}

// refuse denies a request that nobody may approve. On a server without ids it also denies whatever else is waiting.
func (p *pendingApproval) refuse(because string) {
	p.recordDenial(because)
	p.approvals.sending.acquire()
	defer p.approvals.sending.release()
	_, _ = p.sendNo(!p.hasID()) // a request that stays unanswered times out
}

// decline sends a no. Because is why, if no person gave it.
func (p *pendingApproval) decline(because string) runtime.Outcome {
	a := p.approvals
	if because != "" {
		p.recordDenial(because)
	}
	a.sending.acquire()
	defer a.sending.release()
	ctx, cancel := context.WithTimeout(p.ctx, maxUnconfirmed)
	defer cancel()
	if _, err := p.confirm(ctx); errors.Is(err, errNotWaiting) {
		return p.withdrawnOutcome(errMovedOn)
	}
	resolved, err := p.sendNo(false)
	switch {
	case !resolved && requestIsGone(err):
		return p.withdrawnOutcome(errMovedOn)
	case resolved && !p.hasID():
		return p.checkLateNo()
	case !resolved && !errors.Is(p.cause(), errDenied):
		return runtime.Outcome{Detail: "Hermes did not confirm the no, but it runs nothing without a yes."}
	}
	return runtime.Outcome{}
}

// checkLateNo finds out whether a no that Hermes has taken was applied to a later request, and then says so.
func (p *pendingApproval) checkLateNo() runtime.Outcome {
	found := p.outcomeReader().await(p.approvals.cleanupCtx)
	if !found.timedOut && !errors.Is(p.cause(), errExpired) {
		return runtime.Outcome{}
	}
	denial := runtime.Denial{Command: unknownCommand, Because: reasonLateNo}
	if i := slices.IndexFunc(found.later, func(c timedCall) bool { return !c.answered || c.deniedByUser() }); i >= 0 {
		denial.At, denial.Command = found.later[i].after, found.later[i].shown()
	}
	p.approvals.recordDenial(denial)
	p.approvals.reportDenial(runtime.Approval{Command: denial.Command, Refusal: reasonLateNo})
	return runtime.Outcome{Detail: "The no reached Hermes after its time for an answer had run out, so it denied a later command too."}
}

// sendNo sends a no, unless the request has been dropped, since the answer could then apply to the
// next one. With all, it also denies whatever else is waiting. It reports whether Hermes took a no.
// The caller holds approvals.sending.
func (p *pendingApproval) sendNo(all bool) (resolved bool, err error) {
	a := p.approvals
	// A server may ignore `all` and answer only the oldest request, so this repeats until p is answered.
	for {
		var covered []*pendingApproval
		a.locked(func() { covered = a.unanswered() })
		if !slices.Contains(covered, p) {
			return resolved, err
		}
		if !all {
			covered = []*pendingApproval{p}
		}
		var count int
		count, err = a.sendDeny(answerRequest{ID: p.request.id(), Generation: p.request.Generation, All: all})
		switch {
		case !requestIsGone(err):
			a.markOutOfSync(err)
			return resolved, err
		case err != nil: // nothing was waiting, so no event will follow
			a.drop(errMovedOn, func(other *pendingApproval) bool { return slices.Contains(covered, other) })
		default:
			resolved = true
			a.markAnswered(errDenied, covered[:min(count, len(covered))]...)
		}
	}
}

// sendDeny returns how many requests Hermes applied the answer to.
func (r *approvalRun) sendDeny(body answerRequest) (resolved int, err error) {
	body.Choice = choiceDeny
	reply, err := r.send(r.ctx, "approval", body)
	if body.All && llmapi.Status(err) == http.StatusBadRequest {
		body.All = false
		reply, err = r.send(r.ctx, "approval", body)
	}
	return max(1, reply.Resolved), err
}

// send posts an answer. No attempt begins once wanted has ended, but one that has begun is finished.
// An answer without an id is repeated only if it certainly did not arrive.
func (r *approvalRun) send(wanted context.Context, route string, body answerRequest) (resolution, error) {
	ctx, cancel := context.WithTimeout(r.cleanupCtx, cleanupTimeout)
	defer cancel()
	timeout, uncertain := rejectedTimeout, false
	if body.ID != "" {
		timeout = idempotentTimeout
	}
	reply, err := retry.Do(ctx, whileWaiting(timeout), func() (resolution, error) {
		if wanted.Err() != nil {
			return resolution{}, errNotWaiting
		}
		reply, err := r.post(ctx, route, body)
		uncertain = uncertain || !errors.Is(err, errNotWaiting) && mayHaveArrived(err)
		return reply, err
	})
	if err != nil && uncertain {
		err = errors.Join(errUncertain, err)
	}
	return reply, err
}

// post makes one attempt to send an answer.
func (r *approvalRun) post(ctx context.Context, route string, body answerRequest) (resolution, error) {
	reply, err := call[resolution](ctx, r.client, http.MethodPost, runPath(r.run)+"/"+route, encode(body))
	if reply.Status == statusAlreadyResolved {
		err = errNotWaiting
	}
	return reply, err
}

// requestIsGone reports whether Hermes has certainly stopped waiting, given the error from sending an answer.
func requestIsGone(err error) bool {
	return err == nil || errors.Is(err, errNotWaiting) || llmapi.Status(err) == http.StatusConflict || isNotFound(err)
}

package hermes

import (
	"context"
	"errors"
	"math"
	"net/http"
	"slices"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/llmapi"
	"buzz-hermes-acp/runtime/retry"
)

// sameRequestGap is the most seconds between an event and a status that belong to one request. Hermes
// timestamps the two together, and the next request comes after a timeout of at least a second.
const sameRequestGap = 0.9

// noAnswer is what the model is told when it asks a question in the middle of a run.
const noAnswer = "Nobody can answer while you are working. If you need to know, end your turn with the question."

var (
	errNotWaiting = runtime.Failf(nil, "Hermes is no longer waiting on that request.")
	errUncertain  = errors.New("the answer may or may not have arrived")
)

// decide takes one request from its arrival to its answer. If refusal is set, it denies without asking.
func (a *approvals) decide(p *pendingApproval, refusal string) {
	approval := runtime.Approval{CallID: p.callID, Command: p.request.Command, Reason: p.request.Description, Refusal: refusal}
	var askedAt position
	if refusal == "" {
		askedAt, approval.Refusal = a.verify(p)
	}
	switch cause := context.Cause(p.ctx); {
	case errors.Is(cause, errOverlap):
		approval.Refusal = reasonOverlap
		a.deny(p, true)
		a.reportDenial(approval)
	case errors.Is(cause, errStreamLost):
		approval.Refusal = reasonStreamLost
		a.reportDenial(approval)
	case cause != nil && refusal == "": // it was withdrawn before anybody saw it
	case approval.Refusal != "":
		a.deny(p, true)
		a.reportDenial(approval)
	default:
		approved := a.obs.Approve(p.ctx, approval)
		if approved {
			a.grant(p, askedAt)
		} else if p.ctx.Err() == nil {
			a.deny(p, false)
		}
	}
}

// verify checks that a person may be asked about p, and otherwise returns the reason to refuse it.
// It also returns the run's position, which must be unchanged when a yes is sent.
func (a *approvals) verify(p *pendingApproval) (at position, refusal string) {
	at, err := retry.Do(p.ctx, whileWaiting(idempotentTimeout), func() (position, error) { return a.locate(p.ctx, p.request) })
	if err != nil {
		return at, reasonUnconfirmed
	}
	if !a.client.isShownWhole(p.ctx, a.session, p.request.Command) {
		return at, reasonRedacted
	}
	return at, ""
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
	lastRow   llmapi.Text
}

// locate returns the run's position, and fails unless the run is waiting on request. A request with
// an id needs no such check. If the status or the event has no time, it checks the transcript instead.
func (a *approvals) locate(ctx context.Context, request inputRequest) (position, error) {
	if request.id() != "" {
		return position{}, nil
	}
	status, err := a.client.status(ctx, a.run)
	at, waiting := position{updatedAt: status.UpdatedAt}, status.awaitsApproval()
	switch {
	case err != nil:
		return at, err
	case status.UpdatedAt > 0 && request.At > 0:
		waiting = waiting && math.Abs(status.UpdatedAt-request.At) < sameRequestGap
	case waiting && a.hasTranscript:
		round, err := a.client.latestRound(ctx, a.session)
		if err != nil {
			return at, err
		}
		if len(round) > 0 {
			at.lastRow = round[len(round)-1].ID
		}
		open := openCommands(round)
		waiting = len(open) == 0 || slices.ContainsFunc(open, func(command string) bool {
			return command == "" || hidesOnlyValues(request.Command, command)
		})
	}
	if !waiting {
		return at, errNotWaiting
	}
	return at, nil
}

// reportDenial tells the user of a request that was denied without asking, even if the run ends meanwhile.
func (a *approvals) reportDenial(approval runtime.Approval) {
	ctx, cancel := context.WithTimeout(a.ctx, cleanupTimeout)
	defer cancel()
	a.obs.Approve(ctx, approval)
}

// grant sends a yes, provided that the run is still where it was when the person was asked.
func (a *approvals) grant(p *pendingApproval, askedAt position) {
	a.sendMu.Lock()
	defer a.sendMu.Unlock()
	yes := answerRequest{ID: p.request.id(), Generation: p.request.Generation, Choice: choiceOnce}
	_, err := a.send("approval", yes, func(ctx context.Context) bool {
		at, err := a.locate(ctx, p.request)
		return err == nil && at == askedAt && p.ctx.Err() == nil
	})
	switch {
	case err == nil:
		a.markAnswered(p)
	case errors.Is(err, errUncertain):
		a.markOutOfSync(err)
		a.obs.Emit(runtime.Notice("Hermes did not confirm the approval, so the command may not have run."))
	default:
		a.client.log.Info("an approval was not taken", "run", a.run, "err", err)
		a.obs.Emit(runtime.Notice("The approval did not reach Hermes while it was waiting, so the command was not run."))
	}
}

// deny sends a no, unless p has been dropped, since the answer could then apply to the next request.
// With all, on a server without ids, it also denies whatever else is waiting.
func (a *approvals) deny(p *pendingApproval, all bool) {
	a.sendMu.Lock()
	defer a.sendMu.Unlock()
	all = all && p.request.id() == ""
	// A server may ignore `all` and answer only the oldest request, so this repeats until p is answered.
	for {
		a.mu.Lock()
		covered := a.unanswered()
		a.mu.Unlock()
		if !slices.Contains(covered, p) {
			return
		}
		if !all {
			covered = []*pendingApproval{p}
		}
		resolved, err := a.sendDeny(answerRequest{ID: p.request.id(), Generation: p.request.Generation, All: all})
		switch {
		case !requestIsGone(err):
			a.markOutOfSync(err)
			return
		case err != nil: // nothing was waiting, so no event will follow
			a.drop(errExpired, func(other *pendingApproval) bool { return slices.Contains(covered, other) })
		default:
			a.markAnswered(covered[:min(resolved, len(covered))]...)
		}
	}
}

// sendDeny returns how many requests Hermes applied the answer to.
func (a *approvals) sendDeny(body answerRequest) (resolved int, err error) {
	body.Choice = choiceDeny
	reply, err := a.send("approval", body, nil)
	if body.All && llmapi.Status(err) == http.StatusBadRequest {
		body.All = false
		reply, err = a.send("approval", body, nil)
	}
	return max(1, reply.Resolved), err
}

// denyUnidentified denies whatever a run without a stream is waiting for. If that fails, the next poll tries again.
func (a *approvals) denyUnidentified(status runStatus) {
	a.sendMu.Lock()
	defer a.sendMu.Unlock()
	_, err := a.sendDeny(answerRequest{All: true})
	if !requestIsGone(err) {
		return
	}
	if err == nil && !a.reported {
		a.deciding.Go(func() { a.reportDenial(runtime.Approval{Command: "(not known)", Refusal: reasonStreamLost}) })
	}
	a.deniedAt, a.reported = status.UpdatedAt, false
}

// declineQuestion answers a question from the model. Nobody is shown it, so the run would otherwise hang.
func (a *approvals) declineQuestion(question inputRequest) {
	_, err := a.send("clarify", answerRequest{ID: question.id(), Generation: question.Generation, Text: noAnswer}, nil)
	if !requestIsGone(err) {
		a.client.log.Warn("could not answer the model's question", "run", a.run, "err", err)
	}
}

// send posts an answer. If stillWaiting is not nil, it must report true just before each attempt.
// An answer without an id is repeated only if it certainly did not arrive.
func (a *approvals) send(route string, body answerRequest, stillWaiting func(context.Context) bool) (resolution, error) {
	ctx, cancel := context.WithTimeout(a.ctx, cleanupTimeout)
	defer cancel()
	timeout, uncertain := rejectedTimeout, false
	if body.ID != "" {
		timeout = idempotentTimeout
	}
	reply, err := retry.Do(ctx, whileWaiting(timeout), func() (resolution, error) {
		if stillWaiting != nil && !stillWaiting(ctx) {
			return resolution{}, errNotWaiting
		}
		reply, err := call[resolution](ctx, a.client, http.MethodPost, runPath(a.run)+"/"+route, encode(body))
		uncertain = uncertain || mayHaveArrived(err)
		return reply, err
	})
	if err != nil && uncertain {
		err = errors.Join(errUncertain, err)
	}
	return reply, err
}

// requestIsGone reports whether Hermes has certainly stopped waiting, given the error from sending an answer.
func requestIsGone(err error) bool {
	return err == nil || llmapi.Status(err) == http.StatusConflict || isNotFound(err)
}

func (a *approvals) markOutOfSync(err error) {
	a.client.log.Warn("an answer to an approval may not have arrived", "run", a.run, "err", err)
	a.mu.Lock()
	defer a.mu.Unlock()
	a.outOfSync = true
}

package hermes

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"net/http"
	"slices"

	"github.com/cenkalti/backoff/v5"
	"github.com/tidwall/gjson"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/provider"
)

// sameRequest is the gap in seconds within which an event and a status are of one request. Hermes
// stamps the two together, and a request's successor comes after a timeout of a second at least.
const sameRequest = 0.9

// noAnswer is what the model is told when it asks a question in the middle of a run.
const noAnswer = "Nobody can answer while you are working. If you need to know, end your turn with the question."

var errMovedOn = runtime.Failf(nil, "Hermes is no longer waiting on that request.")

// answer has only the fields that its request had, as durable servers refuse any other.
type answer struct {
	ID         string          `json:"request_id,omitempty"`
	Generation json.RawMessage `json:"execution_generation,omitempty"`
	Choice     string          `json:"choice,omitempty"`
	Text       string          `json:"answer,omitempty"`
	All        bool            `json:"all,omitempty"` // only ever with a deny
}

// decide takes one request from its arrival to its answer.
func (a *approvals) decide(k *ask, refusal string) {
	approval := runtime.Approval{CallID: k.callID, Command: k.command, Reason: k.reason, Refusal: refusal}
	var then status
	if refusal == "" {
		then, approval.Refusal = a.vet(k)
	}
	switch cause := context.Cause(k.ctx); {
	case errors.Is(cause, errOverlap):
		approval.Refusal = overlapping
		a.deny(k, true)
		a.report(approval)
	case errors.Is(cause, errUnheard):
		approval.Refusal = unheard
		a.report(approval)
	case cause != nil && refusal == "":
	case approval.Refusal != "":
		a.deny(k, true)
		a.report(approval)
	case a.obs.Approve(k.ctx, approval):
		a.grant(k, then)
	case k.ctx.Err() == nil:
		a.deny(k, false)
	}
}

// vet returns why k cannot be put to a person, if so. For a request without an id it also returns
// the status that identifies it.
func (a *approvals) vet(k *ask) (then status, refusal string) {
	if k.id == "" {
		var err error
		then, err = persist(k.ctx, repeatable, func() (status, error) { return a.status(k.ctx, a.run) })
		if err != nil || !then.asking() || math.Abs(then.updated()-k.at) >= sameRequest {
			return then, unconfirmed
		}
	}
	if !a.showsAll(k.ctx, k.command) {
		return then, concealed
	}
	return then, ""
}

// report tells of a denial even if the run ends meanwhile, as it soon will.
func (a *approvals) report(approval runtime.Approval) {
	ctx, cancel := context.WithTimeout(a.ctx, courtesyTimeout)
	defer cancel()
	a.obs.Approve(ctx, approval)
}

func (a *approvals) grant(k *ask, then status) {
	a.sending.Lock()
	defer a.sending.Unlock()
	err := a.send("approval", answer{ID: k.id, Generation: k.generation, Choice: "once"}, func(ctx context.Context) error {
		if k.id == "" {
			if now, err := a.status(ctx, a.run); err != nil || !now.asking() || now.updated() != then.updated() {
				return errMovedOn
			}
		}
		if k.ctx.Err() != nil {
			return errMovedOn
		}
		return nil
	})
	switch {
	case err == nil:
		a.drop(errExpired, func(other *ask) bool { return other == k })
	case errors.Is(err, errUncertain):
		a.fallOutOfStep(err)
		a.obs.Emit(runtime.Notice("Hermes did not confirm the approval, so the command may not have run."))
	default:
		a.log.Info("an approval was not taken", "run", a.run, "err", err)
		a.obs.Emit(runtime.Notice("The approval did not reach Hermes while it was waiting, so the command was not run."))
	}
}

// deny answers k unless it is gone, as the answer could then hit its successor. With all, and where
// there are no ids, it answers whatever else is waiting too.
func (a *approvals) deny(k *ask, all bool) {
	a.sending.Lock()
	defer a.sending.Unlock()
	a.mu.Lock()
	covered := slices.Clone(a.pending)
	a.mu.Unlock()
	if !slices.Contains(covered, k) {
		return
	}
	if all = all && k.id == ""; !all {
		covered = []*ask{k}
	}
	if err := a.send("approval", answer{ID: k.id, Generation: k.generation, Choice: "deny", All: all}, nil); !settles(err) {
		a.fallOutOfStep(err)
		return
	}
	a.drop(errExpired, func(other *ask) bool { return slices.Contains(covered, other) })
}

// denyUnheard denies whatever a run without a stream is waiting for. The next status is the retry.
func (a *approvals) denyUnheard(now status) {
	a.sending.Lock()
	defer a.sending.Unlock()
	err := a.send("approval", answer{Choice: "deny", All: true}, nil)
	if !settles(err) {
		return
	}
	if err == nil && !a.told {
		a.deciding.Go(func() { a.report(runtime.Approval{Command: "(not known)", Refusal: unheard}) })
	}
	a.deniedAt, a.told = now.updated(), false
}

// decline answers a question, so that the run does not wait for one that nobody will be shown.
func (a *approvals) decline(c control) {
	if err := a.send("clarify", answer{ID: c.id, Generation: c.generation, Text: noAnswer}, nil); !settles(err) {
		a.log.Warn("could not answer the model's question", "run", a.run, "err", err)
	}
}

var errUncertain = errors.New("the answer may or may not have arrived")

// send posts an answer, if ready allows that just before each try. One without an id is repeated
// only where it certainly did not arrive.
func (a *approvals) send(route string, body answer, ready func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(a.ctx, courtesyTimeout)
	defer cancel()
	allowed, uncertain := notTaken, false
	if body.ID != "" {
		allowed = repeatable
	}
	_, err := persist(ctx, allowed, func() (reply gjson.Result, err error) {
		if ready != nil {
			if err := ready(ctx); err != nil {
				return reply, backoff.Permanent(err)
			}
		}
		reply, err = a.call(ctx, http.MethodPost, runPath(a.run)+"/"+route, body)
		uncertain = uncertain || lost(err)
		return reply, err
	})
	if err != nil && uncertain {
		return errors.Join(errUncertain, err)
	}
	return err
}

// settles reports whether, after an answer that ended in err, its request is certainly gone.
func settles(err error) bool {
	return err == nil || provider.Status(err) == http.StatusConflict || unknown(err)
}

func (a *approvals) fallOutOfStep(err error) {
	a.log.Warn("an answer to an approval may not have arrived", "run", a.run, "err", err)
	a.mu.Lock()
	defer a.mu.Unlock()
	a.outOfStep = true
}

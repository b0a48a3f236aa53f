package hermes

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"net/http"
	"slices"
	"time"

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
	var then moment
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

// vet returns why k cannot be put to a person, if so, and the moment that a yes must still find.
func (a *approvals) vet(k *ask) (then moment, refusal string) {
	then, err := persist(k.ctx, func(err error) time.Duration {
		if errors.Is(err, errMovedOn) {
			return 0
		}
		return repeatable(err)
	}, func() (moment, error) { return a.locate(k.ctx, k) })
	switch {
	case err != nil:
		return then, unconfirmed
	case !a.showsAll(k.ctx, k.command):
		return then, concealed
	}
	return then, ""
}

// moment is where a run stands. It changes when the run moves on.
type moment struct {
	updated float64
	lastRow string
}

// locate fails unless the run is waiting on k. A request with an id needs no such check. Where the
// status or the event has no time, the transcript stands in, as far as it shows the turn.
func (a *approvals) locate(ctx context.Context, k *ask) (moment, error) {
	if k.id != "" {
		return moment{}, nil
	}
	now, err := a.status(ctx, a.run)
	at, same := moment{updated: now.updated()}, now.asking()
	switch {
	case err != nil:
		return at, err
	case at.updated > 0 && k.at > 0:
		same = same && math.Abs(at.updated-k.at) < sameRequest
	case same && a.caps.sessions:
		round, err := a.latestRound(ctx)
		if err != nil {
			return at, err
		}
		if len(round) > 0 {
			at.lastRow = round[len(round)-1].id
		}
		open := openCommands(round)
		same = len(open) == 0 || slices.ContainsFunc(open, func(c string) bool { return c == "" || hidesOnlyValues(k.command, c) })
	}
	if !same {
		return at, errMovedOn
	}
	return at, nil
}

// report tells of a denial even if the run ends meanwhile, as it soon will.
func (a *approvals) report(approval runtime.Approval) {
	ctx, cancel := context.WithTimeout(a.ctx, courtesyTimeout)
	defer cancel()
	a.obs.Approve(ctx, approval)
}

func (a *approvals) grant(k *ask, then moment) {
	a.sending.Lock()
	defer a.sending.Unlock()
	_, err := a.send("approval", answer{ID: k.id, Generation: k.generation, Choice: "once"}, func(ctx context.Context) error {
		if now, err := a.locate(ctx, k); err != nil || now != then || k.ctx.Err() != nil {
			return errMovedOn
		}
		return nil
	})
	switch {
	case err == nil:
		a.markAnswered(k)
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
	all = all && k.id == ""
	// A server may take an answer for the oldest request alone, whatever it was told.
	for {
		a.mu.Lock()
		covered := a.unanswered()
		a.mu.Unlock()
		if !slices.Contains(covered, k) {
			return
		}
		if !all {
			covered = []*ask{k}
		}
		resolved, err := a.sendDeny(answer{ID: k.id, Generation: k.generation, All: all})
		switch {
		case !settles(err):
			a.fallOutOfStep(err)
			return
		case err != nil: // nothing was waiting, so no event will follow
			a.drop(errExpired, func(other *ask) bool { return slices.Contains(covered, other) })
		default:
			a.markAnswered(covered[:min(resolved, len(covered))]...)
		}
	}
}

// sendDeny returns how many requests Hermes took the answer for.
func (a *approvals) sendDeny(body answer) (resolved int, err error) {
	body.Choice = "deny"
	reply, err := a.send("approval", body, nil)
	if body.All && provider.Status(err) == http.StatusBadRequest {
		body.All = false
		reply, err = a.send("approval", body, nil)
	}
	return max(1, int(reply.Get("resolved").Int())), err
}

// denyUnheard denies whatever a run without a stream is waiting for. The next status is the retry.
func (a *approvals) denyUnheard(now status) {
	a.sending.Lock()
	defer a.sending.Unlock()
	_, err := a.sendDeny(answer{All: true})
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
	if _, err := a.send("clarify", answer{ID: c.id, Generation: c.generation, Text: noAnswer}, nil); !settles(err) {
		a.log.Warn("could not answer the model's question", "run", a.run, "err", err)
	}
}

var errUncertain = errors.New("the answer may or may not have arrived")

// send posts an answer, if ready allows that just before each try. One without an id is repeated
// only where it certainly did not arrive.
func (a *approvals) send(route string, body answer, ready func(context.Context) error) (gjson.Result, error) {
	ctx, cancel := context.WithTimeout(a.ctx, courtesyTimeout)
	defer cancel()
	allowed, uncertain := notTaken, false
	if body.ID != "" {
		allowed = repeatable
	}
	reply, err := persist(ctx, allowed, func() (reply gjson.Result, err error) {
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
		err = errors.Join(errUncertain, err)
	}
	return reply, err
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

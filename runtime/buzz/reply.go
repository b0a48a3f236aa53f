package buzz

import (
	"context"
	"errors"
	"slices"
	"strings"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/panics"
	"buzz-hermes-acp/runtime/store"
)

// outcome is how a turn ends.
type outcome int

const (
	answered    outcome = iota // its answer, or the model's silence, settles the requests
	failed                     // a notice settles them, since work may have been done
	rejected                   // a notice is posted; no work was done, so an edit may ask again
	shutDown                   // a notice says that we were shut down in mid-run
	stopped                    // nothing is posted; whoever stopped it has dealt with its requests
	duplicate                  // nothing is posted, since the relay has an answer
	hopLimit                   // the channel is told, once, that agents must wait for a person
	mayNotPost                 // nothing was run, since the relay would refuse the answer; an edit may ask again
	requeued                   // nothing was sent, or only a request for copies, so its requests wait for the next turn
	paused                     // a correction has come, and the next turn answers it together with these requests
	postponed                  // the backend did not take it, so its requests wait for the backend
	unreachable                // the backend may have it and cannot be asked, so the turn stays open and waits
	leftOpen                   // the turn stays open, and the next holder of the lease goes on with it
)

// ending is all that decides a turn's outcome.
type ending struct {
	turn      store.Turn // its row, as it is now
	stop      runtime.StopReason
	err       error
	lingering bool // as [runtime.Result.Lingering]
	overdue   bool // its oldest request has waited for the backend for as long as it may
	takeover  bool // another process submitted it
	usedTools bool
	forCopies bool // it asks for copies of the files of a held answer
	corrected bool // a correction waits that its answer would not cover
	exiting   bool // the worker has been told to leave its turn
}

// outcome is a pure function. The first case that applies decides.
func (e ending) outcome() outcome {
	cutShort, unsent := e.stop == runtime.Cancelled, e.turn.Phase == store.Opened
	_, storeFailed := errors.AsType[*store.Error](e.err)
	switch {
	case e.turn.Stop == store.StopCancel || e.turn.Stop == store.StopCommand:
		return stopped
	case e.stop == runtime.Paused, e.corrected && e.err == nil && !cutShort:
		return paused
	case unsent && (cutShort || storeFailed), e.forCopies && cutShort && e.turn.Stop == store.StopShutdown:
		return requeued
	case cutShort && e.turn.Stop == store.StopShutdown:
		return shutDown
	case cutShort, storeFailed && (e.takeover || e.turn.Phase == store.Started):
		return leftOpen
	case errors.Is(e.err, runtime.ErrUnavailable) && !e.lingering && e.turn.Run == "":
		return postponed
	case errors.Is(e.err, runtime.ErrUnavailable) && !e.overdue:
		return unreachable
	case errors.Is(e.err, errAnswered):
		return duplicate
	case errors.Is(e.err, errMayNotPost):
		return mayNotPost
	case errors.Is(e.err, errHopLimit):
		return hopLimit
	case e.err != nil && e.turn.Run == "" && !e.usedTools && (unsent || !e.lingering) && !errors.Is(e.err, runtime.ErrInterrupted):
		return rejected
	case e.err != nil:
		return failed
	case e.exiting && e.turn.Run != "":
		return leftOpen // its uploads may have been cut off, and the next holder reads the same result
	default:
		return answered
	}
}

// claimState returns what becomes of the requests that the turn holds.
func (o outcome) claimState() store.ClaimState {
	switch o {
	case rejected, mayNotPost:
		return store.Failed
	case requeued:
		return store.Queued
	default:
		return store.Settled
	}
}

// answer is a finished run, ready to be posted.
type answer struct {
	post   func(*store.Tx)
	text   string // "" for silence
	silent bool   // the model chose to post nothing
}

// finish closes the turn, settles its requests and queues what is to be posted, in one transaction.
// So a kill leaves either all of that, or an open turn for the next holder.
func (r *runner) finish(ctx context.Context, lease *runtime.Lease, t *activeTurn, res runtime.Result, failure error) error {
	var a answer
	result := leftOpen
	defer func() { t.view.end(ctx, result, res, failure) }()
	if failure == nil && res.Stop != runtime.Cancelled && res.Stop != runtime.Paused {
		a, failure = panics.Catch(func() (answer, error) { return r.compose(ctx, t, res) })
		if _, storeFailed := errors.AsType[*store.Error](failure); storeFailed {
			return failure
		}
	}
	id, unavailable := t.Conversation, errors.Is(failure, runtime.ErrUnavailable)
	if unavailable {
		t.outageBegan = r.outage.begin(failure)
	} else if res.Stop != runtime.Cancelled && !t.backendDown {
		r.backendTook(id) // whatever the result, a reason to wait would show itself again
	}
	err := r.db.Write(func(tx *store.Tx) {
		// The row is read here, since a stop may have come while the answer was put together.
		row, _ := store.TurnsIn(tx).Get(id)
		if row.Key != t.row.Key {
			r.rescue(tx, t, a)
			return
		}
		end := ending{
			turn: row, stop: res.Stop, err: failure, lingering: res.Lingering, takeover: t.isTakeover(), forCopies: t.heldAnswer() != nil,
			usedTools: t.report.usedTools.Load(),
			overdue:   unavailable && len(r.overdue(tx, id)) > 0, exiting: ctx.Err() != nil,
			corrected: len(t.Requests) > 0 && awaitsCorrection(tx, row, t.Place()),
		}
		result = end.outcome()
		if result != leftOpen && result != unreachable {
			r.recordTurn(tx, lease, t, end.recorded(a.silent))
		}
		switch result {
		case leftOpen:
			return
		case unreachable:
			postponeRequests(tx, id, t.outageBegan, retryTime(tx, t), store.Taken)
			return
		case paused:
			requeuePaused(tx, row, res.Unsent, t.report.allNotes())
		case postponed:
			r.postpone(tx, t, failure)
		case answered:
			a.post(tx)
			tx.OnCommit(func() { t.emit(runtime.Text(a.text)) })
		case failed, rejected:
			r.log.Error("turn failed", "channel", t.channel(), "conversation", id, "err", failure)
			r.postFailure(tx, t, result, store.ClaimsIn(tx).Held(id), r.explain(failure))
		case shutDown:
			r.postFailure(tx, t, result, store.ClaimsIn(tx).Held(id), "The work was interrupted because I was shut down. I have not repeated it.")
		case hopLimit:
			r.postHopLimit(tx, t)
		}
		releaseRequests(tx, id, all(result.claimState()))
		lease.Close(tx, res.Lingering)
		r.sink.clearTurn(tx, id)
	})
	if err == nil && !unavailable && (result == requeued || result == leftOpen) {
		return failure // nil or the store's, in which case the conversation waits before it is tried again
	}
	return err
}

// rescue serves a turn whose row is gone, because the state was replaced while it ran. Its answer is
// still posted, unless the new state has taken its requests up.
func (r *runner) rescue(tx *store.Tx, t *activeTurn, a answer) {
	claimed := func(req message.Request) bool { return store.ClaimsIn(tx).State(req.ID) != store.Unclaimed }
	if a.post == nil || slices.ContainsFunc(t.Requests, claimed) {
		return
	}
	a.post(tx)
	for _, req := range t.Requests {
		dismissRequest(tx, t.Conversation, req)
	}
}

func (r *runner) postFailure(tx *store.Tx, t *activeTurn, result outcome, claims []store.Claim, text string) {
	if len(claims) > 0 {
		r.sink.postFailure(tx, t.Conversation, message.Requests(claims), text, failedWork{attempted: result != rejected, inTurn: true})
		// A notice may be folded into an earlier one, and then a harness would not find it on the relay.
		var event runtime.Event = runtime.Thought(text)
		if r.sink.needsPrompt() {
			event = runtime.Text(text)
		}
		tx.OnCommit(func() { t.emit(event) })
	}
}

func (r *runner) postHopLimit(tx *store.Tx, t *activeTurn) {
	place := t.Place()
	r.log.Info("ignored an agent's message: the hop limit is reached", "channel", place.Channel)
	if text := r.hops.Announce(tx, place.Channel); text != "" {
		r.sink.postNotice(tx, t.Conversation, message.Notice("hops", place, text))
	}
}

// compose turns a finished run into what is posted: its final message, its files and our notes.
func (r *runner) compose(ctx context.Context, t *activeTurn, res runtime.Result) (answer, error) {
	t.deletions.lookBeforePosting(ctx)
	var held []store.Claim
	var row store.Turn
	if err := r.db.Read(func(tx *store.Tx) {
		row, _ = store.TurnsIn(tx).Get(t.Conversation)
		held = store.ClaimsIn(tx).Held(t.Conversation)
	}); err != nil {
		return answer{}, err
	}
	if r.doubtsSteers(ctx, t, held) {
		t.report.addNotes("I cannot confirm that the message sent while I was working reached the run. If it is not dealt with here, please send it again.")
	}
	covered := message.Requests(held)
	if row.Key != t.row.Key { // see rescue
		covered = t.Requests
	}
	if len(covered) == 0 { // they were stopped a moment ago
		return answer{post: func(*store.Tx) {}}, nil
	}
	draft := message.Draft{Place: t.Place(), Answers: covered, Askers: message.Contributors(covered), NeedsDedup: !t.context.Complete || row.Key != t.row.Key}
	draft.Text = withoutSilence(res.Answer, covered, t.report.worked.Load())
	if t.heldAnswer() != nil {
		draft.Text, draft.Copies = r.releaseHeld(ctx, t, res.Answer)
		if subject := t.Last().FollowUp; subject != "" { // this turn's model has not read the text
			draft.Tags = nostr.Tags{message.FollowUpTag(subject)}
		}
		res.Stop = runtime.Completed // the held notes say how the answer's own turn ended
	} else if row.Key == t.row.Key {
		if hold := r.holdForCopies(ctx, t, draft, res.Stop); hold != nil {
			return answer{post: hold}, nil
		}
	}
	r.sink.attachFiles(ctx, &draft)
	t.report.addNotes(draft.Notes...)
	draft.Notes = t.report.allNotes()
	if note := stopNote(res.Stop, draft.Text); note != "" {
		draft.Notes = append(draft.Notes, note)
	}
	return answer{post: r.sink.prepareAnswer(ctx, t, draft), text: r.mask(draft.Body()), silent: strings.TrimSpace(draft.Text) == "" && len(draft.Files) == 0 && res.Stop == runtime.Completed}, nil
}

// stopNote says why an answer is not whole, or is "".
func stopNote(stop runtime.StopReason, text string) string {
	switch {
	case stop == runtime.TokenLimit:
		return "The answer was cut off at the model's length limit."
	case stop == runtime.RoundLimit && text == "": // otherwise the backend has said so
		return "The work stopped at its limit of tool calls. Ask me to go on."
	case stop == runtime.Refused:
		return "The model declined to answer."
	default:
		return ""
	}
}

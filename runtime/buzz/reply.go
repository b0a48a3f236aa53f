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
		if isStoreError(failure) {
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
			r.finishAfterStateLoss(tx, t, a)
			return
		}
		end := ending{
			turn: row, stop: res.Stop, err: failure, lingering: res.Lingering, takeover: t.isTakeover(), forCopies: t.heldAnswer() != nil,
			usedTools: t.report.usedTools.Load(),
			overdue:   unavailable && len(r.waiter.overdue(tx, id)) > 0, exiting: ctx.Err() != nil,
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
			r.waiter.postpone(tx, t, failure)
		case answered:
			a.post(tx)
			tx.OnCommit(func() { t.emit(runtime.Text(a.text)) })
		case failed, rejected:
			r.log.Error("turn failed", "channel", t.channel(), "conversation", id, "err", failure)
			postTurnFailure(tx, r.sink, t, result, store.ClaimsIn(tx).Held(id), r.waiter.explain(failure))
		case shutDown:
			postTurnFailure(tx, r.sink, t, result, store.ClaimsIn(tx).Held(id), "The work was interrupted because I was shut down. I have not repeated it.")
		case hopLimit:
			r.postHopLimit(tx, t)
		}
		releaseRequests(tx, id, allTo(result.claimState()))
		lease.Close(tx, res.Lingering)
		r.sink.clearTurn(tx, id)
	})
	if err == nil && !unavailable && (result == requeued || result == leftOpen) {
		return failure // nil or the store's, in which case the conversation waits before it is tried again
	}
	return err
}

// finishAfterStateLoss ends a turn whose row is gone, because the state was replaced while it ran. Its answer is
// still posted, unless the new state has taken its requests up.
func (r *runner) finishAfterStateLoss(tx *store.Tx, t *activeTurn, a answer) {
	claimed := func(req message.Request) bool { return store.ClaimsIn(tx).State(req.ID) != store.Unclaimed }
	if a.post == nil || slices.ContainsFunc(t.Requests, claimed) {
		return
	}
	a.post(tx)
	for _, req := range t.Requests {
		dismissRequest(tx, t.Conversation, req)
	}
}

// postTurnFailure tells those who asked, in the thread and in the turn's stream, why some claims get no answer.
func postTurnFailure(tx *store.Tx, to sink, t *activeTurn, result outcome, claims []store.Claim, text string) {
	if len(claims) > 0 {
		to.postFailure(tx, t.Conversation, message.Requests(claims), text, failedWork{attempted: result != rejected, inTurn: true})
		// A notice may be folded into an earlier one, and then a harness would not find it on the relay.
		var event runtime.Event = runtime.Thought(text)
		if to.needsPrompt() {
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
	t.deletions.checkBeforePosting(ctx)
	var held []store.Claim
	var row store.Turn
	if err := r.db.Read(func(tx *store.Tx) {
		row, _ = store.TurnsIn(tx).Get(t.Conversation)
		held = store.ClaimsIn(tx).Held(t.Conversation)
	}); err != nil {
		return answer{}, err
	}
	if r.hasUnconfirmedSteer(ctx, t, held) {
		t.report.addNotes("I cannot confirm that the message sent while I was working reached the run. If it is not dealt with here, please send it again.")
	}
	covered := message.Requests(held)
	if row.Key != t.row.Key { // see finishAfterStateLoss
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
	silent := strings.TrimSpace(draft.Text) == "" && len(draft.Files) == 0 && res.Stop == runtime.Completed
	return answer{post: r.sink.prepareAnswer(ctx, t, draft), text: r.mask(draft.Body()), silent: silent}, nil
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

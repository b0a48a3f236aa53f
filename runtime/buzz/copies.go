package buzz

import (
	"context"
	"errors"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/exchange"
	"buzz-hermes-acp/runtime/store"
)

// An answer that names a file outside the exchange is held back. Its turn ends by putting the requests
// back in the queue with the answer stored in them, and their next turn asks the model for copies.
// That is an ordinary turn, so it survives a kill as any other does. However it ends, short of a stop,
// the held answer is what is posted.

// heldAnswer returns the answer for whose files a turn asks, or nil if it is any other turn.
func (t *activeTurn) heldAnswer() *message.HeldAnswer {
	if len(t.Requests) == 0 {
		return nil
	}
	return t.Requests[0].Held
}

// sameWork keeps a request for copies apart from new work. Of some waiting claims, it returns those that
// share the oldest held answer, and reports true, or else all of them.
func sameWork(claims []store.Claim) (_ []store.Claim, forCopies bool) {
	var sharing []store.Claim
	var dir string
	for _, c := range claims {
		held := message.Decode[struct{ Held *message.HeldAnswer }](c.Body).Held // without a copy of the message
		if held != nil && (dir == "" || held.Copies.Dir == dir) {
			sharing, dir = append(sharing, c), held.Copies.Dir
		}
	}
	if sharing == nil {
		return claims, false
	}
	return sharing, true
}

// askForCopies changes the options of a turn that has a held answer. The turn fetches no context,
// and does not keep the answer waiting for a backend that is away.
func askForCopies(opts *runtime.TurnOptions, held *message.HeldAnswer, checkBackend func() error) {
	opts.CanWait = false
	opts.Prepare = func(context.Context) (input runtime.Input, err error) {
		if checkBackend != nil {
			err = checkBackend()
		}
		return runtime.Input{Text: held.Copies.Prompt()}, err
	}
}

// ignoreCopyFailure returns the error with which a turn ends. A request for copies that failed has
// none, since the held answer goes out all the same, with a note about each file that is missing.
func (r *runner) ignoreCopyFailure(t *activeTurn, failure error) error {
	if failure == nil || isStoreError(failure) || t.heldAnswer() == nil {
		return failure
	}
	r.log.Warn("the request to copy an answer's files failed", "channel", t.channel(), "conversation", t.Conversation, "err", failure)
	t.backendDown = errors.Is(failure, runtime.ErrUnavailable)
	return nil
}

// holdForCopies returns the end of a turn whose answer must wait for copies of its files, or nil if
// the answer can be posted now.
func (r *runner) holdForCopies(ctx context.Context, t *activeTurn, d message.Draft, stop runtime.StopReason) (hold func(*store.Tx)) {
	if r.sink.needsPrompt() || r.forGuests {
		return nil
	}
	copies := r.prompts.Files.Folder(t.Conversation).RequestCopies(ctx, d.Text)
	if copies == nil {
		return nil
	}
	t.report.addNotes(stopNote(stop, d.Text))
	held := &message.HeldAnswer{Text: r.mask(d.Text), Notes: t.report.allNotes(), Copies: *copies}
	return func(tx *store.Tx) { holdAnswer(tx, t.Conversation, d.Answers, held) }
}

// releaseHeld returns the held answer of a turn that asked for copies, and where those are.
func (r *runner) releaseHeld(ctx context.Context, t *activeTurn, reply string) (text string, copies exchange.Copies) {
	held := t.heldAnswer()
	t.report.addNotes(held.Notes...)
	return held.Text, r.prompts.Files.Folder(t.Conversation).FindCopies(ctx, &held.Copies, reply)
}

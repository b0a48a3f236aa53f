package buzz

import (
	"context"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz/activity"
	"buzz-hermes-acp/runtime/buzz/channel"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/panics"
	"buzz-hermes-acp/runtime/store"
)

// lastDetailsTimeout bounds how long the end of a turn in the activity view waits for the details of its last tools.
const lastDetailsTimeout = 2 * time.Second

// newFeed returns nil for an agent that shows its owner no activity.
func newFeed(opts Options, p parts) *activity.Feed {
	if !opts.Activity || opts.Owner == "" || opts.Owner == p.dir.Self() {
		return nil
	}
	return activity.NewFeed(activity.Options{
		Relay: opts.Relay, Key: opts.Key, Owner: opts.Owner, Directory: p.dir, Log: p.log,
		Mask: func(text string) string { return channel.MaskTokenStarts(p.rt.Mask(text)) }, MaskStarts: p.rt.MaskStarts,
	})
}

// turnView is one turn in the owner's activity view. Its zero value shows nothing.
type turnView struct {
	feed         *activity.Feed
	conversation store.Conversation // as it was when the turn was taken
	turn         *activity.Turn     // nil unless the turn is shown
}

func newTurnView(tx *store.Tx, feed *activity.Feed, id runtime.ConversationID) turnView {
	if feed == nil {
		return turnView{}
	}
	conversation, _ := store.ConversationsIn(tx).Get(id)
	return turnView{feed: feed, conversation: conversation}
}

// begin shows a turn, if the owner may see it, and makes it report its events and their details.
func (v *turnView) begin(t *activeTurn, opts *runtime.TurnOptions) {
	if v.feed == nil {
		return
	}
	c := v.conversation
	v.turn = v.feed.Begin(activity.Start{Place: t.Place(), Requests: t.Requests, Session: c.Session, NewSession: c.ReadDate <= c.ResetDate})
	if v.turn == nil {
		return
	}
	emit := opts.Emit
	opts.BackgroundDetail = true
	opts.Emit = func(e runtime.Event) {
		v.turn.Observe(e)
		emit(e)
	}
}

func (v *turnView) steer(r message.Request) {
	if v.turn != nil {
		v.turn.Steer(r)
	}
}

// end shows how a turn ended. It does not wait for the details of the last tools, which come first.
func (v *turnView) end(ctx context.Context, result outcome, res runtime.Result, failure error) {
	if v.turn == nil {
		return
	}
	var problem string
	if failure != nil {
		problem = runtime.Explain(failure)
	}
	if res.LastDetails == nil || ctx.Err() != nil {
		v.turn.End(result.shown(), problem)
		return
	}
	go func() {
		defer panics.Contain(ctx)
		defer v.turn.End(result.shown(), problem)
		reading, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastDetailsTimeout)
		defer cancel()
		for _, e := range res.LastDetails(reading) {
			v.turn.Observe(e)
		}
	}()
}

// shown returns the outcome in the words of the activity view.
func (o outcome) shown() activity.Outcome {
	switch o {
	case answered:
		return activity.Completed
	case failed, rejected:
		return activity.Failed
	case stopped, paused:
		return activity.Cancelled
	case shutDown, leftOpen:
		return activity.Terminated
	default:
		return activity.Skipped
	}
}

package buzz

import (
	"context"
	"slices"
	"sync"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz/channel"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/buzz/status"
	"buzz-hermes-acp/runtime/panics"
)

// progress shows that turns are running, with typing and status messages.
type progress struct {
	mode   status.Mode
	poster *status.Poster
	parts  parts
	style  *status.ReasoningStyle
}

// show shows a turn until stop is called.
func (p progress) show(ctx context.Context, t *activeTurn, opts *runtime.TurnOptions) (stop func()) {
	place, showStatus := t.Place(), p.follow(t, opts)
	worthShowing := whenWorthShowing(t.Requests, opts)
	return panics.Start(ctx, func(ctx context.Context) {
		select {
		case <-worthShowing:
			var showing sync.WaitGroup
			showing.Go(panics.Contained(ctx, func() { showStatus(ctx) }))
			p.poster.ShowTyping(ctx, place)
			showing.Wait()
		case <-ctx.Done():
		}
	})
}

// whenWorthShowing returns a channel that is closed once people should see a turn. That is at once,
// except for a check-in, which stays unseen for as long as the model only looks at its processes.
func whenWorthShowing(requests []message.Request, opts *runtime.TurnOptions) <-chan struct{} {
	worthShowing := make(chan struct{})
	reveal := sync.OnceFunc(func() { close(worthShowing) })
	if slices.ContainsFunc(requests, func(r message.Request) bool { return !r.CheckIn || r.Held != nil }) {
		reveal()
	}
	emit := opts.Emit
	opts.Emit = func(e runtime.Event) {
		if call, ok := e.(runtime.ToolCall); ok && call.Kind != runtime.ToolProcess {
			reveal()
		}
		emit(e)
	}
	return worthShowing
}

// follow makes a turn report to a status message, and returns the function that keeps that up to date
// until its context ends.
func (p progress) follow(t *activeTurn, opts *runtime.TurnOptions) (show func(context.Context)) {
	if p.mode != status.Full && p.mode != status.Brief {
		return func(context.Context) {}
	}
	activity := status.NewActivity(p.mode, status.Censor{Mask: p.parts.mask, Preview: func(text string) string {
		return preview(channel.MaskTokenStarts(p.parts.rt.MaskStarts(text)))
	}}, p.style)
	emit, approve, ask := opts.Emit, opts.Approve, opts.Ask
	opts.WantPlans = activity.WantsPlans()
	opts.Emit = func(e runtime.Event) {
		activity.Observe(e)
		emit(e)
	}
	opts.Approve = func(ctx context.Context, a runtime.Approval) bool {
		defer activity.AwaitApproval()()
		return approve(ctx, a)
	}
	opts.Ask = func(ctx context.Context, q runtime.Question) {
		defer activity.AwaitAnswer()()
		ask(ctx, q)
	}
	turn := status.Progress{Conversation: t.Conversation, Requests: slices.Clone(t.Requests), Started: t.row.StartedAt.Time(), Activity: activity}
	return func(ctx context.Context) {
		defer activity.End()
		defer panics.Recover(func(err error) { p.parts.log.Error("the turn goes on without its status message", "err", err) })
		p.poster.ShowProgress(ctx, turn)
	}
}

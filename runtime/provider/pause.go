package provider

import (
	"context"
	"errors"

	"buzz-hermes-acp/runtime"
)

// pausedNote ends the last entry of a turn that was paused.
const pausedNote = "[This turn was paused here.]"

var (
	// errPaused cuts off a call of the model, which unlike a tool's has no effect to lose.
	errPaused = errors.New("the turn was paused")
	// errCorrected is the result of a tool call that gave way to a correction.
	errCorrected = errors.New("the call was not run, because a newer message or a change of model came first")
)

// untilPaused returns a context that also ends when the turn is asked to pause.
func (r *run) untilPaused(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	go func() {
		select {
		case <-r.req.Pause:
			cancel(errPaused)
		case <-ctx.Done():
		}
	}()
	return ctx, func() { cancel(nil) }
}

// pause ends the run. Partial is what the model had written of its last message.
func (r *run) pause(partial string) runtime.Result {
	if partial != "" {
		partial += "\n\n"
	}
	return r.finish(entry{Role: roleModel, Text: partial + pausedNote}, runtime.Paused)
}

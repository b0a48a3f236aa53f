package hermes

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/llmapi"
)

// result turns the run's final status into the turn's result.
func (e *execution) result(ctx context.Context, end runStatus) (res runtime.Result, err error) {
	e.mayBeRunning = false
	res = runtime.Result{Unsent: end.PendingSteer, Usage: runtime.Usage{Input: end.Usage.Input, Output: end.Usage.Output}}
	switch end.State {
	case stateCancelled:
		res.Stop = runtime.Cancelled
		return res, nil
	case stateFailed:
		res.Stop, err = end.limitOrError()
		if err != nil {
			return res, err
		}
	case stateInterrupted, stateOrphaned, stateNotFound:
		err := e.client.unblock(ctx, e.run, end)
		// Reporting the run as lingering makes the runtime call Stop later, which unblocks the session.
		// A run that Hermes interrupted while shutting down becomes an orphan only once Hermes is back.
		e.mayBeRunning = err != nil || end.State == stateInterrupted
		return res, runtime.Failf(errors.Join(runtime.ErrInterrupted, err), "Hermes restarted, so the work was interrupted. I have not repeated it.")
	default:
		if end.Output.null {
			return res, &llmapi.ModelError{Message: "the model gave no usable answer."}
		}
	}
	res.Answer = end.Output.text
	e.text.finish(res.Answer)
	return res, nil
}

// limitOrError says why a run has the state "failed". Newer servers also give that state to a run
// that reached a limit, and its output is then a usable, partial answer.
func (s runStatus) limitOrError() (runtime.StopReason, error) {
	switch {
	case strings.HasPrefix(s.ExitReason, "max_iterations"), s.ExitReason == "budget_exhausted":
		return runtime.RoundLimit, nil
	case s.Error == "" && s.Output.text != "" && s.Partial:
		return runtime.TokenLimit, nil
	}
	// The status of a durable run has no error field, and gives the reason as its output.
	return runtime.Completed, &llmapi.ModelError{Message: cmp.Or(s.Error, s.Output.text, s.ExitReason)}
}

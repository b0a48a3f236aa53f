package hermes

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/tidwall/gjson"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/provider"
)

// conclude turns the end of a run into the turn's result.
func (t *turn) conclude(ctx context.Context, end status) (res runtime.Result, err error) {
	field := end.fields.Get
	t.exposed = false
	res = runtime.Result{Unsent: field("pending_steer").Str, Usage: runtime.Usage{
		Input: int(field("usage.input_tokens").Int()), Output: int(field("usage.output_tokens").Int())}}
	output := field("output")
	switch end.state {
	case cancelled:
		res.Stop = runtime.Cancelled
		return res, nil
	case failed:
		if res.Stop, err = end.limit(); err != nil {
			return res, err
		}
	case interrupted, orphaned, forgotten:
		err := t.unblock(ctx, t.run, end)
		// A later Stop tries again. It also finds a run that Hermes gave up as it went down, and
		// that blocks its session once Hermes is back.
		t.exposed = err != nil || end.state == interrupted
		return res, runtime.Failf(errors.Join(runtime.ErrInterrupted, err), "Hermes restarted, so the work was interrupted. I have not repeated it.")
	default:
		// This is how an old server ends a turn that it gave up. A silent model leaves a string.
		if output.Exists() && output.Type == gjson.Null {
			return res, &provider.ModelError{Message: "the model gave no usable answer."}
		}
	}
	res.Answer = output.Str
	t.speech.finish(res.Answer)
	return res, nil
}

// limit tells a run that ran into a limit, and whose output is an answer as far as it goes, from
// one that really failed. Newer servers give both the same state.
func (s status) limit() (runtime.StopReason, error) {
	field := s.fields.Get
	problem, output, reason := field("error").Str, field("output").Str, field("turn_exit_reason").Str
	switch {
	case strings.HasPrefix(reason, "max_iterations"), reason == "budget_exhausted":
		return runtime.RoundLimit, nil
	case problem == "" && output != "" && field("partial").Bool():
		return runtime.TokenLimit, nil
	}
	// The status of a durable run has no error, and explains itself in the output.
	return runtime.Completed, &provider.ModelError{Message: cmp.Or(problem, output, reason)}
}

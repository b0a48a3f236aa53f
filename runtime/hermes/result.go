package hermes

import (
	"cmp"
	"context"
	"strings"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/llmapi"

	"buzz-hermes-acp/runtime/textutil"
)

const (
	// endingTimeout is how long a finished run waits for a busy Hermes to show how it ended.
	endingTimeout = 2 * time.Minute
	// roundLimitNote follows the summary at the round limit, which would otherwise read as finished work.
	roundLimitNote = "\n\n[stopped: the work reached Hermes's limit of rounds of tool calls. Ask me to go on.]"
	// warningSign begins Hermes's explanations of a missing answer, in every language.
	warningSign = "⚠️"
	// noReplyNote begins the explanation that Hermes adds to a short or partial answer.
	noReplyNote = "\n\n" + warningSign + " No reply: "
	// brokenStreamNote is that explanation when the provider's stream broke in the middle of the answer.
	brokenStreamNote = "streaming stopped early"
)

// gaveUp matches the sentences that Hermes gives as the output of a turn that has no answer. It calls
// many such runs completed.
var gaveUp = textutil.Pattern(`^(?:` + strings.Join([]string{
	warningSign + ` (?:No reply: |\*\*Thinking Budget Exhausted|The model produced only internal reasoning)`,
	`\(empty\)$`,
	`Model generated invalid tool call: `,
	`Response truncated due to output length limit$`,
	`Stream repeatedly dropped mid tool-call`,
	`Incomplete REASONING_SCRATCHPAD after`,
	`Codex response remained incomplete after`,
	`Operation interrupted(?:\.$|: | during retry)`,
	`I stopped retrying .+ because it hit the tool-call guardrail`,
	`I apologize, but I encountered (?:an error while processing the model response|repeated errors): `,
	`I reached the (?:iteration limit and couldn't generate|maximum iterations \(\d+\) but couldn't summarize)`,
	`I ran out of steps for this turn`,
	`Hermes hit (?:an internal error while handling|repeated errors and stopped)`,
}, "|") + `)`)

// result turns the run's final status into the turn's result.
func (e *execution) result(ctx context.Context, end runStatus) (res runtime.Result, err error) {
	streamed := end.Event != ""
	// Only a turn that outlives its stream can find a run cancelled by a shutdown that is already over.
	mayHaveRestarted := !streamed && (e.req.Resume != "" || e.req.Resubmit || e.req.CanWait)
	mayBeShutdown := end.State == stateCancelled || end.State == stateInterrupted && e.req.CanWait
	switch {
	case end.State == stateInterrupted && streamed, mayBeShutdown && e.client.isShuttingDown(ctx):
		err = e.leaveForRestart(end)
	case end.State == stateCancelled && e.req.IsPausing():
		e.mayBeRunning, res.Stop = false, runtime.Paused
	case end.State == stateCancelled && !mayHaveRestarted:
		e.mayBeRunning, res.Stop = false, runtime.Cancelled
	case end.State == stateCancelled:
		res, err = e.recoverRun(ctx, end, "Hermes stopped the run")
	case end.State == stateInterrupted, end.State == stateOrphaned, end.State == stateNotFound:
		res, err = e.recoverRun(ctx, end, "Hermes restarted")
		if !e.mayBeRunning {
			// Reporting the run as lingering makes the runtime call Stop later, which tries again.
			e.mayBeRunning = e.client.unblock(ctx, e.run, end) != nil
		}
	default:
		res, err = e.answer(ctx, end)
	}
	res.Unsent, res.Usage = end.PendingSteer, runtime.Usage{Input: end.Usage.Input, Output: end.Usage.Output}
	return res, err
}

// answer finds what the model meant for the person, in a run that has completed or failed. Hermes's
// own verdict is not enough: see [gaveUp]. Newer servers also call a run failed that reached a limit.
func (e *execution) answer(ctx context.Context, end runStatus) (runtime.Result, error) {
	e.mayBeRunning = false
	output, streamed := withoutDirectives(end.Output.text), end.Event != ""
	if streamed && !e.text.gapped {
		output = unmask(output, withoutDirectives(e.text.message.String()))
	}
	if end.Error != "" || end.Output.null {
		return runtime.Result{}, &llmapi.ModelError{Message: cmp.Or(end.Error, "the model gave no usable answer.")}
	}
	if streamed && e.isPlainAnswer(end, output) {
		return runtime.Result{Answer: e.text.finishAnswer(e.text.aside, output)}, nil
	}

	turn, found := e.readEnding(ctx)
	if !found && streamed {
		turn.earlier = e.text.aside
	}
	if streamed && e.text.steered { // the streamed message may be two answers, and so longer than the output
		output = fillMasks(output, e.text.message.String())
	}
	stop := cmp.Or(turn.stop, end.limit())
	if rest, note, ok := strings.Cut(output, noReplyNote); ok && !strings.Contains(turn.final, noReplyNote) {
		output = rest
		if strings.HasPrefix(note, brokenStreamNote) {
			stop = runtime.TokenLimit
		}
	}
	if end.Partial && e.text.isLastMessage(output) {
		stop = cmp.Or(stop, runtime.TokenLimit)
	}
	byModel := turn.wrote(output)
	switch {
	case end.State == stateCompleted && streamed && !byModel && e.client.isShuttingDown(ctx):
		return runtime.Result{}, e.leaveForRestart(end)
	case !byModel && (gaveUp().MatchString(output) || found && turn.final == "" && strings.HasPrefix(output, warningSign)):
		// What follows the first paragraph is advice for Hermes's own terminal, or the model's reasoning.
		reason, _, _ := strings.Cut(strings.TrimPrefix(output, warningSign), "\n\n")
		return runtime.Result{}, runtime.Failf(nil, "Hermes ended the turn without an answer: %s", e.backend.endpoint.Quote(reason))
	case end.State == stateFailed && (stop == runtime.Completed || output == "" || !byModel && !streamed):
		// The status of a durable run has no error field, and gives the reason as its output.
		return runtime.Result{}, &llmapi.ModelError{Message: cmp.Or(output, end.ExitReason)}
	}
	turn.final, turn.stop = output, stop
	return e.resultOf(turn), nil
}

// resultOf makes the result of a turn that has ended, and emits what the stream has not brought.
func (e *execution) resultOf(turn storedTurn) runtime.Result {
	e.mayBeRunning = false
	res := runtime.Result{Stop: turn.stop, Answer: e.text.finishAnswer(turn.earlier, turn.final)}
	if turn.stop == runtime.RoundLimit {
		e.obs.Emit(runtime.Text(roundLimitNote))
		res.Answer += roundLimitNote
	}
	return res
}

// isPlainAnswer reports whether the stream has shown that the model wrote the output and ended it
// by itself, so that the transcript need not be read. Hermes counts no tokens for a message that is cut off.
func (e *execution) isPlainAnswer(end runStatus, output string) bool {
	endedByModel := e.text.accepted || end.Completed || e.tools.total() == 0 && end.Usage.Output > 0
	return end.State == stateCompleted && endedByModel && !e.text.steered && e.text.isLastMessage(output) && !gaveUp().MatchString(output)
}

// readEnding reads the rows of a run that has ended. It reports false if they cannot be had.
func (e *execution) readEnding(ctx context.Context) (storedTurn, bool) {
	if !e.caps.sessions && e.req.Resume == "" {
		return storedTurn{}, false
	}
	ctx, cancel := context.WithTimeout(ctx, endingTimeout)
	defer cancel()
	defer e.keepAlive(ctx)()
	rows, err := retryWithKeepalive(ctx, e, idempotentTimeout, func() ([]row, error) { return e.readLatest(ctx) })
	start := lastIndex(rows, func(r row) bool { return r.holds(e.req.Input) })
	if start < 0 {
		e.client.log.Debug("the transcript does not show how the turn ended", "session", e.session, "err", err)
		return storedTurn{}, false
	}
	return readStoredTurn(rows[start+1:]), true
}

// limit returns the limit that a newer server names as the reason for a run's end, if any.
func (s runStatus) limit() runtime.StopReason {
	if strings.HasPrefix(s.ExitReason, "max_iterations") || s.ExitReason == "budget_exhausted" {
		return runtime.RoundLimit
	}
	return runtime.Completed
}

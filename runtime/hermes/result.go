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

// resultReader finds a turn's result: in its run's last status (this file), or else in the transcript (recovery.go).
// It is for one goroutine, and for one submission.
type resultReader struct {
	backend       *Backend
	client        *client
	retrier       retrier
	req           runtime.Request
	obs           runtime.Observer
	session       runtime.SessionID
	run           runtime.RunID // "" if its id never reached us
	hasTranscript bool
	text          *textStream
	tools         *toolLog

	// mayBeRunning stays true unless the reader has found that Hermes no longer works for the turn.
	mayBeRunning bool
}

func newResultReader(e *execution) *resultReader {
	return &resultReader{
		backend: e.backend, client: e.client, retrier: e.retrier(), req: e.req, obs: e.obs, session: e.session, run: e.run,
		hasTranscript: e.caps.sessions, text: e.text, tools: e.tools, mayBeRunning: e.mayBeRunning,
	}
}

// result turns the run's final status into the turn's result.
func (rr *resultReader) result(ctx context.Context, end runStatus) (res runtime.Result, err error) {
	streamed := end.Event != ""
	// Only a turn that outlives its stream can find a run cancelled by a shutdown that is already over.
	mayHaveRestarted := !streamed && (rr.req.Resume != "" || rr.req.Resubmit || rr.req.CanWait)
	mayBeShutdown := end.State == stateCancelled || end.State == stateInterrupted && rr.req.CanWait
	switch {
	case end.State == stateInterrupted && streamed, mayBeShutdown && rr.client.isShuttingDown(ctx):
		err = rr.leaveForRestart(end)
	case end.State == stateCancelled && rr.req.IsPausing():
		rr.mayBeRunning, res.Stop = false, runtime.Paused
	case end.State == stateCancelled && !mayHaveRestarted:
		rr.mayBeRunning, res.Stop = false, runtime.Cancelled
	case end.State == stateCancelled:
		res, err = rr.recoverRun(ctx, end, "Hermes stopped the run")
	case end.State == stateInterrupted, end.State == stateOrphaned, end.State == stateNotFound:
		res, err = rr.recoverRun(ctx, end, "Hermes restarted")
		if !rr.mayBeRunning {
			// Reporting the run as lingering makes the runtime call Stop later, which tries again.
			rr.mayBeRunning = rr.client.unblock(ctx, rr.run, end) != nil
		}
	default:
		res, err = rr.answer(ctx, end)
	}
	res.Unsent, res.Usage = end.PendingSteer, runtime.Usage{Input: end.Usage.Input, Output: end.Usage.Output}
	return res, err
}

// answer finds what the model meant for the person, in a run that has completed or failed. Hermes's
// own verdict is not enough: see [gaveUp]. Newer servers also call a run failed that reached a limit.
func (rr *resultReader) answer(ctx context.Context, end runStatus) (runtime.Result, error) {
	rr.mayBeRunning = false
	output, streamed := withoutDirectives(end.Output.text), end.Event != ""
	if streamed && !rr.text.gapped {
		output = unmask(output, withoutDirectives(rr.text.message.String()))
	}
	if end.Error != "" || end.Output.null {
		return runtime.Result{}, &llmapi.ModelError{Message: cmp.Or(end.Error, "the model gave no usable answer.")}
	}
	if streamed && rr.isPlainAnswer(end, output) {
		return runtime.Result{Answer: rr.text.finishAnswer(rr.text.aside, output)}, nil
	}

	turn, found := rr.readEnding(ctx)
	if !found && streamed {
		turn.earlier = rr.text.aside
	}
	if streamed && rr.text.steered { // the streamed message may be two answers, and so longer than the output
		output = fillMasks(output, rr.text.message.String())
	}
	stop := cmp.Or(turn.stop, end.limit())
	if rest, note, ok := strings.Cut(output, noReplyNote); ok && !strings.Contains(turn.final, noReplyNote) {
		output = rest
		if strings.HasPrefix(note, brokenStreamNote) {
			stop = runtime.TokenLimit
		}
	}
	if end.Partial && rr.text.isLastMessage(output) {
		stop = cmp.Or(stop, runtime.TokenLimit)
	}
	byModel := turn.wrote(output)
	switch {
	case end.State == stateCompleted && streamed && !byModel && rr.client.isShuttingDown(ctx):
		return runtime.Result{}, rr.leaveForRestart(end)
	case !byModel && (gaveUp().MatchString(output) || found && turn.final == "" && strings.HasPrefix(output, warningSign)):
		// What follows the first paragraph is advice for Hermes's own terminal, or the model's reasoning.
		reason, _, _ := strings.Cut(strings.TrimPrefix(output, warningSign), "\n\n")
		return runtime.Result{}, runtime.Failf(nil, "Hermes ended the turn without an answer: %s", rr.backend.endpoint.Quote(reason))
	case end.State == stateFailed && (stop == runtime.Completed || output == "" || !byModel && !streamed):
		// The status of a durable run has no error field, and gives the reason as its output.
		return runtime.Result{}, &llmapi.ModelError{Message: cmp.Or(output, end.ExitReason)}
	}
	turn.final, turn.stop = output, stop
	return rr.resultOf(turn), nil
}

// resultOf makes the result of a turn that has ended, and emits what the stream has not brought.
func (rr *resultReader) resultOf(turn storedTurn) runtime.Result {
	rr.mayBeRunning = false
	res := runtime.Result{Stop: turn.stop, Answer: rr.text.finishAnswer(turn.earlier, turn.final)}
	if turn.stop == runtime.RoundLimit {
		rr.obs.Emit(runtime.Text(roundLimitNote))
		res.Answer += roundLimitNote
	}
	return res
}

// isPlainAnswer reports whether the stream has shown that the model wrote the output and ended it
// by itself, so that the transcript need not be read. Hermes counts no tokens for a message that is cut off.
func (rr *resultReader) isPlainAnswer(end runStatus, output string) bool {
	endedByModel := rr.text.accepted || end.Completed || rr.tools.total() == 0 && end.Usage.Output > 0
	return end.State == stateCompleted && endedByModel && !rr.text.steered && rr.text.isLastMessage(output) && !gaveUp().MatchString(output)
}

// readEnding reads the rows of a run that has ended. It reports false if they cannot be had.
func (rr *resultReader) readEnding(ctx context.Context) (storedTurn, bool) {
	if !rr.hasTranscript && rr.req.Resume == "" {
		return storedTurn{}, false
	}
	ctx, cancel := context.WithTimeout(ctx, endingTimeout)
	defer cancel()
	defer rr.retrier.keepAlive(ctx)()
	rows, err := retryWithKeepalive(ctx, rr.retrier, idempotentTimeout, func() ([]row, error) { return rr.readLatest(ctx) })
	start := lastIndex(rows, func(r row) bool { return r.holds(rr.req.Input) })
	if start < 0 {
		rr.client.log.Debug("the transcript does not show how the turn ended", "session", rr.session, "err", err)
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

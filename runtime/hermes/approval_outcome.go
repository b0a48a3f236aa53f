package hermes

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/wait"
)

// The words with which a tool's result tells what became of its request for approval.
const (
	wordsBlocked  = "BLOCKED"
	wordsDenied   = "denied by user"
	wordsTimedOut = "timed out without user response"
	wordsApproved = "approved by the user"
)

// maxQuotedCommand is how much of a command a sentence of ours quotes.
const maxQuotedCommand = 300

// recordedOutcome is what the transcript says about a request, and about the calls that came after it.
type recordedOutcome struct {
	release  runtime.Release
	running  bool // its call has no result yet
	timedOut bool
	later    []timedCall
}

// timedCall is a call, with a time on Hermes's clock that is after all earlier rows and before its result.
type timedCall struct {
	*recordedCall
	after float64
}

// withdrawnOutcome is the outcome of a request to which we have given no answer.
func (p *pendingApproval) withdrawnOutcome(cause error) runtime.Outcome {
	var outcome runtime.Outcome
	if errors.Is(cause, errMovedOn) && p.cause() != nil {
		cause = p.cause() // which may say more
	}
	if why, ok := errors.AsType[*runtime.Failure](cause); ok {
		outcome.Detail = why.Message
	}
	switch {
	case errors.Is(cause, runtime.ErrDetached):
		outcome.Release = runtime.StillWaiting
	case errors.Is(cause, errApproved):
		outcome.Release = runtime.Released
	case causedBy(cause, errMovedOn, errRunEnded):
		found := p.outcomeReader().await(p.approvals.cleanupCtx)
		outcome.Release = found.release
		if found.timedOut {
			outcome.Detail = runtime.Explain(errExpired)
		} else if found.release == runtime.Released {
			outcome.Detail = runtime.Explain(errApproved)
		}
	}
	return outcome
}

// outcomeReader finds in the transcript what became of one request for approval.
type outcomeReader struct {
	client  *client
	session runtime.SessionID
	at      float64 // when the request was made, by Hermes's clock; 0 if that is not known
	command string  // as it was shown
}

func (p *pendingApproval) outcomeReader() outcomeReader {
	return outcomeReader{client: p.approvals.client, session: p.approvals.session, at: p.request.At, command: p.command}
}

// await is [outcomeReader.read] for a request that has ended. A result is recorded just after its event.
func (o outcomeReader) await(ctx context.Context) recordedOutcome {
	ctx, cancel := context.WithTimeout(ctx, lastReadTimeout)
	defer cancel()
	found := o.read(ctx)
	for pause := minReadPause; found.running && pause < time.Second/2 && wait.For(ctx, pause); pause *= 2 {
		found = o.read(ctx)
	}
	return found
}

// mayBe reports whether the request may come from a call with a command, as [recordedCall.command] gives it.
func (o outcomeReader) mayBe(command string) bool {
	// A script can ask about the commands that it runs, and a mask can hide anything.
	return command == "" || command == o.command || isScript(command) || anyMask().MatchString(o.command)
}

// read finds the request's call in the transcript: by its time, or else as the last with its command.
func (o outcomeReader) read(ctx context.Context) recordedOutcome {
	enough := func(r row) bool { return r.Role == roleUser || r.Role == roleAssistant && r.At <= o.at }
	latest, _ := o.client.transcript(ctx, o.session, enough) // without it the outcome is unknown
	calls := timeCalls(latest.rows[max(0, lastIndex(latest.rows, enough)):])
	own := -1
	for i, c := range calls {
		if c.after <= o.at && o.mayBe(c.command()) || o.at == 0 && hidesOnlyValues(o.command, c.command()) {
			own = i
		}
	}
	if own < 0 {
		return recordedOutcome{release: runtime.MaybeReleased}
	}
	c := calls[own]
	found := recordedOutcome{later: calls[own+1:], timedOut: c.blockedWith(wordsTimedOut)}
	switch {
	case !c.answered:
		found.release, found.running = runtime.MaybeReleased, true
	case isScript(c.command()) && !hidesOnlyValues(o.command, c.command()): // it asked about a command of its own
		found.release = runtime.MaybeReleased
	case c.ran():
		found.release = runtime.Released
	}
	return found
}

// timeCalls returns the calls in rows. One that has not had its turn yet is given a time that never comes.
func timeCalls(rows []row) []timedCall {
	const never = 1e18
	var index callIndex
	after := map[*recordedCall]float64{}
	for _, r := range rows {
		index.add(r)
		round := index.latestRound()
		if i := slices.IndexFunc(round, func(c *recordedCall) bool { return !c.answered }); i >= 0 && after[round[i]] == 0 {
			after[round[i]] = r.At
		}
	}
	calls := make([]timedCall, len(index.calls))
	for i, c := range index.calls {
		calls[i] = timedCall{c, after[c]}
		if after[c] == 0 {
			calls[i].after = never
		}
	}
	return calls
}

// releasedLater returns, as Markdown, a later command that ran on a yes, or "". Known is false if the
// transcript cannot tell.
func (f recordedOutcome) releasedLater() (command string, known bool) {
	for _, c := range f.later {
		// A script always needs approval, and its result does not say that it had it.
		if strings.Contains(decodeToolResult(c.result).Approval, wordsApproved) || isScript(c.command()) && c.ran() {
			return c.quoted(), true
		}
	}
	return "", f.release != runtime.MaybeReleased
}

// blockedWith reports whether Hermes refused the call, with words among those of its reason.
func (c *recordedCall) blockedWith(words string) bool {
	reason := decodeToolResult(c.result).Error
	return strings.HasPrefix(reason, wordsBlocked) && strings.Contains(reason, words)
}

func (c *recordedCall) deniedByUser() bool { return c.blockedWith(wordsDenied) }

// ran reports whether the call has the result of a command. A call that a stop skipped has plain text.
func (c *recordedCall) ran() bool {
	return strings.HasPrefix(c.result, "{") && !c.blockedWith("") && decodeToolResult(c.result).Status != "blocked"
}

// shown returns the call's command, without the secrets that it may hold.
func (c *recordedCall) shown() string {
	if c.command() == "" {
		return c.name
	}
	return keyBlock().ReplaceAllString(maskValues(c.command()), hiddenKey)
}

// quoted is [recordedCall.shown] for use within a sentence.
func (c *recordedCall) quoted() string { return quoteCommand(c.shown()) }

package terminal

import (
	"context"
	"errors"
	"strings"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/terminal/console"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/terminal/styled"
	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/markdown"
)

// approve is a [runtime.Front]'s Approve.
func (a *asker) approve(ctx context.Context, request runtime.Approval) bool {
	defer a.takeKeyboard()()
	yes := a.decide(ctx, request)
	if !yes {
		a.denied = append(a.denied, request.Command)
	}
	return yes
}

func (a *asker) decide(ctx context.Context, request runtime.Approval) bool {
	if a.Keyboard == nil && request.Refusal == "" {
		request.Refusal = "there is no terminal to ask on"
	}
	if request.Refusal != "" {
		request.Settle(runtime.Answer{Refusal: request.Refusal})
		a.showRequest(request)
		a.Err.Note(styled.Plain, "It was denied, because %s.", request.Refusal)
		return false
	}
	question := "Run it, this once? [y/N] "
	if request.Diff != nil {
		question = "Make this change? [y/N] "
	} else if request.Reads {
		question = "Allow it, for this turn? [y/N] "
	}
	answer, err := a.Keyboard.Ask(ctx, func() {
		a.showRequest(request)
		a.showTerms(request)
	}, question)
	if errors.Is(err, console.ErrInterrupt) || isStop(answer) {
		a.stop()
		return false
	} else if ctx.Err() != nil {
		a.showLapse(request.Settle(runtime.Answer{}))
		return false
	} else if err != nil {
		return false
	}
	answer = strings.ToLower(strings.TrimSpace(answer))
	wholeKind := request.Kind != "" && (answer == "a" || answer == "all")
	yes := answer == "y" || answer == "yes" || wholeKind
	request.Settle(runtime.Answer{Yes: yes, WholeKind: wholeKind, How: runtime.ByTerminal})
	return yes
}

func (a *asker) showRequest(request runtime.Approval) {
	a.Err.Note(styled.Bold|styled.Yellow, "This needs approval (%s):", markdown.Visible(request.Reason))
	a.Err.Print(indent(styled.Lines(markdown.Visible(request.Command), styled.Bold), styled.Line.Break, a.Err.Width())...)
	if request.Diff != nil {
		a.Err.Print(indent(diffLines(*request.Diff), breakDiffLine, a.Err.Width())...)
	}
}

func (a *asker) showTerms(request runtime.Approval) {
	if !request.Deadline.IsZero() {
		a.Err.Note(styled.Plain, "%s", runtime.DescribeDeadline(request.Deadline))
	}
	if request.Kind != "" {
		a.Err.Note(styled.Plain, "Type a to allow all commands of this kind (%s) for the rest of this turn, whatever their paths and arguments.",
			markdown.Visible(request.Kind))
	}
}

func (a *asker) showLapse(outcome runtime.Outcome) {
	if outcome.Release == runtime.Withheld {
		a.Err.Note(styled.Plain, "The request has lapsed, and the command was not run.")
	} else {
		a.Err.Note(styled.Plain, "The request has lapsed, but the command may have run. %s", outcome.Detail)
	}
}

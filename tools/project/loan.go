package project

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"

	"github.com/tidwall/gjson"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/tools/project/link"
)

const (
	// waitArgument, given to [runTool], collects the result of a call that had to yield.
	waitArgument = "wait"
	waitTitle    = "Still waiting"
	notFinished  = "Not finished yet"
	stillWaiting = notFinished + ": %s. It is waiting for the user's answer, or still running. " +
		`To go on waiting for its result, call project_run now with only your token and "wait": true. It is stopped if you end your turn.`
	notRun = "This call was not run, because an earlier one was not finished. "
)

var errTurnOver = errors.New("the turn that had the project has ended")

// loan is a project during one turn. It runs one [operation] at a time, which may outlast the call that began it.
type loan struct {
	project *Project
	turn    runtime.Borrower
	calls   *callLog
	ctx     context.Context // ends with the turn
	cancel  context.CancelFunc
	warn    func()

	// slot is held by the call that is being answered, and guards the rest.
	slot        chan struct{}
	uncollected *operation
	readable    map[string]bool // the private files that the user has let this turn read, for use by the one operation
}

func newLoan(ctx context.Context, p *Project, turn runtime.Borrower) *loan {
	l := &loan{project: p, turn: turn, calls: newCallLog(), slot: make(chan struct{}, 1), readable: map[string]bool{}}
	l.ctx, l.cancel = context.WithCancel(ctx)
	l.warn = sync.OnceFunc(func() {
		turn.Emit(runtime.Warning("A call to the project's tools was refused, because Hermes did not report it as part of this turn."))
	})
	return l
}

// end stops the work, and waits for that. The slot is never given back.
func (l *loan) end() {
	l.cancel()
	l.slot <- struct{}{}
	if op := l.uncollected; op != nil {
		<-op.done
	}
}

// call is a [link.Handler].
func (l *loan) call(ctx context.Context, tool string, args json.RawMessage) (string, error) {
	def, known := definitionOf(tool)
	if !known {
		return "", fmt.Errorf("there is no tool called %.80q", tool)
	}
	id, err := l.calls.claim(l.ctx, tool, args)
	if errors.Is(err, errForeignCall) {
		l.warn()
		return "", err
	} else if err != nil {
		return "", errTurnOver
	}
	select {
	case l.slot <- struct{}{}:
		defer func() { <-l.slot }()
	case <-l.ctx.Done():
		return "", errTurnOver
	}
	card := runtime.ToolCall{ID: id, Name: tool, Kind: def.kind, Title: title(def, mainArgument(args)), Status: runtime.Running, Args: args, Lent: true}
	if l.uncollected != nil {
		return l.resume(ctx, card)
	}
	l.uncollected = startOperation(l, def, card)
	return l.collect(ctx)
}

// resume takes any call as one that waits for the uncollected operation. Running it would change the order
// in which the model asked for things.
func (l *loan) resume(ctx context.Context, card runtime.ToolCall) (string, error) {
	earlier, asked := l.uncollected.title, card.Name == runTool && gjson.GetBytes(card.Args, waitArgument).Bool()
	card.Status, card.Output = runtime.Failed, notRun
	if asked {
		card.Kind, card.Title, card.Status, card.Output = runtime.ToolOther, waitTitle, runtime.Done, ""
	}
	l.turn.Emit(card)
	text, err := l.collect(ctx)
	switch {
	case asked:
		return text, err
	case err != nil:
		return "", fmt.Errorf("%sThat one (%s) has failed: %w", notRun, earlier, err)
	}
	return "", fmt.Errorf("%sThe result of that one (%s):\n%s", notRun, earlier, text)
}

// collect waits for the uncollected operation, for as long as the caller can.
func (l *loan) collect(ctx context.Context) (string, error) {
	op := l.uncollected
	select {
	case <-op.done:
	case <-ctx.Done():
		if errors.Is(context.Cause(ctx), link.ErrYield) {
			return fmt.Sprintf(stillWaiting, op.title), nil
		}
		op.cancel(context.Cause(ctx))
		<-op.done
	}
	l.uncollected = nil
	return op.result, op.err
}

package project

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"time"
	"unicode"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/panics"
	"buzz-hermes-acp/runtime/textutil"
	"buzz-hermes-acp/tools/project/link"
	"buzz-hermes-acp/tools/project/workspace"
)

const (
	// approvalTimeout is how long a question waits. Hermes's model is called again and again meanwhile.
	approvalTimeout = 10 * time.Minute
	maxTitle        = 200
)

var errDeclined = errors.New("the user did not allow it, so nothing was done. Do not try to reach the same end another way")

// operation is the work of one call, and its report to the user.
type operation struct {
	project  *Project
	files    workspace.Workspace
	turn     runtime.Borrower
	readable map[string]bool // as in [loan]
	title    string
	cancel   context.CancelCauseFunc

	card runtime.ToolCall // only the operation's own goroutine uses it

	done   chan struct{} // closed when the next two are set
	result string
	err    error
}

// title names a call by what it does and by its main argument.
func title(def definition, subject string) string {
	if subject == "" && def.kind == runtime.ToolSearch {
		subject = "for files"
	}
	verb := strings.TrimPrefix(def.Name(), "project_")
	return strings.TrimSpace(strings.ToUpper(verb[:1]) + verb[1:] + " " + textutil.OneLine(subject, maxTitle))
}

func startOperation(l *loan, def definition, card runtime.ToolCall) *operation {
	ctx, cancel := context.WithCancelCause(l.ctx)
	op := &operation{
		project: l.project, files: l.project.files, turn: l.turn, readable: l.readable,
		title: card.Title, cancel: cancel, card: card, done: make(chan struct{}),
	}
	go panics.Contained(ctx, func() {
		defer close(op.done)
		defer cancel(nil)
		text, err := def.Call(context.WithValue(ctx, operationKey{}, op), card.Args)
		if err != nil && errors.Is(context.Cause(ctx), link.ErrLost) {
			err = fmt.Errorf("it was stopped, because %w", link.ErrLost)
		}
		op.finish(text, err)
	})()
	return op
}

func (op *operation) finish(text string, err error) {
	mask := op.project.route.Secrets.Mask
	op.result, op.card.Status, op.card.Terminal = mask(text), max(op.card.Status, runtime.Done), ""
	if err != nil {
		op.err = errors.New(mask(err.Error()))
		op.card.Status, op.card.Diff = runtime.Failed, nil
		op.card.Output = strings.TrimSpace(op.card.Output + "\n" + forUser(err))
	}
	op.turn.Emit(op.card)
}

// forUser returns an error without the advice that is meant for the model.
func forUser(err error) string {
	switch {
	case errors.Is(err, errDeclined):
		return "Not allowed."
	case errors.Is(err, context.Canceled):
		return "Stopped."
	}
	return err.Error()
}

// ask returns nil only after the user's yes, while the operation is still wanted.
func (op *operation) ask(ctx context.Context, a runtime.Approval) error {
	a.CallID, a.Deadline = op.card.ID, time.Now().Add(approvalTimeout)
	expired := runtime.Failf(runtime.ErrExpired, "Nobody answered in time.")
	asking, done := context.WithDeadlineCause(ctx, a.Deadline, expired)
	defer done()
	refusal := ""
	a.Deliver = func(answer runtime.Answer) runtime.Outcome {
		refusal = answer.Refusal
		if !answer.Yes || asking.Err() != nil {
			return runtime.Outcome{Release: runtime.Withheld}
		}
		return runtime.Outcome{Release: runtime.Released}
	}
	op.card.Status = runtime.Pending
	op.turn.Emit(op.card)
	approved := op.turn.Approve(asking, a)
	op.card.Status = runtime.Running
	switch {
	case approved:
		op.turn.Emit(op.card)
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case asking.Err() != nil:
		return errors.New("the user did not answer in time, so nothing was done")
	case refusal != "":
		return errors.New("nothing was done, because " + refusal)
	}
	return errDeclined
}

// locate finds the file that the call is about.
func (op *operation) locate(ctx context.Context, name string) (workspace.File, error) {
	if strings.TrimSpace(name) == "" {
		return workspace.File{}, errors.New(`the argument "path" is empty`)
	}
	if strings.ContainsFunc(name, func(r rune) bool { return unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp) }) {
		return workspace.File{}, fmt.Errorf("%.200q has a control character, so the user could take it for another path; use project_run", name)
	}
	f, err := op.files.Locate(ctx, name)
	op.card.Path = f.Path
	return f, err
}

// fileError says which file an error is about.
func fileError(f workspace.File, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s does not exist", f.Name)
	}
	return fmt.Errorf("%s: %w", f.Name, err)
}

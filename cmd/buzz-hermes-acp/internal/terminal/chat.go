package terminal

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"path/filepath"
	"strings"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/terminal/styled"
	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/delivery"
	"buzz-hermes-acp/runtime/exchange"
	"buzz-hermes-acp/runtime/record"
)

var (
	// ErrStopped means that the user ended the turn.
	ErrStopped = errors.New("stopped")
	// errUnsaved follows a note that gives the cause.
	errUnsaved = errors.New("a file was not saved")
)

// Chat holds one session.
type Chat struct {
	Streams
	Session *runtime.Session
	// Front is what the record calls the command.
	Front record.Front
	// FilesDir is where an answer's files are saved. If it is "", those that it only names are not fetched.
	FilesDir string
	// Unattended and Project are as in [runtime.Front].
	Unattended bool
	Project    runtime.Project
}

// NewChat connects a session to streams.
func NewChat(session *runtime.Session, streams Streams) *Chat {
	return &Chat{Streams: streams, Session: session, Front: record.Chat}
}

// Reply is all that came of one prompt.
type Reply struct {
	runtime.Result
	// Text is the final message, without the files that were saved.
	Text   string
	Files  []string // the paths of those files
	Notes  []string // our own notices and warnings
	Denied []string // the commands that were not approved
}

// Answer runs one prompt and saves its files. It writes nothing to Out. The error also says why an answer is not whole.
func (c *Chat) Answer(ctx context.Context, in runtime.Input) (Reply, error) {
	return c.answer(ctx, in, false)
}

// Print writes a reply's text to Out.
func (c *Chat) Print(reply Reply) error {
	if reply.Text == "" {
		return nil
	}
	return c.printAnswer(reply.Text)
}

// answer is Answer, except that with stream set, text goes to Out as it comes.
func (c *Chat) answer(ctx context.Context, in runtime.Input, stream bool) (Reply, error) {
	reply, unsaved, err := c.turn(ctx, in, stream)
	if err != nil {
		return reply, err
	}
	text, files, notes := reply.Delivery()
	for _, note := range notes {
		c.notice(note)
	}
	if len(files) > 0 {
		var names []string
		if names, err = delivery.Save(c.FilesDir, files); err != nil {
			text = delivery.Elide(reply.Answer) // so that text files are not lost
		}
		c.saved(&reply, names...)
	}
	reply.Text, reply.Notes = strings.TrimRight(Safe(text), "\n"), append(reply.Notes, notes...)
	if unsaved {
		err = errors.Join(err, errUnsaved)
	}
	return reply, errors.Join(err, Unfinished(reply.Result))
}

// Unfinished returns why a turn that did not fail has no whole answer, or nil.
func Unfinished(res runtime.Result) error {
	switch res.Stop {
	case runtime.Cancelled:
		return ErrStopped
	case runtime.TokenLimit:
		return errors.New("the answer was cut off at the model's length limit")
	case runtime.RoundLimit:
		return errors.New("the turn reached its limit of tool calls")
	case runtime.BadCommand:
		return runtime.ErrBadCommand
	case runtime.Refused:
		return errors.New("the model declined to answer")
	default:
		return nil
	}
}

func (c *Chat) saved(reply *Reply, names ...string) {
	for _, name := range names {
		reply.Files = append(reply.Files, filepath.Join(c.FilesDir, name))
	}
	if len(names) > 0 {
		c.Err.Note(styled.Green, "Saved in %s: %s", c.FilesDir, strings.Join(names, ", "))
	}
}

// Turn runs one turn, which Ctrl-C stops, and leaves its answer to the caller.
func (c *Chat) Turn(ctx context.Context, prompt string) (runtime.Result, error) {
	reply, _, err := c.turn(ctx, runtime.Input{Text: prompt}, false)
	return reply.Result, err
}

// turn also saves the files that the answer names, and reports whether any could not be written.
func (c *Chat) turn(ctx context.Context, in runtime.Input, stream bool) (reply Reply, unsaved bool, err error) {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt)
	defer stop()
	d := newDisplay(c.Streams, stream)
	a := &asker{display: d, stop: stop}
	front := runtime.Front{
		Name: c.Front, Emit: d.show, Approve: a.approve, Ask: a.ask, Detail: stream || c.Err.IsTerminal(), Unattended: c.Unattended,
		Project: c.Project,
	}
	if stream {
		finish := watchFill(ctx, c.Session, &front)
		defer finish(&reply.Usage)
	}
	var names []string
	if c.FilesDir != "" {
		front.Attach = func(file *exchange.File) error {
			name, err := delivery.SaveFrom(c.FilesDir, file.Name, file.Reader())
			if err == nil {
				names = append(names, name)
			}
			unsaved = unsaved || err != nil
			return err
		}
	}
	reply.Result, err = c.Session.Prompt(ctx, in, front)
	d.close()
	reply.Notes, reply.Denied = d.notes, a.denied
	c.saved(&reply, names...)
	return reply, unsaved, err
}

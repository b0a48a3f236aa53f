package terminal

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/delivery"
	"buzz-hermes-acp/runtime/exchange"
	"buzz-hermes-acp/runtime/record"
)

// ErrStopped means that the user ended the turn.
var ErrStopped = errors.New("stopped")

// Chat holds one session.
type Chat struct {
	Session *runtime.Session
	// Front is what the record calls the command.
	Front record.Front
	// Keyboard is nil when there is no terminal, and commands that need approval are then denied.
	Keyboard *Keyboard
	// Out gets answers and nothing else; Err gets tool activity, reasoning and questions.
	Out, Err io.Writer
	// FilesDir is where an answer's files are saved. If it is "", those that it only names are not fetched.
	FilesDir string
	// Unattended is as in [runtime.Front].
	Unattended bool

	unsaved error // why files that the latest answer names could not be written
}

// NewChat connects a session to the process's standard streams.
func NewChat(session *runtime.Session) *Chat {
	chat := &Chat{Session: session, Front: record.Chat, Out: os.Stdout, Err: os.Stderr}
	if IsTerminal(os.Stdin) && IsTerminal(os.Stderr) {
		chat.Keyboard = NewKeyboard(os.Stdin, os.Stderr)
	}
	return chat
}

// Once answers one prompt. Only the final message is written to Out, when it is complete.
func (c *Chat) Once(ctx context.Context, prompt string) error {
	res, err := c.Turn(ctx, prompt, false)
	if err != nil {
		return err
	}
	text, files, notes := res.Delivery()
	c.showNotes(notes)
	if len(files) > 0 {
		if err = c.save(files); err != nil {
			text = delivery.Elide(res.Answer) // so that text files are not lost
		}
	}
	text = strings.TrimRight(Safe(text), "\n")
	if text != "" {
		_, writeErr := fmt.Fprintln(c.Out, text)
		err = errors.Join(err, writeErr)
	}
	return errors.Join(err, c.unsaved, Unfinished(res))
}

// Loop reads and answers prompts until /exit, /quit, the end of input or the end of ctx.
func (c *Chat) Loop(ctx context.Context) error {
	fmt.Fprintf(c.Err, "Session %s\n/help lists commands, Ctrl-C stops a turn, and /exit leaves.\n", Safe(string(c.Session.ID())))
	results, err := c.Session.Results(ctx, false)
	if err != nil {
		return err
	}
	for _, result := range results {
		fmt.Fprintf(c.Out, "%s\n\n", Safe(result))
	}
	// A second Ctrl-C, pressed as a turn ends, must not end the conversation.
	ignored := make(chan os.Signal, 1)
	signal.Notify(ignored, os.Interrupt)
	defer signal.Stop(ignored)
	for {
		prompt, err := c.Keyboard.readLine(ctx, "you> ")
		prompt = strings.TrimSpace(prompt)
		switch {
		case errors.Is(err, io.EOF), ctx.Err() != nil, strings.EqualFold(prompt, "/exit"), strings.EqualFold(prompt, "/quit"):
			return nil
		case errors.Is(err, ErrStopped), err == nil && prompt == "":
			continue
		case err != nil:
			return err
		}
		res, err := c.Turn(ctx, prompt, true)
		_, files, notes := res.Delivery()
		c.showNotes(notes)
		if len(files) > 0 {
			err = errors.Join(err, c.save(files))
		}
		if err = errors.Join(err, Unfinished(res)); err != nil {
			fmt.Fprintf(c.Err, "[%s]\n", Safe(runtime.Explain(err)))
		}
	}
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
		return errors.New("the command was not carried out")
	case runtime.Refused:
		return errors.New("the model declined to answer")
	default:
		return nil
	}
}

func (c *Chat) showNotes(notes []string) {
	for _, note := range notes {
		fmt.Fprintf(c.Err, "[%s]\n", Safe(note))
	}
}

func (c *Chat) save(files []runtime.File) error {
	names, err := delivery.Save(c.FilesDir, files)
	if len(names) > 0 {
		c.showSaved(names...)
	}
	return err
}

func (c *Chat) showSaved(names ...string) {
	fmt.Fprintf(c.Err, "Saved in %s: %s\n", Safe(c.FilesDir), Safe(strings.Join(names, ", ")))
}

// Turn runs one turn, which Ctrl-C stops. With stream set, text goes to Out as it comes.
func (c *Chat) Turn(ctx context.Context, prompt string, stream bool) (runtime.Result, error) {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt)
	defer stop()
	d := &display{Chat: c, stream: stream, shown: map[string]runtime.Status{}, stop: stop}
	defer d.pause(false)
	front := runtime.Front{Name: c.Front, Emit: d.show, Approve: d.approve, Ask: d.ask, Detail: stream, Unattended: c.Unattended}
	c.unsaved = nil
	if c.FilesDir != "" {
		front.Attach = func(file *exchange.File) error {
			name, err := delivery.SaveFrom(c.FilesDir, file.Name, file.Reader())
			if err == nil {
				d.pause(false)
				c.showSaved(name)
			}
			c.unsaved = errors.Join(c.unsaved, err)
			return err
		}
	}
	return c.Session.Prompt(ctx, runtime.Input{Text: prompt}, front)
}

package terminal

import (
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"strings"
	"sync"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/terminal/console"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/terminal/styled"
	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/slash"
)

// steerTimeout bounds how long a backend that hangs keeps the keyboard from being read.
const steerTimeout = 5 * time.Second

// conversation reads messages and has them answered, one turn at a time. One goroutine uses it.
type conversation struct {
	*Chat
	attached runtime.Input   // goes with the first request
	queue    []string        // messages that wait for the running one
	running  *runningMessage // nil between turns
}

// runningMessage is a message that is being answered.
type runningMessage struct {
	isTurn  bool // and not only a slash command
	stopped bool
	cancel  func()
	done    chan struct{}
}

// typed is the result of one read.
type typed struct {
	text string
	err  error
}

// Converse reads and answers messages until /exit, /quit, the end of input or the end of ctx. The first request
// gets attached added to it. The chat must have a keyboard.
func (c *Chat) Converse(ctx context.Context, attached runtime.Input) error {
	if err := c.greet(ctx); err != nil {
		return err
	}
	// A second Ctrl-C, pressed as a turn ends, must not end the conversation.
	ignored := make(chan os.Signal, 1)
	signal.Notify(ignored, os.Interrupt)
	defer signal.Stop(ignored)
	if c.live() {
		release, err := c.Keyboard.Hold()
		if err != nil {
			return err
		}
		defer release()
	}
	return (&conversation{Chat: c, attached: attached}).run(ctx)
}

func (c *Chat) greet(ctx context.Context) error {
	if title := c.Session.Title(); title != "" {
		c.Err.Note(styled.Dim, "Session %s: %s", c.Session.ID(), title)
	} else {
		c.Err.Note(styled.Dim, "Session %s", c.Session.ID())
	}
	c.Err.Note(styled.Dim, "/help lists commands, Ctrl-C stops a turn, and /exit leaves.")
	results, err := c.Session.Results(ctx, false)
	for _, result := range results {
		err = errors.Join(err, c.printAnswer(result))
	}
	return err
}

func (c *conversation) run(ctx context.Context) error {
	var reader sync.WaitGroup
	ctx, cancel := context.WithCancel(ctx)
	defer func() {
		cancel()
		reader.Wait()
		if c.running != nil {
			<-c.running.done
		}
	}()
	entries, reading := make(chan typed, 1), false
	for {
		if c.running == nil && len(c.queue) > 0 {
			c.start(ctx, c.queue[0])
			c.queue = c.queue[1:]
		}
		var done <-chan struct{}
		if c.running != nil {
			done = c.running.done
		}
		// Without a live area, what is typed would be mixed up with the answer.
		if !reading && (c.running == nil || c.live()) {
			reading = true
			reader.Go(func() {
				text, err := c.Keyboard.Read(ctx, "you> ")
				entries <- typed{strings.TrimSpace(text), err}
			})
		}
		select {
		case <-ctx.Done():
			return nil
		case <-done:
			c.running = nil
			if c.live() { // only now, so that what is typed after this empty line never waits for the turn
				c.Err.Print(nil)
			}
		case entry := <-entries:
			reading = false
			switch {
			case errors.Is(entry.err, io.EOF), ctx.Err() != nil, isExit(entry.text):
				return nil
			case errors.Is(entry.err, console.ErrInterrupt):
				c.stop()
			case entry.err != nil:
				return entry.err
			case entry.text != "":
				c.take(ctx, entry.text)
			}
		}
	}
}

func isExit(text string) bool {
	return strings.EqualFold(text, "/exit") || strings.EqualFold(text, "/quit")
}

// take carries out a command at once, adds a correction to the running turn, and queues anything else.
func (c *conversation) take(ctx context.Context, text string) {
	if c.running != nil && isStop(text) {
		c.stop()
	}
	_, isSlash := slash.Parse(text) // a skill's text is added only to a prompt of its own
	switch {
	case c.running == nil, !c.running.isTurn:
		c.queue = append(c.queue, text)
	case !startsTurn(text):
		c.command(ctx, text)
	case c.running.stopped, isSlash, len(c.queue) > 0:
		c.postpone(text)
	default:
		c.correct(ctx, text)
	}
}

func startsTurn(text string) bool {
	command, isCommand := runtime.ParseCommand(text)
	return !isCommand || command.StartsTurn()
}

// command answers a slash command beside the running turn.
func (c *conversation) command(ctx context.Context, text string) {
	front := runtime.Front{Name: c.Front, CancelQueued: func() bool { return c.running.stopped }}
	res, err := c.Session.Prompt(ctx, runtime.Input{Text: text}, front)
	if err == nil {
		err = c.printAnswer(res.Answer)
	}
	if err != nil {
		c.notice(Explain(err))
	}
}

func (c *conversation) correct(ctx context.Context, text string) {
	ctx, cancel := context.WithTimeout(ctx, steerTimeout)
	defer cancel()
	switch err := c.Session.Steer(ctx, runtime.Input{Text: text}); {
	case err == nil:
		c.Err.Note(styled.Dim, "[added to the running turn]")
	case errors.Is(err, runtime.ErrCannotSteer):
		c.postpone(text)
	default:
		c.notice("I cannot confirm that the model got that message. " + Explain(err))
	}
}

func (c *conversation) postpone(text string) {
	c.queue = append(c.queue, text)
	c.Err.Note(styled.Dim, "[waits for this turn to end]")
}

// stop ends the work in progress, and drops the messages that wait for it.
func (c *conversation) stop() {
	if c.running != nil {
		c.running.stopped = true
		c.running.cancel()
	}
	if len(c.queue) > 0 {
		c.queue = nil
		c.notice("What was waiting is not sent. Up recalls it.")
	}
}

func (c *conversation) start(ctx context.Context, text string) {
	ctx, cancel := context.WithCancel(ctx)
	w, in := &runningMessage{isTurn: startsTurn(text), cancel: cancel, done: make(chan struct{})}, runtime.Input{Text: text}
	if _, isCommand := runtime.ParseCommand(text); !isCommand {
		in, c.attached = WithAttached(text, c.attached), runtime.Input{}
	}
	c.running = w
	go func() {
		defer close(w.done)
		defer cancel()
		reply, err := c.answer(ctx, in, true)
		if err != nil && reply.Stop != runtime.BadCommand { // whose answer says why
			c.notice(Explain(err))
		}
		if used := reply.Usage; used.ContextSize > 0 && used.ContextUsed*2 >= used.ContextSize {
			c.Err.Note(styled.Dim, "[%d%% of the model's context is used]", 100*used.ContextUsed/used.ContextSize)
		}
	}()
}

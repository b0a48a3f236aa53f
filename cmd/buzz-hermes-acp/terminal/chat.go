package terminal

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"sync"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/delivery"
	"buzz-hermes-acp/runtime/markdown"
)

// ErrStopped means that the user ended the turn.
var ErrStopped = errors.New("stopped")

// Chat holds one session.
type Chat struct {
	Session *runtime.Session
	// Keyboard is nil when there is no terminal, and commands that need approval are then denied.
	Keyboard *Keyboard
	// Out gets answers and nothing else; Aside gets tool activity, reasoning and questions.
	Out, Aside io.Writer
	// FilesDir is where delivered files are saved.
	FilesDir string
}

// Once answers one prompt. Only the final message is written to Out, when it is complete.
func (c *Chat) Once(ctx context.Context, prompt string) error {
	res, err := c.Turn(ctx, prompt, false)
	if err != nil {
		return err
	}
	text, files := res.Delivery()
	if len(files) > 0 {
		if err = c.save(files); err != nil {
			text = res.Answer // so that they are not lost
		}
	}
	if text = strings.TrimRight(Safe(text), "\n"); text != "" {
		_, writeErr := fmt.Fprintln(c.Out, text)
		err = errors.Join(err, writeErr)
	}
	return errors.Join(err, Unfinished(res))
}

// Loop reads and answers prompts until /exit, /quit, the end of input or the end of ctx.
func (c *Chat) Loop(ctx context.Context) error {
	fmt.Fprintf(c.Aside, "Session %s. /help lists commands, Ctrl-C stops a turn, and /exit leaves.\n", Safe(string(c.Session.ID())))
	for {
		prompt, err := c.Keyboard.ReadLine(ctx, "you> ")
		switch prompt = strings.TrimSpace(prompt); {
		case errors.Is(err, io.EOF), ctx.Err() != nil, prompt == "/exit", prompt == "/quit":
			return nil
		case errors.Is(err, ErrStopped), err == nil && prompt == "":
			continue
		case err != nil:
			return err
		}
		res, err := c.Turn(ctx, prompt, true)
		if _, files := res.Delivery(); len(files) > 0 {
			err = c.save(files)
		}
		if err = errors.Join(err, Unfinished(res)); err != nil {
			fmt.Fprintf(c.Aside, "[%s]\n", Safe(runtime.Explain(err)))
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
	case runtime.Refused:
		return errors.New("the model declined to answer")
	default:
		return nil
	}
}

func (c *Chat) save(files []runtime.File) error {
	names, err := delivery.Save(c.FilesDir, files)
	if err == nil {
		fmt.Fprintf(c.Aside, "Saved in %s: %s\n", Safe(c.FilesDir), Safe(strings.Join(names, ", ")))
	}
	return err
}

// Turn runs one turn, which Ctrl-C stops. With stream set, text goes to Out as it comes.
func (c *Chat) Turn(ctx context.Context, prompt string, stream bool) (runtime.Result, error) {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt)
	defer stop()
	s := &screen{Chat: c, stream: stream, shown: map[string]runtime.Status{}, stop: stop}
	defer s.endLine()
	return c.Session.Prompt(ctx, runtime.Input{Text: prompt}, runtime.Front{Emit: s.show, Approve: s.approve, Detail: stream})
}

// screen shows one turn.
type screen struct {
	*Chat
	stream bool
	stop   func()
	asking sync.Mutex // one question at a time

	mu     sync.Mutex
	open   io.Writer // where a line has been begun, if anywhere
	shown  map[string]runtime.Status
	held   []runtime.Event // what came while a question was open, and would have scrolled it away
	paused bool
}

func (s *screen) show(event runtime.Event) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.paused {
		s.held = append(s.held, event)
		return
	}
	s.draw(event)
}

func (s *screen) draw(event runtime.Event) {
	switch e := event.(type) {
	case runtime.Text:
		if s.stream {
			s.write(s.Out, string(e))
		}
	case runtime.Thought:
		s.write(s.Aside, string(e))
	case runtime.Notice:
		s.line("[%s]", e)
	case runtime.ToolCall:
		was, seen := s.shown[e.ID]
		s.shown[e.ID] = e.Status
		if !seen {
			s.line("· %s", strings.TrimSuffix(e.Name+": "+strings.TrimPrefix(e.Title, e.Name+": "), ": "))
		}
		if e.Status == runtime.Failed && was != runtime.Failed {
			s.line("· %s failed", e.Name)
		}
	}
}

func (s *screen) write(w io.Writer, text string) {
	if s.open != w {
		s.closeLine()
	}
	if text = Safe(text); text != "" {
		fmt.Fprint(w, text)
		if s.open = w; strings.HasSuffix(text, "\n") {
			s.open = nil
		}
	}
}

func (s *screen) line(format string, args ...any) {
	s.closeLine()
	fmt.Fprintln(s.Aside, Safe(fmt.Sprintf(format, args...)))
}

func (s *screen) closeLine() {
	if s.open != nil {
		fmt.Fprintln(s.open)
		s.open = nil
	}
}

func (s *screen) endLine() { s.pause(false) }

func (s *screen) pause(paused bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, event := range s.held {
		s.draw(event)
	}
	s.held, s.paused = nil, paused
	s.closeLine()
}

func (s *screen) approve(ctx context.Context, a runtime.Approval) bool {
	s.asking.Lock()
	defer s.asking.Unlock()
	s.pause(true)
	defer s.pause(false)
	command := "    " + strings.ReplaceAll(markdown.Visible(a.Command), "\n", "\n    ")
	fmt.Fprintf(s.Aside, "This needs approval (%s):\n%s\n", markdown.Visible(a.Reason), command)
	if s.Keyboard == nil && a.Refusal == "" {
		a.Refusal = "there is no terminal to ask on"
	}
	if a.Refusal != "" {
		fmt.Fprintf(s.Aside, "It was denied, because %s.\n", Safe(a.Refusal))
		return false
	}
	answer, err := s.Keyboard.Ask(ctx, "Run it, this once? [y/N] ")
	if errors.Is(err, ErrStopped) {
		s.stop()
	} else if ctx.Err() != nil {
		fmt.Fprintln(s.Aside, "\nThe request has lapsed, and the command was not run.")
	}
	answer = strings.ToLower(strings.TrimSpace(answer))
	return err == nil && (answer == "y" || answer == "yes")
}

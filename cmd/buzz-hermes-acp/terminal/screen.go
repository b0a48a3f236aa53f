package terminal

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/markdown"
)

// thinking sets reasoning apart from the answer, with which it shares a terminal.
const thinking = "· thinking: "

// screen shows one turn.
type screen struct {
	*Chat
	stream bool
	stop   func()
	asking sync.Mutex // one question at a time

	mu      sync.Mutex
	flowing io.Writer // where a passage of streamed text has been begun, if anywhere
	midLine bool
	shown   map[string]runtime.Status
	held    []runtime.Event // what came while a question was open, and would have scrolled it away
	paused  bool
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
			s.flow(s.Out, "", string(e))
		}
	case runtime.Thought:
		s.flow(s.Aside, thinking, string(e))
	case runtime.Notice:
		s.line("[%s]", e)
	case runtime.ToolCall:
		was, seen := s.shown[e.ID]
		s.shown[e.ID] = e.Status
		if !seen {
			s.line("· %s", e.Title)
		}
		if e.Status == runtime.Failed && was != runtime.Failed {
			s.line("· %s failed", e.Name)
		}
	}
}

// flow continues the passage on w, or begins one with a label and without blank lines.
func (s *screen) flow(w io.Writer, label, text string) {
	if text = Safe(text); s.flowing != w {
		if text = strings.TrimLeft(text, "\n"); text == "" {
			return
		}
		s.endPassage()
		s.flowing, text = w, label+text
	}
	if text != "" {
		fmt.Fprint(w, text)
		s.midLine = !strings.HasSuffix(text, "\n")
	}
}

func (s *screen) line(format string, args ...any) {
	s.endPassage()
	fmt.Fprintln(s.Aside, Safe(fmt.Sprintf(format, args...)))
}

func (s *screen) endPassage() {
	if s.midLine {
		fmt.Fprintln(s.flowing)
	}
	s.flowing, s.midLine = nil, false
}

// pause draws what was held, leaves the cursor at the start of a line, and holds events or not.
func (s *screen) pause(paused bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, event := range s.held {
		s.draw(event)
	}
	s.held, s.paused = nil, paused
	s.endPassage()
}

func (s *screen) approve(ctx context.Context, a runtime.Approval) bool {
	s.asking.Lock()
	defer s.asking.Unlock()
	s.pause(true)
	defer s.pause(false)
	request := fmt.Sprintf("This needs approval (%s):\n    %s\n", markdown.Visible(a.Reason), strings.ReplaceAll(markdown.Visible(a.Command), "\n", "\n    "))
	if s.Keyboard == nil && a.Refusal == "" {
		a.Refusal = "there is no terminal to ask on"
	}
	if a.Refusal != "" {
		fmt.Fprintf(s.Aside, "%sIt was denied, because %s.\n", request, Safe(a.Refusal))
		return false
	}
	answer, err := s.Keyboard.ask(ctx, request, "Run it, this once? [y/N] ")
	if errors.Is(err, ErrStopped) {
		s.stop()
	} else if ctx.Err() != nil {
		fmt.Fprintln(s.Aside, "The request has lapsed, and the command was not run.")
	}
	answer = strings.ToLower(strings.TrimSpace(answer))
	return err == nil && (answer == "y" || answer == "yes")
}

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

// thinkingLabel sets reasoning apart from the answer, with which it shares a terminal.
const thinkingLabel = "· thinking: "

// display writes the events of one turn to the terminal.
type display struct {
	*Chat
	stream bool
	stop   func()
	asking sync.Mutex // one question at a time

	mu       sync.Mutex
	passage  io.Writer // where the current passage of streamed text goes; nil between passages
	midLine  bool
	shown    map[string]runtime.Status
	buffered []runtime.Event // events that arrived during an approval prompt, and would have scrolled it away
	paused   bool
}

func (d *display) show(event runtime.Event) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.paused {
		d.buffered = append(d.buffered, event)
		return
	}
	d.draw(event)
}

func (d *display) draw(event runtime.Event) {
	switch e := event.(type) {
	case runtime.Text:
		if d.stream {
			d.writePassage(d.Out, "", string(e))
		}
	case runtime.Thought:
		d.writePassage(d.Err, thinkingLabel, string(e))
	case runtime.Notice, runtime.Warning:
		d.line("[%s]", e)
	case runtime.ToolCall:
		was, seen := d.shown[e.ID]
		d.shown[e.ID] = e.Status
		if !seen {
			d.line("· %s", e.Title)
		}
		if e.Status == runtime.Failed && was != runtime.Failed {
			d.line("· %s failed", e.Name)
		}
	}
}

// writePassage continues the passage on w, or begins one with a label and without blank lines.
func (d *display) writePassage(w io.Writer, label, text string) {
	text = Safe(text)
	if d.passage != w {
		text = strings.TrimLeft(text, "\n")
		if text == "" {
			return
		}
		d.endPassage()
		d.passage, text = w, label+text
	}
	if text != "" {
		fmt.Fprint(w, text)
		d.midLine = !strings.HasSuffix(text, "\n")
	}
}

func (d *display) line(format string, args ...any) {
	d.endPassage()
	fmt.Fprintln(d.Err, Safe(fmt.Sprintf(format, args...)))
}

func (d *display) endPassage() {
	if d.midLine {
		fmt.Fprintln(d.passage)
	}
	d.passage, d.midLine = nil, false
}

// pause draws the buffered events and moves the cursor to the start of a line. If paused is true,
// later events are buffered.
func (d *display) pause(paused bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, event := range d.buffered {
		d.draw(event)
	}
	d.buffered, d.paused = nil, paused
	d.endPassage()
}

// takeKeyboard holds other questions and all events back until release is called.
func (d *display) takeKeyboard() (release func()) {
	d.asking.Lock()
	d.pause(true)
	return func() {
		d.pause(false)
		d.asking.Unlock()
	}
}

func (d *display) approve(ctx context.Context, a runtime.Approval) bool {
	defer d.takeKeyboard()()
	request := fmt.Sprintf("This needs approval (%s):\n%s", markdown.Visible(a.Reason), indent(markdown.Visible(a.Command)))
	if d.Keyboard == nil && a.Refusal == "" {
		a.Refusal = "there is no terminal to ask on"
	}
	if a.Refusal != "" {
		a.Settle(runtime.Answer{Refusal: a.Refusal})
		fmt.Fprintf(d.Err, "%sIt was denied, because %s.\n", request, Safe(a.Refusal))
		return false
	}
	if !a.Deadline.IsZero() {
		request += runtime.DescribeDeadline(a.Deadline) + "\n"
	}
	if a.Kind != "" {
		request += fmt.Sprintf("Type a to allow all commands of this kind (%s) for the rest of this turn, whatever their paths and arguments.\n",
			markdown.Visible(a.Kind))
	}
	answer, err := d.Keyboard.ask(ctx, request, "Run it, this once? [y/N] ")
	if errors.Is(err, ErrStopped) {
		d.stop()
	} else if ctx.Err() != nil {
		lapsed := "The request has lapsed, and the command was not run."
		if outcome := a.Settle(runtime.Answer{}); outcome.Release != runtime.Withheld {
			lapsed = "The request has lapsed, but the command may have run. " + Safe(outcome.Detail)
		}
		fmt.Fprintln(d.Err, lapsed)
	}
	if err != nil {
		return false
	}
	answer = strings.ToLower(strings.TrimSpace(answer))
	wholeKind := a.Kind != "" && (answer == "a" || answer == "all")
	yes := answer == "y" || answer == "yes" || wholeKind
	a.Settle(runtime.Answer{Yes: yes, WholeKind: wholeKind, How: runtime.ByTerminal})
	return yes
}

package terminal

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/terminal/styled"
	"buzz-hermes-acp/runtime"
)

// display writes the events of one turn to the terminal, in the order in which they came.
type display struct {
	Streams
	stream bool // the model's text is shown
	began  time.Time
	done   chan struct{} // ends the redrawing
	redraw sync.WaitGroup

	mu       sync.Mutex
	calls    callLog // those that wait come before the passage
	passage  passage // the text or reasoning that is being written, or nil
	thinking bool    // the passage is reasoning
	begun    bool    // some of the passage has been printed
	// held is the passage's final lines, which stay in the live area until holdEnd while a tool's result is on its way.
	held    []styled.Line
	holdEnd time.Time
	// late is reasoning and plans that Hermes reported only while the answer was being written, and would cut it in two.
	late     []runtime.Event
	plan     runtime.Plan
	notes    []string
	paused   bool
	buffered []runtime.Event // events that arrived during a question, and would have scrolled it away
}

const (
	frameTime = 80 * time.Millisecond
	// resultWait is how long a passage is kept from the scrollback, so that a tool's result can go above it.
	resultWait = 2 * time.Second
	spinner    = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
)

// newDisplay returns a display, which must be closed.
func newDisplay(streams Streams, stream bool) *display {
	d := &display{Streams: streams, stream: stream, began: time.Now(), done: make(chan struct{})}
	d.calls.brief = !stream && !d.Err.IsTerminal()
	if d.live() {
		d.redraw.Go(func() {
			for frames := time.Tick(frameTime); ; {
				select {
				case <-frames:
					d.drawFrame()
				case <-d.done:
					return
				}
			}
		})
	}
	return d
}

func (d *display) close() {
	close(d.done)
	d.redraw.Wait()
	d.pause(false)
}

func (d *display) show(event runtime.Event) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.paused {
		d.buffered = append(d.buffered, event)
		return
	}
	d.take(event)
}

func (d *display) take(event runtime.Event) {
	switch event.(type) {
	case runtime.Thought, runtime.Plan:
		if d.live() && d.passage != nil && !d.thinking {
			d.late = append(d.late, event)
			return
		}
	}
	switch e := event.(type) {
	case runtime.Text:
		if d.stream {
			d.write(false, string(e))
		}
	case runtime.Thought:
		d.write(true, string(e))
	case runtime.Notice, runtime.Warning:
		d.flush()
		d.notes = append(d.notes, fmt.Sprint(e))
		d.notice(fmt.Sprint(e))
	case runtime.Plan:
		if !d.calls.brief && !slices.Equal(e, d.plan) {
			d.flush()
			d.plan = e
			d.Err.Print(planLines(e, d.Err.Width())...)
		}
	case runtime.ToolCall:
		if d.passage != nil && !d.calls.knows(e.ID) {
			d.flush()
		}
		d.calls.update(e, d.passage != nil && d.begun)
		if !d.live() && d.passage == nil {
			d.flush()
		}
	}
}

// write continues the passage, or begins one.
func (d *display) write(thinking bool, text string) {
	if d.passage == nil || d.thinking != thinking {
		if text = trimBlankLines(text); text == "" {
			return
		}
		if d.passage != nil {
			d.flush()
		}
		d.passage, d.thinking, d.begun = d.newPassage(thinking), thinking, !d.live()
	}
	d.passage.Write(text)
}

// flush prints all that waits, and ends the passage.
func (d *display) flush() {
	width := d.Err.Width()
	lines := d.calls.takeAll(width)
	if d.passage != nil {
		lines, d.passage, d.calls.last = slices.Concat(lines, d.held, d.passage.End(width)), nil, nil
		d.held = nil
	}
	lines = append(lines, d.calls.takeLate(width)...)
	if d.live() {
		d.Err.Show(lines, nil)
	} else {
		d.Err.Print(lines...)
	}
	if late := d.late; late != nil {
		d.late = nil
		for _, event := range late {
			d.take(event)
		}
		d.flush()
	}
}

// drawFrame prints what is final, and shows the rest in the live area.
func (d *display) drawFrame() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.paused {
		return
	}
	if d.passage != nil && d.thinking && d.calls.running() { // the reasoning that led to the call is over
		d.flush()
	}
	width := d.Err.Width()
	lines := d.calls.takeKnown(width)
	var final, draft []styled.Line
	if d.passage != nil {
		final, draft = d.passage.Take(width)
	}
	if len(d.held) == 0 {
		d.holdEnd = time.Now().Add(resultWait)
	}
	d.held = append(d.held, final...)
	if len(d.held) > 0 && (d.begun || !d.calls.awaitsResult() || !time.Now().Before(d.holdEnd)) {
		lines, d.held, d.begun = slices.Concat(lines, d.calls.takeAll(width), d.held), nil, true
	}
	d.Err.Show(lines, slices.Concat(d.calls.draft(width), d.held, draft, []styled.Line{d.status().Shorten(width)}))
}

// status is the sign of life.
func (d *display) status() styled.Line {
	doing := "Thinking"
	if d.calls.running() {
		doing = "Working"
	} else if d.passage != nil && !d.thinking {
		doing = "Writing"
	}
	elapsed, frames := time.Since(d.began), []rune(spinner)
	return styled.Line{
		{Text: string(frames[int(elapsed/frameTime)%len(frames)]), Style: styled.Cyan},
		{Text: fmt.Sprintf(" %s, %s. Ctrl-C stops it.", doing, elapsed.Truncate(time.Second)), Style: styled.Dim},
	}
}

// pause prints the buffered events and all that waits. If paused is true, later events are buffered.
func (d *display) pause(paused bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, event := range d.buffered {
		d.take(event)
	}
	d.buffered, d.paused = nil, paused
	d.flush()
}

func planLines(plan runtime.Plan, width int) (lines []styled.Line) {
	for _, step := range plan {
		box := map[runtime.Status]string{runtime.Pending: "[ ] ", runtime.Running: "[>] ", runtime.Done: "[x] "}[step.Status]
		lines = append(lines, styled.Lines(box+step.Content, styled.Dim)...)
	}
	return indent(lines, styled.Line.Wrap, width)
}

package terminal

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/terminal/styled"
	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/markdown"
	"buzz-hermes-acp/runtime/textutil"
)

const (
	// maxResultLines is how much of a tool's result is shown, and maxEditLines how much of a finished edit.
	maxResultLines, maxEditLines = 5, 10
	// maxResultLine bounds a line of it before that is measured.
	maxResultLine = 500
)

// callLog decides what to print of a turn's tool calls. A call is reported several times, and its
// arguments and result may come after its end, so each part is printed once, when it is known.
type callLog struct {
	// brief leaves out all but titles and failures, for a log that a script keeps.
	brief bool

	byID    map[string]*call
	waiting []*call // those with news, oldest first
	late    []*call // those whose news must wait for the end of a passage
	last    *call   // the call that the latest printed line is about, if any
}

type call struct {
	runtime.ToolCall
	shownTitle                string
	shownFailure, shownResult bool
}

func (l *callLog) knows(id string) bool { return l.byID[id] != nil }

func (l *callLog) update(event runtime.ToolCall, late bool) {
	c := l.byID[event.ID]
	if c == nil {
		if l.byID == nil {
			l.byID = map[string]*call{}
		}
		c = &call{}
		l.byID[event.ID] = c
	}
	c.ToolCall = event
	switch {
	case slices.Contains(l.waiting, c):
	case late:
		l.late = append(l.late, c)
	default:
		l.waiting = append(l.waiting, c)
	}
}

func (l *callLog) running() bool {
	for _, c := range l.byID {
		if c.Status < runtime.Done {
			return true
		}
	}
	return false
}

// awaitsResult reports whether a call has ended, and its result is still to come.
func (l *callLog) awaitsResult() bool {
	for _, c := range l.byID {
		if c.Provisional && !c.shownResult {
			return true
		}
	}
	return false
}

// takeKnown returns the lines of the oldest calls, as far as their arguments have come.
func (l *callLog) takeKnown(width int) (lines []styled.Line) {
	for len(l.waiting) > 0 && l.waiting[0].Args != nil {
		lines, l.waiting = append(lines, l.news(l.waiting[0], width)...), l.waiting[1:]
	}
	return lines
}

func (l *callLog) takeAll(width int) (lines []styled.Line) {
	for _, c := range l.waiting {
		lines = append(lines, l.news(c, width)...)
	}
	l.waiting = nil
	return lines
}

func (l *callLog) takeLate(width int) []styled.Line {
	l.waiting, l.late = append(l.waiting, l.late...), nil
	return l.takeAll(width)
}

// draft returns a row for each call that has not been printed yet.
func (l *callLog) draft(width int) (rows []styled.Line) {
	for _, c := range l.waiting {
		if c.shownTitle == "" {
			rows = append(rows, styled.Text("· "+c.Title, styled.Dim).Shorten(width))
		}
	}
	return rows
}

// news returns the lines that say what is new about a call.
func (l *callLog) news(c *call, width int) (lines []styled.Line) {
	title, result := c.Title, []styled.Line(nil)
	if !l.brief {
		title = c.wholeTitle()
	}
	if !l.brief && !c.shownResult && c.Status >= runtime.Done {
		result = c.result(width)
		c.shownResult = len(result) > 0
	}
	if c.shownTitle == "" || !l.brief && title != c.shownTitle && c.command() != "" {
		lines = styled.Lines(title, styled.Plain)
		if width != styled.Unlimited {
			lines = styled.Fit(lines, styled.Line.Break, width-len("  "))
		}
		lines, c.shownTitle = styled.Indent(lines, styled.Span{Text: "· ", Style: styled.Cyan}, styled.Span{Text: "  "}), title
	} else if len(result) > 0 && l.last != c {
		lines = append(lines, styled.Text("· result of "+c.Title, styled.Dim).Shorten(width))
	}
	lines = append(lines, result...)
	if c.Status == runtime.Failed && !c.shownFailure {
		lines, c.shownFailure = append(lines, styled.Text("· "+c.Name+" failed", styled.Red)), true
	}
	if len(lines) > 0 {
		l.last = c
	}
	return lines
}

// command returns the whole of what a call executes, or "".
func (c *call) command() string {
	if c.Kind != runtime.ToolExecute {
		return ""
	}
	return gjson.GetBytes(c.Args, "[command,code].0").Str
}

func (c *call) wholeTitle() string {
	if command := c.command(); command != "" {
		return c.Name + ": " + markdown.Visible(strings.TrimSpace(command))
	}
	return c.Title
}

// result returns the start of what a call changed or gave back.
func (c *call) result(width int) []styled.Line {
	if c.Diff != nil && c.Status == runtime.Done {
		return excerpt(changedLines(*c.Diff), maxEditLines, width)
	}
	output := strings.Trim(Safe(c.Output), "\n")
	if strings.TrimSpace(output) == "" || c.Kind == runtime.ToolThink { // a plan is shown as such
		return nil
	}
	return excerpt(styled.Lines(output, styled.Dim), maxResultLines, width)
}

// excerpt returns count rows at most, one for each of the first lines.
func excerpt(lines []styled.Line, count, width int) []styled.Line {
	if len(lines) > count {
		lines = append(lines[:count-1], styled.Text(fmt.Sprintf("… %d more lines", len(lines)-count+1), styled.Dim))
	}
	return indent(lines, func(line styled.Line, width int) []styled.Line {
		line[0].Text = textutil.Shorten(line[0].Text, maxResultLine)
		return []styled.Line{line.Shorten(width)}
	}, width)
}

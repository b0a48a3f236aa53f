package console

import (
	"slices"
	"strings"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/terminal/styled"
)

// entry is how the text that is being typed looks.
type entry struct {
	prompt        string
	before, after string // the cursor
	hints         []styled.Line
}

// position is where the cursor is.
type position struct {
	row    int
	before styled.Line // what is to its left
	inText bool        // there is text to its right
}

// lines returns the whole entry for the scrollback, where the terminal wraps it.
func (e entry) lines() []styled.Line {
	first, rest := e.margins(styled.Unlimited)
	return styled.Indent(styled.Lines(e.before+e.after, styled.Plain), first, rest)
}

// margins returns the prompt, and what stands under it. Nothing does if the prompt takes much of the width.
func (e entry) margins(width int) (first, rest styled.Span) {
	first = styled.Span{Text: e.prompt, Style: styled.Bold}
	if columns := styled.Width(e.prompt); columns < width/3 {
		rest.Text = strings.Repeat(" ", columns)
	}
	return first, rest
}

// rows returns at most count rows around the cursor.
func (e entry) rows(width, count int) (rows []styled.Line, cursor position) {
	first, rest := e.margins(width)
	fit := func(text string) []styled.Line {
		lines := styled.Lines(text, styled.Plain)
		if rest.Text == "" {
			return styled.Fit(styled.Indent(lines, first, rest), styled.Line.Break, width)
		}
		return styled.Indent(styled.Fit(lines, styled.Line.Break, width-len(rest.Text)), first, rest)
	}
	rows, upToCursor := fit(e.before+e.after), fit(e.before)
	cursor.row = min(len(upToCursor), len(rows)) - 1
	cursor.before = upToCursor[cursor.row]
	cursor.inText = rows[cursor.row].Width() > cursor.before.Width()
	if !cursor.inText && e.after != "" && e.after[0] != '\n' && cursor.row+1 < len(rows) { // the next character begins a row
		cursor = position{cursor.row + 1, styled.Line{rest}, true}
	}
	top := max(0, min(cursor.row-count/2, len(rows)-count))
	rows, cursor.row = slices.Clone(rows[top:min(top+count, len(rows))]), cursor.row-top
	for _, hint := range e.hints[:min(len(e.hints), count-len(rows))] {
		rows = append(rows, hint.Shorten(width))
	}
	return rows, cursor
}

package styled

import (
	"slices"
	"strings"

	"github.com/rivo/uniseg"
)

// Unlimited is the width of an output that is not a terminal.
const Unlimited = 1 << 30

// tab is what a tab becomes where columns are counted.
const tab = "    "

// Width returns how many columns text takes.
func Width(text string) int { return uniseg.StringWidth(strings.ReplaceAll(text, "\t", tab)) }

// Width returns how many columns the line takes.
func (l Line) Width() int { return Width(l.String()) }

// Break cuts the line into rows of at most width columns, wherever the limit falls, and drops nothing.
func (l Line) Break(width int) (rows []Line) {
	l = l.withoutTabs()
	size, used, state := 0, 0, -1
	for text := l.String(); text != ""; {
		var cluster string
		var columns int
		cluster, text, columns, state = uniseg.FirstGraphemeClusterInString(text, state)
		if used+columns > width && used > 0 {
			rows, size, used = append(rows, l.take(size)), 0, 0
		}
		size, used = size+len(cluster), used+columns
	}
	return append(rows, l)
}

// Wrap cuts the line into rows between words, or between the characters of Chinese and Japanese. A word that
// is wider than a row, such as a URL, stays whole, so that it can be copied.
func (l Line) Wrap(width int) (rows []Line) {
	l = l.withoutTabs()
	size, used, gap := 0, 0, 0 // the row so far in bytes and in columns, and the spaces that follow it
	for text := l.String(); text != ""; {
		word, columns := firstWord(text)
		spaces := len(text) - len(word) - len(strings.TrimLeft(text[len(word):], " "))
		text = text[len(word)+spaces:]
		if used+gap+columns > width && used > 0 {
			rows = append(rows, l.take(size))
			l.take(gap)
			size, used, gap = 0, 0, 0
		}
		size, used, gap = size+gap+len(word), used+gap+columns, spaces
	}
	return append(rows, l)
}

// firstWord returns text up to a space, or up to where Unicode allows a break after a wide character.
func firstWord(text string) (word string, columns int) {
	size := 0
	for rest, state := text, -1; rest != "" && rest[0] != ' '; {
		var cluster string
		var boundaries int
		cluster, rest, boundaries, state = uniseg.StepString(rest, state)
		width := boundaries >> uniseg.ShiftWidth
		size, columns = size+len(cluster), columns+width
		if width > 1 && boundaries&uniseg.MaskLine != uniseg.LineDontBreak {
			break
		}
	}
	return text[:size], columns
}

// Shorten returns as much of the line as fits in width columns, with an ellipsis if that is not all.
func (l Line) Shorten(width int) Line {
	if l.Width() <= width {
		return l
	}
	return append(l.Break(width - 1)[0], Span{"…", Dim})
}

// Fit applies [Line.Wrap] or [Line.Break] to each of the lines.
func Fit(lines []Line, cut func(Line, int) []Line, width int) (rows []Line) {
	for _, line := range lines {
		rows = append(rows, cut(line, width)...)
	}
	return rows
}

// withoutTabs returns a copy, which [Line.take] may change.
func (l Line) withoutTabs() Line {
	l = slices.Clone(l)
	for i := range l {
		l[i].Text = strings.ReplaceAll(l[i].Text, "\t", tab)
	}
	return l
}

// take removes the line's first size bytes, and returns them.
func (l *Line) take(size int) (head Line) {
	for size > 0 {
		span := &(*l)[0]
		n := min(size, len(span.Text))
		head, size = append(head, Span{span.Text[:n], span.Style}), size-n
		if span.Text = span.Text[n:]; span.Text == "" {
			*l = (*l)[1:]
		}
	}
	return head
}

package mdview

import (
	"slices"
	"strings"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/terminal/styled"
	"buzz-hermes-acp/runtime/textutil"
)

// Tables are read here because goldmark's package of extensions compiles large regular expressions when any
// process starts.

const (
	columnGap = " │ "
	// minColumn is the narrowest that a column is made. If that is too wide, each row becomes a list.
	minColumn = 8
)

var (
	delimiterCell = textutil.Pattern(`^:?-+:?$`)
	codeSpan      = textutil.Pattern("`[^`]+`")
	lineBreakTag  = textutil.Pattern(`(?i)<br ?/?>`)
)

// tableStart returns the index of a table's head among a paragraph's lines, or -1.
func tableStart(lines []string) int {
	for i := 1; i < len(lines); i++ {
		if !strings.Contains(lines[i], "|") {
			continue
		}
		cells := splitRow(lines[i])
		if !slices.ContainsFunc(cells, func(c string) bool { return !delimiterCell().MatchString(c) }) && len(cells) == len(splitRow(lines[i-1])) {
			return i - 1
		}
	}
	return -1
}

func splitRow(row string) []string {
	const escaped = "\x00" // the stream has dropped any of these
	row = strings.ReplaceAll(strings.TrimSpace(row), `\|`, escaped)
	cells := strings.Split(strings.TrimSuffix(strings.TrimPrefix(row, "|"), "|"), "|")
	for i, cell := range cells {
		cells[i] = strings.ReplaceAll(strings.TrimSpace(cell), escaped, "|")
	}
	return cells
}

// cell is the lines of one cell.
type cell = []styled.Line

func (l layout) table(source []string, width int) (lines []styled.Line) {
	delimiters := splitRow(source[1])
	rows, widths := [][]cell{l.cells(source[0], len(delimiters), styled.Bold)}, make([]int, len(delimiters))
	for _, row := range source[2:] {
		rows = append(rows, l.cells(row, len(delimiters), styled.Plain))
	}
	for _, row := range rows {
		for i, c := range row {
			for _, line := range c {
				widths[i] = max(widths[i], line.Width())
			}
		}
	}
	if !shrink(widths, width-styled.Width(columnGap)*(len(widths)-1)) {
		return records(rows, width)
	}
	rules := make([]string, len(widths))
	for i, w := range widths {
		rules[i] = strings.Repeat("─", w)
	}
	lines = append(tableRow(rows[0], widths, delimiters), styled.Text(strings.Join(rules, "─┼─"), styled.Dim))
	for _, row := range rows[1:] {
		lines = append(lines, tableRow(row, widths, delimiters)...)
	}
	return lines
}

// cells returns at most count cells. Any more join the last, so that nothing is lost.
func (l layout) cells(row string, count int, style styled.Style) (cells []cell) {
	texts := splitRow(row)
	if len(texts) > count { // models seldom escape a pipe in inline code
		texts = splitRow(codeSpan().ReplaceAllStringFunc(row, strings.NewReplacer(`\|`, `\|`, "|", `\|`).Replace))
	}
	if len(texts) > count {
		texts = append(texts[:count-1], strings.Join(texts[count-1:], " | "))
	}
	for _, text := range texts {
		cells = append(cells, l.inline(strings.Join(slices.DeleteFunc(lineBreakTag().Split(text, -1), isBlank), "\n"), style))
	}
	return cells
}

func isBlank(text string) bool { return strings.TrimSpace(text) == "" }

// shrink narrows the widest columns until all fit in room, and reports whether they do.
func shrink(widths []int, room int) bool {
	for limit := min(slices.Max(widths), room); ; limit-- {
		total := 0
		for i := range widths {
			widths[i] = min(widths[i], max(limit, minColumn))
			total += widths[i]
		}
		if total <= room || limit <= minColumn {
			return total <= room
		}
	}
}

func tableRow(row []cell, widths []int, delimiters []string) []styled.Line {
	height := 1
	for i, c := range row {
		row[i] = styled.Fit(styled.Fit(c, styled.Line.Wrap, widths[i]), styled.Line.Break, widths[i])
		height = max(height, len(row[i]))
	}
	lines := make([]styled.Line, height)
	for y := range lines {
		for i, width := range widths {
			var text styled.Line
			if i < len(row) && y < len(row[i]) {
				text = row[i][y]
			}
			if i > 0 {
				lines[y] = append(lines[y], styled.Span{Text: columnGap, Style: styled.Dim})
			}
			lines[y] = append(lines[y], align(text, width, delimiters[i])...)
		}
	}
	return lines
}

func align(text styled.Line, width int, delimiter string) styled.Line {
	spare, left := max(0, width-text.Width()), 0
	if strings.HasSuffix(delimiter, ":") {
		left = spare
		if strings.HasPrefix(delimiter, ":") {
			left = spare / 2
		}
	}
	return slices.Concat(styled.Text(strings.Repeat(" ", left), styled.Plain), text, styled.Text(strings.Repeat(" ", spare-left), styled.Plain))
}

// records shows each row of a table that is too wide as lines of "heading: value".
func records(rows [][]cell, width int) (lines []styled.Line) {
	if len(rows) == 1 {
		return styled.Fit(slices.Concat(rows[0]...), styled.Line.Wrap, width)
	}
	for n, row := range rows[1:] {
		if n > 0 {
			lines = append(lines, nil)
		}
		for i, c := range row {
			c[0] = slices.Concat(rows[0][i][0].Shorten(width), styled.Text(": ", styled.Plain), c[0])
			lines = append(lines, styled.Fit(c, styled.Line.Wrap, width)...)
		}
	}
	return lines
}

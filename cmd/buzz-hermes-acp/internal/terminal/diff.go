package terminal

import (
	"strings"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/terminal/styled"
	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/markdown"
)

// diffLines returns a change as a coloured unified diff, with invisible characters spelt out.
func diffLines(d runtime.Diff) (lines []styled.Line) {
	styles := map[byte]styled.Style{'+': styled.Green, '-': styled.Red, '@': styled.Cyan}
	for line := range strings.Lines(markdown.Visible(d.Unified())) {
		lines = append(lines, styled.Text(strings.TrimSuffix(line, "\n"), styles[line[0]]))
	}
	return lines
}

// changedLines returns only the lines of a change that are added or removed.
func changedLines(d runtime.Diff) (lines []styled.Line) {
	for _, line := range diffLines(d) {
		if line[0].Style&(styled.Green|styled.Red) != 0 {
			lines = append(lines, line)
		}
	}
	return lines
}

// breakDiffLine repeats a line's sign on each of its rows, so that the rest of a long line cannot pass for another.
func breakDiffLine(line styled.Line, width int) []styled.Line {
	text, style := line[0].Text, line[0].Style
	if text == "" {
		return []styled.Line{line}
	}
	sign := text[:1]
	rows := styled.Text(text[1:], style).Break(width - len("+ "))
	return styled.Indent(rows, styled.Span{Text: sign, Style: style}, styled.Span{Text: sign + "↪", Style: style})
}

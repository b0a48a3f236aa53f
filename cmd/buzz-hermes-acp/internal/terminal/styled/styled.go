// Package styled holds lines of text with their styles, and fits them to a terminal's width.
// Styles are kept beside the text and never in it, so no text can carry an escape sequence to the screen.
package styled

import (
	"strings"
	"unicode"
)

// Style is a set of the attributes below.
type Style uint8

// The attributes. Colours come from the terminal's own palette, so they suit its background.
const (
	Bold Style = 1 << iota
	Dim
	Italic
	Underline
	Red
	Green
	Yellow
	Cyan

	// Plain has no attribute, and All has every one.
	Plain Style = 0
	All         = ^Plain
	// Colours is what NO_COLOR turns off.
	Colours = Red | Green | Yellow | Cyan
)

// codes has the SGR parameter of each attribute, in the order of their bits.
var codes = [...]string{"1", "2", "3", "4", "31", "32", "33", "36"}

// Span is text in one style.
type Span struct {
	Text  string
	Style Style
}

// Line is text without a line break.
type Line []Span

// Text returns a line in one style.
func Text(text string, style Style) Line { return Line{{text, style}} }

// Lines splits text at its line feeds.
func Lines(text string, style Style) (lines []Line) {
	for line := range strings.SplitSeq(text, "\n") {
		lines = append(lines, Text(line, style))
	}
	return lines
}

// Indent puts first before the first line, and rest before each of the others.
func Indent(lines []Line, first, rest Span) []Line {
	indented := make([]Line, len(lines))
	for i, line := range lines {
		indented[i], first = append(Line{first}, line...), rest
	}
	return indented
}

// String returns the text without styles.
func (l Line) String() string {
	var b strings.Builder
	for _, span := range l {
		b.WriteString(span.Text)
	}
	return b.String()
}

// Paint returns what to write to a terminal for the line, using only the allowed attributes.
func (l Line) Paint(allowed Style) string {
	var b strings.Builder
	for _, span := range l {
		text := strings.ReplaceAll(Safe(span.Text), "\n", "")
		var parameters []string
		for bit, code := range codes {
			if span.Style&allowed&(1<<bit) != 0 {
				parameters = append(parameters, code)
			}
		}
		if text != "" && parameters != nil {
			text = "\x1b[" + strings.Join(parameters, ";") + "m" + text + "\x1b[m"
		}
		b.WriteString(text)
	}
	return b.String()
}

// Safe drops the characters with which text could control a terminal. What is left of an escape
// sequence is harmless, so text may be cleaned in pieces.
func Safe(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return -1
		}
		return r
	}, text)
}

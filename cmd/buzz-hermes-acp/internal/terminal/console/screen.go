// Package console draws on a terminal and reads its keyboard. What is printed goes into the terminal's own
// scrollback. Below it is a live area, which is drawn again whenever it changes.
package console

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"

	"golang.org/x/term"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/terminal/styled"
)

const (
	// These are assumed of a terminal that does not tell its size.
	defaultWidth, defaultHeight = 80, 24
	// eraseDown erases from the start of the cursor's row. It takes two steps because tmux copies the whole
	// screen into its scrollback when one begins in the top left corner.
	eraseDown = "\r\x1b[K\x1b[C\x1b[J\r"
)

// IsTerminal reports whether f is a terminal.
func IsTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// Screen is an output, which need not be a terminal. It is safe for concurrent use.
type Screen struct {
	out     io.Writer
	file    *os.File // nil unless out is a terminal
	capable bool
	styles  styled.Style

	mu       sync.Mutex
	raw      bool          // the terminal does not return the carriage by itself
	activity []styled.Line // the upper part of the live area
	entry    *entry        // the lower part, while something is being typed
	above    []styled.Line // the rows of the live area as drawn, up to the cursor
}

// NewScreen returns a screen on out. It follows TERM=dumb and NO_COLOR.
func NewScreen(out io.Writer) *Screen {
	s := &Screen{out: out}
	if file, ok := out.(*os.File); ok && IsTerminal(file) {
		s.file, s.capable = file, os.Getenv("TERM") != "dumb" && enableEscapes(file)
	}
	if s.capable {
		s.styles = styled.All
	}
	if os.Getenv("NO_COLOR") != "" {
		s.styles &^= styled.Colours
	}
	return s
}

// IsTerminal reports whether a person is likely to be watching.
func (s *Screen) IsTerminal() bool { return s.file != nil }

// IsCapable reports whether the screen is a terminal that takes escape sequences.
func (s *Screen) IsCapable() bool { return s.capable }

// HasColour reports whether colours are shown.
func (s *Screen) HasColour() bool { return s.styles&styled.Colours != 0 }

// Width returns the columns that a row may fill. The last is left free, since terminals differ in what
// they do after writing there.
func (s *Screen) Width() int {
	if s.file == nil {
		return styled.Unlimited
	}
	width, _ := s.size()
	return width - 1
}

func (s *Screen) size() (width, height int) {
	width, height, err := term.GetSize(int(s.file.Fd()))
	if err != nil || width < 2 || height < 2 {
		return defaultWidth, defaultHeight
	}
	return width, height
}

// Print adds lines above the live area.
func (s *Screen) Print(lines ...styled.Line) { _ = s.TryPrint(lines) } // there is nowhere to report that a note was lost

// TryPrint is Print for output whose loss is a failure.
func (s *Screen) TryPrint(lines []styled.Line) error { return s.change(s.paint(lines), func() {}) }

// Note prints a sentence of ours.
func (s *Screen) Note(style styled.Style, format string, args ...any) {
	s.Print(styled.Fit(styled.Lines(fmt.Sprintf(format, args...), style), styled.Line.Wrap, s.Width())...)
}

// Write passes text on unchanged. While there is a live area it must be whole lines, as a log's are.
func (s *Screen) Write(text []byte) (int, error) { return len(text), s.change(string(text), func() {}) }

// Show prints lines, and replaces the upper part of the live area. The screen must be capable.
func (s *Screen) Show(lines, activity []styled.Line) {
	_ = s.change(s.paint(lines), func() { s.activity = activity })
}

// showEntry is Show for the lower part.
func (s *Screen) showEntry(lines []styled.Line, e *entry) {
	_ = s.change(s.paint(lines), func() { s.entry = e })
}

func (s *Screen) paint(lines []styled.Line) string {
	var b strings.Builder
	for _, line := range lines {
		b.WriteString(line.Paint(s.styles) + "\n")
	}
	if !s.IsTerminal() {
		return b.String()
	}
	return strings.Map(dropReordering, b.String())
}

// dropReordering drops Unicode's overrides, embeddings and isolates, with which a row can be made to read
// as something else. The marks of direction, which ordinary Arabic and Hebrew need, stay.
func dropReordering(r rune) rune {
	if '\u202a' <= r && r <= '\u202e' || '\u2066' <= r && r <= '\u2069' {
		return -1
	}
	return r
}

// change erases the live area, prints text, calls update, and draws the area again, all in one write.
func (s *Screen) change(text string, update func()) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	update()
	if s.capable {
		text = s.erase() + text + s.draw()
	}
	if s.raw {
		text = strings.ReplaceAll(text, "\n", "\r\n")
	}
	if text == "" {
		return nil
	}
	_, err := io.WriteString(s.out, text)
	return err
}

// erase counts rows at the present width, since a terminal that was made narrower has wrapped them anew.
func (s *Screen) erase() string {
	if s.above == nil || !isForeground(s.file) { // after Ctrl-Z the rows above the cursor are the shell's
		s.above = nil
		return ""
	}
	width, _ := s.size()
	rows := len(styled.Fit(s.above, styled.Line.Break, width))
	s.above = nil
	return up(rows-1) + eraseDown
}

func (s *Screen) draw() string {
	if s.entry == nil && len(s.activity) == 0 || !isForeground(s.file) {
		return ""
	}
	width, height := s.size()
	// The area takes half of the screen at most, because a row that has scrolled off cannot be erased.
	room := max(2, height/2)
	var typed []styled.Line
	var cursor position
	if s.entry != nil {
		typed, cursor = s.entry.rows(width-1, room-min(len(s.activity), 1))
	}
	rows := lastRows(s.activity, width-1, room-len(typed))
	if s.entry == nil {
		cursor = position{row: -1, before: rows[len(rows)-1]}
	}
	cursor.row += len(rows)
	rows = append(rows, typed...)
	s.above = append(slices.Clone(rows[:cursor.row]), cursor.before)
	if cursor.inText { // the cursor moves with the character under it
		s.above[cursor.row] = append(slices.Clone(cursor.before), styled.Span{Text: " "})
	}
	text := strings.TrimSuffix(s.paint(rows), "\n") + up(len(rows)-1-cursor.row) + "\r"
	if column := cursor.before.Width(); column > 0 {
		text += fmt.Sprintf("\x1b[%dC", column)
	}
	return text
}

// lastRows returns the end of lines, in at most count rows.
func lastRows(lines []styled.Line, width, count int) []styled.Line {
	rows := styled.Fit(lines[max(0, len(lines)-count):], styled.Line.Break, width)
	return rows[max(0, len(rows)-count):]
}

func up(rows int) string {
	if rows <= 0 {
		return ""
	}
	return fmt.Sprintf("\x1b[%dA", rows)
}

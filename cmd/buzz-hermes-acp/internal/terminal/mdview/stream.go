// Package mdview lays Markdown out for a terminal, while it is still being written.
package mdview

import (
	"strings"

	"github.com/yuin/goldmark/ast"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/terminal/styled"
	"buzz-hermes-acp/runtime/textutil"
)

// maxPiece is the most text that is parsed at once. It keeps the time linear, although an unfinished block
// is parsed again whenever it has grown, and although goldmark is quadratic on some inputs.
const maxPiece = 16 << 10

// Stream takes Markdown in pieces. Its zero value is ready.
type Stream struct {
	// Backticks keeps the marks around inline code, for a terminal without colours.
	Backticks bool

	pending string          // what has not been given out as final
	written strings.Builder // what follows pending
	at      position
}

// position is what a piece must know of the text before it.
type position struct {
	started bool // something has been given out, so a new block begins with a blank line
	// continues says that the piece's first block goes on from the last piece.
	continues bool
	// opening is put before the piece: the first line of the code block, or the head of the table, that it goes on with.
	opening string
	number  int // of the next item, if a numbered list goes on
}

// Write adds text.
func (s *Stream) Write(text string) { s.written.WriteString(styled.Safe(text)) }

// Take returns the lines that no later text can change, each only once, and a draft of those after them.
func (s *Stream) Take(width int) (final, draft []styled.Line) {
	s.pending += s.written.String()
	s.written.Reset()
	for {
		piece, _ := textutil.Cut(s.pending, maxPiece)
		full := len(piece) < len(s.pending)
		size, next := s.at.cut(piece, full)
		if size == 0 {
			return final, s.layOut(s.pending, width, false)
		}
		lines := s.layOut(piece[:size], width, next.continues)
		next.started = s.at.started || len(lines) > 0
		final, s.pending, s.at = append(final, lines...), s.pending[size:], next
	}
}

// End returns all the lines that are left.
func (s *Stream) End(width int) []styled.Line {
	final, draft := s.Take(width)
	*s = Stream{Backticks: s.Backticks}
	return append(final, draft...)
}

func (s *Stream) layOut(piece string, width int, goesOn bool) []styled.Line {
	l := layout{source: []byte(s.at.opening + piece), backticks: s.Backticks, at: s.at, goesOn: goesOn}
	lines := l.children(parseBlocks(l.source), width)
	if len(lines) > 0 && s.at.started && !s.at.continues {
		return append([]styled.Line{nil}, lines...)
	}
	return lines
}

// cut returns how many bytes at the start of a piece are final, and the position after them. That is never
// none of a full piece.
func (at position) cut(piece string, full bool) (size int, next position) {
	whole := strings.LastIndexByte(piece, '\n') + 1 // half a line may yet become anything
	source := at.opening + piece[:whole]
	lineOf := func(n ast.Node) int { return strings.LastIndexByte(source[:n.Pos()], '\n') + 1 }
	last := parseBlocks([]byte(source)).LastChild()
	if last != nil && last.PreviousSibling() != nil && lineOf(last) > len(at.opening) {
		return lineOf(last) - len(at.opening), position{}
	}
	switch block := last.(type) {
	case *ast.FencedCodeBlock:
		opening, _, _ := strings.Cut(source[lineOf(block):], "\n")
		next = position{continues: true, opening: opening + "\n"}
		switch n := block.Lines().Len(); {
		case n > 1: // the last line stays behind, so that the rest is never an empty block
			return strings.LastIndexByte(source[:block.Lines().At(n-1).Start], '\n') + 1 - len(at.opening), next
		case !full:
		case n == 1:
			return block.Lines().At(0).Stop - len(at.opening), next
		case whole == 0:
			return len(piece), next
		case lineOf(block)+len(next.opening) == len(source): // it has not been closed
			return whole, next
		}
	case *ast.List:
		if n := block.ChildCount(); n > 1 {
			return lineOf(block.LastChild()) - len(at.opening), position{continues: true, number: at.firstNumber(block) + n - 1}
		}
	case *ast.Paragraph:
		if rows := linesOf(block, []byte(source)); full && whole > 0 && tableStart(rows) == 0 && len(rows[0])+len(rows[1]) < maxPiece {
			return whole, position{continues: true, opening: rows[0] + "\n" + rows[1] + "\n"}
		}
	}
	switch {
	case !full:
		return 0, at
	case whole == 0:
		return len(piece), position{continues: true}
	}
	return whole, position{continues: true}
}

// firstNumber returns the number of a list's first item.
func (at position) firstNumber(list *ast.List) int {
	if at.number > 0 && isFirst(list) {
		return at.number
	}
	return list.Start
}

// isFirst and isLast report whether a block begins or ends its piece.
func isFirst(n ast.Node) bool {
	return n.Parent().Kind() == ast.KindDocument && n.PreviousSibling() == nil
}
func isLast(n ast.Node) bool { return n.Parent().Kind() == ast.KindDocument && n.NextSibling() == nil }

package mdview

import (
	"unicode"
	"unicode/utf8"

	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/text"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/terminal/styled"
)

// emphasisParser departs from CommonMark where that would show 2*3*4 as 234 or __init__ as init, and where
// it would miss the emphasis in Chinese and Japanese, which have no space beside their punctuation.
type emphasisParser struct{ parser.InlineParser }

func (p emphasisParser) Parse(parent ast.Node, block text.Reader, pc parser.Context) ast.Node {
	before := block.PrecendingCharacter()
	node := p.InlineParser.Parse(parent, block, pc)
	marks, ok := node.(*parser.Delimiter)
	if !ok {
		return node
	}
	after, _ := utf8.DecodeRune(block.Source()[marks.Segment.Stop:])
	switch {
	case marks.Char == '_':
		if marks.Length > 1 {
			marks.CanOpen, marks.CanClose = false, false
		}
	case endsOperand(before) && !isWide(after):
		marks.CanOpen = false
	case isWide(before) && isWide(after):
		marks.CanOpen, marks.CanClose = true, true
	}
	return marks
}

func endsOperand(r rune) bool {
	return r == ')' || r == ']' || !isWide(r) && (unicode.IsLetter(r) || unicode.IsDigit(r))
}

func isWide(r rune) bool { return r > unicode.MaxASCII && styled.Width(string(r)) > 1 }

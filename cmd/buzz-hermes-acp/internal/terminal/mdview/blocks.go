package mdview

import (
	"strconv"
	"strings"
	"sync"

	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/text"
	"github.com/yuin/goldmark/util"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/terminal/styled"
)

const (
	// minWidth is the least room that quotes and lists leave for their text. Deeper ones are not indented.
	minWidth = 10
	// ruleWidth is the length of the lines around code, and of a thematic break.
	ruleWidth = 40
)

// blockParser leaves out HTML and link definitions, so that they are shown as they were written.
var blockParser = sync.OnceValue(func() parser.Parser {
	return parser.NewParser(parser.WithBlockParsers(ranked[parser.BlockParser](
		parser.NewSetextHeadingParser(), parser.NewThematicBreakParser(), parser.NewListParser(), parser.NewListItemParser(),
		parser.NewCodeBlockParser(), parser.NewATXHeadingParser(), parser.NewFencedCodeBlockParser(),
		parser.NewBlockquoteParser(), parser.NewParagraphParser(),
	)...))
})

func parseBlocks(source []byte) ast.Node { return blockParser().Parse(text.NewReader(source)) }

func ranked[T any](parsers ...T) (values []util.PrioritizedValue) {
	for i, p := range parsers {
		values = append(values, util.Prioritized(p, i))
	}
	return values
}

// linesOf returns a block's lines without their line feeds.
func linesOf(block ast.Node, source []byte) []string {
	lines := make([]string, block.Lines().Len())
	for i := range lines {
		segment := block.Lines().At(i)
		lines[i] = strings.TrimSuffix(string(segment.Value(source)), "\n")
	}
	return lines
}

// layout turns the blocks of one piece into lines.
type layout struct {
	source    []byte
	backticks bool
	at        position
	goesOn    bool // the last block goes on in the next piece
}

// children lays out the blocks within parent. Blank lines part them, except in a list.
func (l layout) children(parent ast.Node, width int) (lines []styled.Line) {
	for block := parent.FirstChild(); block != nil; block = block.NextSibling() {
		if len(lines) > 0 && parent.Kind() != ast.KindListItem {
			lines = append(lines, nil)
		}
		lines = append(lines, l.block(block, width)...)
	}
	return lines
}

func (l layout) block(node ast.Node, width int) []styled.Line {
	switch block := node.(type) {
	case *ast.Heading:
		style := styled.Bold
		if block.Level <= 2 {
			style |= styled.Underline
		}
		return l.prose(linesOf(block, l.source), style, width)
	case *ast.ThematicBreak:
		return []styled.Line{rule("", width)}
	case *ast.FencedCodeBlock:
		return l.code(block, string(block.Language(l.source)), width)
	case *ast.CodeBlock:
		return l.code(block, "", width)
	case *ast.Blockquote:
		bar := styled.Span{Text: "│ ", Style: styled.Dim}
		return l.nested(block, bar, bar, width)
	case *ast.List:
		return l.list(block, width)
	}
	lines := linesOf(node, l.source)
	start := tableStart(lines)
	if start < 0 {
		return l.prose(lines, styled.Plain, width)
	}
	return append(l.prose(lines[:start], styled.Plain, width), l.table(lines[start:], width)...)
}

func (l layout) prose(lines []string, style styled.Style, width int) []styled.Line {
	if len(lines) == 0 {
		return nil
	}
	return styled.Fit(l.inline(strings.Join(lines, "\n"), style), styled.Line.Wrap, width)
}

// code neither indents nor wraps, so that what is copied from the screen is what the model wrote.
func (l layout) code(block ast.Node, language string, width int) (lines []styled.Line) {
	if l.at.opening == "" || !isFirst(block) {
		lines = append(lines, rule(language, width))
	}
	for _, line := range linesOf(block, l.source) {
		lines = append(lines, styled.Text(line, styled.Cyan))
	}
	if !l.goesOn || !isLast(block) {
		lines = append(lines, rule("", width))
	}
	return lines
}

func rule(label string, width int) styled.Line {
	if label != "" {
		label = "── " + label + " "
	}
	return styled.Text(label+strings.Repeat("─", max(0, min(width, ruleWidth)-styled.Width(label))), styled.Dim)
}

func (l layout) list(list *ast.List, width int) (lines []styled.Line) {
	number := l.at.firstNumber(list)
	for item := list.FirstChild(); item != nil; item = item.NextSibling() {
		marker := "• "
		if list.IsOrdered() {
			marker = strconv.Itoa(number) + ". "
			number++
		}
		lines = append(lines, l.nested(item, styled.Span{Text: marker}, styled.Span{Text: strings.Repeat(" ", styled.Width(marker))}, width)...)
	}
	return lines
}

// nested lays out a quote or an item, with first before its first line and rest before the others.
func (l layout) nested(parent ast.Node, first, rest styled.Span, width int) []styled.Line {
	inner := width - styled.Width(first.Text)
	if inner < minWidth {
		return l.children(parent, width)
	}
	lines := l.children(parent, inner)
	if len(lines) == 0 {
		lines = []styled.Line{nil}
	}
	return styled.Indent(lines, first, rest)
}

package mdview

import (
	"html"
	"strings"
	"sync"

	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/text"
	"github.com/yuin/goldmark/util"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/terminal/styled"
	"buzz-hermes-acp/runtime/textutil"
)

// escapeOrEntity leaves out the escapes that are more often part of a Windows path, a pattern or a formula.
var escapeOrEntity = textutil.Pattern("\\\\[*_`#<>~&]|&#?\\w{1,32};")

var inlineParser = sync.OnceValue(func() parser.Parser {
	return parser.NewParser(
		parser.WithBlockParsers(ranked(parser.NewParagraphParser())...),
		parser.WithInlineParsers(ranked[parser.InlineParser](
			parser.NewCodeSpanParser(), parser.NewLinkParser(), parser.NewAutoLinkParser(), emphasisParser{parser.NewEmphasisParser()},
		)...),
	)
})

// inline styles the text of a paragraph, a heading or a cell. It keeps the line breaks, as chat programs do.
func (l layout) inline(source string, style styled.Style) []styled.Line {
	w := inlineWriter{source: []byte(source), backticks: l.backticks, lines: []styled.Line{nil}}
	w.children(inlineParser().Parse(text.NewReader(w.source)), style)
	return w.lines
}

type inlineWriter struct {
	source    []byte
	backticks bool
	lines     []styled.Line
}

func (w *inlineWriter) write(text string, style styled.Style) {
	last := &w.lines[len(w.lines)-1]
	*last = append(*last, styled.Span{Text: strings.ReplaceAll(text, "\n", " "), Style: style})
}

func (w *inlineWriter) children(parent ast.Node, style styled.Style) {
	for child := parent.FirstChild(); child != nil; child = child.NextSibling() {
		switch node := child.(type) {
		case *ast.Text:
			w.text(node, style)
		case *ast.CodeSpan:
			w.code(node, style)
		case *ast.Emphasis:
			w.emphasis(node, style)
		case *ast.AutoLink:
			w.write(string(node.Label(w.source)), style|styled.Underline)
		case *ast.Link:
			w.link(node, node.Destination, style)
		case *ast.Image:
			w.link(node, node.Destination, style)
		default:
			w.children(node, style)
		}
	}
}

func (w *inlineWriter) text(node *ast.Text, style styled.Style) {
	if node.IsRaw() {
		w.write(string(node.Value(w.source)), style)
	} else {
		w.write(unescape(node.Value(w.source)), style)
	}
	if node.SoftLineBreak() || node.HardLineBreak() {
		w.lines = append(w.lines, nil)
	}
}

func unescape(text []byte) string {
	return escapeOrEntity().ReplaceAllStringFunc(string(text), func(match string) string {
		if match[0] == '\\' {
			return match[1:]
		}
		return html.UnescapeString(match)
	})
}

func (w *inlineWriter) code(node *ast.CodeSpan, style styled.Style) {
	if w.backticks {
		w.write("`", style)
		defer w.write("`", style)
	}
	w.children(node, style|styled.Cyan)
}

func (w *inlineWriter) emphasis(node *ast.Emphasis, style styled.Style) {
	if node.Level == 1 {
		w.children(node, style|styled.Italic)
	} else {
		w.children(node, style|styled.Bold)
	}
}

// link always shows the address, since a label may claim any other.
func (w *inlineWriter) link(node ast.Node, destination []byte, style styled.Style) {
	address := string(util.UnescapePunctuations(destination))
	label := inlineWriter{source: w.source, lines: []styled.Line{nil}}
	if only, ok := node.FirstChild().(*ast.Text); ok && node.ChildCount() == 1 {
		label.text(only, style)
	}
	if !node.HasChildren() || label.lines[0].String() == address {
		w.write(address, style|styled.Underline)
		return
	}
	w.children(node, style)
	w.write(" (", style)
	w.write(address, style|styled.Underline)
	w.write(")", style)
}

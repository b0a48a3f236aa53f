package markdown

import (
	"bytes"
	"strings"

	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/text"
	"github.com/yuin/goldmark/util"
)

// maxDepth bounds the nesting of quotes, lists and list items, each of which rereads its line.
// Markers nested deeper are read as text.
const maxDepth = 24

// fence is a fenced code block, as offsets into its text.
type fence struct {
	start   int // of the opening line, including any quote or list markers
	marker  int // the opening backticks or tildes
	body    int
	closing int // of the closing line; equal to end if there is none
	end     int // after the last line's line feed
}

// parseBlocks finds the block structure of source. It leaves out goldmark's inline and link
// reference parsers, which take quadratic time on some inputs, and reads HTML as paragraphs.
func parseBlocks(source string) (ast.Node, []fence) {
	fences := &fenceRecorder{BlockParser: parser.NewFencedCodeBlockParser()}
	blocks := []parser.BlockParser{
		parser.NewSetextHeadingParser(), parser.NewThematicBreakParser(),
		depthLimited{parser.NewListParser()}, parser.NewListItemParser(),
		parser.NewCodeBlockParser(), parser.NewATXHeadingParser(), fences,
		depthLimited{parser.NewBlockquoteParser()}, parser.NewParagraphParser(),
	}
	ranked := make([]util.PrioritizedValue, len(blocks))
	work := maxWork
	for i, block := range blocks {
		ranked[i] = util.Prioritized(workLimited{block, &work}, i)
	}
	document := parser.NewParser(parser.WithBlockParsers(ranked...)).Parse(text.NewReader([]byte(source)))
	return document, fences.found
}

// maxWork bounds the memory of one parse. A block costs blockWork, and each further line of it one.
// That is enough for 50,000 paragraphs, and what follows them is read as text.
const maxWork, blockWork = 550_000, 10

// workLimited is a parser that stops when the work that it shares with the others is used up.
type workLimited struct {
	parser.BlockParser
	left *int
}

func (w workLimited) Open(parent ast.Node, reader text.Reader, pc parser.Context) (ast.Node, parser.State) {
	if *w.left <= 0 {
		return nil, parser.NoChildren
	}
	node, state := w.BlockParser.Open(parent, reader, pc)
	if node != nil {
		*w.left -= blockWork
	}
	return node, state
}

func (w workLimited) Continue(node ast.Node, reader text.Reader, pc parser.Context) parser.State {
	*w.left--
	if *w.left < 0 {
		return parser.Close
	}
	return w.BlockParser.Continue(node, reader, pc)
}

// depthLimited is a parser of container blocks that keeps to maxDepth.
type depthLimited struct{ parser.BlockParser }

func (s depthLimited) Open(parent ast.Node, reader text.Reader, pc parser.Context) (ast.Node, parser.State) {
	depth := 0
	for n := parent; n != nil; n = n.Parent() {
		depth++
	}
	if depth > maxDepth {
		return nil, parser.NoChildren
	}
	return s.BlockParser.Open(parent, reader, pc)
}

// fenceRecorder notes where fences open and close, which goldmark's tree does not keep.
type fenceRecorder struct {
	parser.BlockParser
	found []fence
}

func (r *fenceRecorder) Open(parent ast.Node, reader text.Reader, pc parser.Context) (ast.Node, parser.State) {
	_, line := reader.PeekLine()
	node, state := r.BlockParser.Open(parent, reader, pc)
	if source := reader.Source(); node != nil {
		r.found = append(r.found, fence{
			start:  bytes.LastIndexByte(source[:line.Start], '\n') + 1,
			marker: line.Start + bytes.IndexAny(source[line.Start:], "`~"),
			body:   line.Stop, closing: line.Stop, end: line.Stop,
		})
	}
	return node, state
}

func (r *fenceRecorder) Continue(node ast.Node, reader text.Reader, pc parser.Context) parser.State {
	_, line := reader.PeekLine()
	state := r.BlockParser.Continue(node, reader, pc)
	f := &r.found[len(r.found)-1]
	f.end = line.Stop
	if state&parser.Close == 0 {
		f.closing = line.Stop
	}
	return state
}

// indent returns what starts a line that stays within the quotes and list items around f.
func (f fence) indent(source string) string {
	return strings.Map(func(r rune) rune {
		if r == '>' || r == '\t' {
			return r
		}
		return ' '
	}, source[f.start:f.marker])
}

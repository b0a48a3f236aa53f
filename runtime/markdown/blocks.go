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

// leaf is a block that holds text, and is not fenced.
type leaf struct {
	Span
	indentedCode bool
}

// parseBlocks finds the block structure of source. It returns the fences, and gives each other leaf
// to visit, which may be nil. A tree takes up to a hundred times the memory of its text, so the source is parsed in pieces.
func parseBlocks(source string, visit func(leaf)) (fences []fence) {
	data := []byte(source)
	for start := 0; start < len(data); {
		p := parsePiece(data[start:])
		for _, f := range p.fences {
			if f.start < p.end {
				fences = append(fences, fence{start + f.start, start + f.marker, start + f.body, start + f.closing, start + f.end})
			}
		}
		if visit != nil {
			p.visitLeaves(p.document, start, visit)
		}
		start += p.end
	}
	return fences
}

// The memory that a parse takes is counted in units of work: blockWork for a block, and one for each further line of it.
const (
	blockWork = 10
	// pieceWork is the work after which a piece ends, as soon as a block begins at the top level.
	pieceWork = 5_000
	// A piece that cannot end has freeWork, and one more for each bytesPerWork of the text, up to maxWork.
	// What follows is read as prose.
	freeWork, bytesPerWork, maxWork = 50_000, 4, 550_000
)

// piece is the parse of the start of a text. It ends where a block begins that no other holds, or an
// item of such a list, since the rest then reads the same on its own.
type piece struct {
	text.Reader
	document ast.Node
	fences   []fence
	end      int // the tree and the fences may go one line further

	work, workLimit int
}

// parsePiece leaves out goldmark's inline and link reference parsers, which take quadratic time on
// some inputs, and reads HTML as paragraphs.
func parsePiece(source []byte) *piece {
	p := &piece{Reader: text.NewReader(source), end: len(source), workLimit: min(freeWork+len(source)/bytesPerWork, maxWork)}
	fences := &fenceRecorder{BlockParser: parser.NewFencedCodeBlockParser()}
	blocks := []parser.BlockParser{
		parser.NewSetextHeadingParser(), parser.NewThematicBreakParser(),
		depthLimited{parser.NewListParser()}, parser.NewListItemParser(),
		parser.NewCodeBlockParser(), parser.NewATXHeadingParser(), fences,
		depthLimited{parser.NewBlockquoteParser()}, parser.NewParagraphParser(),
	}
	ranked := make([]util.PrioritizedValue, len(blocks))
	for i, block := range blocks {
		ranked[i] = util.Prioritized(workLimited{block, p}, i)
	}
	p.document = parser.NewParser(parser.WithBlockParsers(ranked...)).Parse(p)
	p.fences = fences.found
	return p
}

// AdvanceLine skips the rest of the source once the piece's end is known.
func (p *piece) AdvanceLine() {
	if size := len(p.Source()); p.end < size {
		line, _ := p.Position()
		p.SetPosition(line, text.NewSegment(size, size))
	}
	p.Reader.AdvanceLine()
}

// visitLeaves visits those within n, for a piece that starts at offset.
func (p *piece) visitLeaves(n ast.Node, offset int, visit func(leaf)) {
	if lines := n.Lines(); lines.Len() > 0 && n.Kind() != ast.KindFencedCodeBlock && lines.At(0).Start < p.end {
		visit(leaf{Span{offset + lines.At(0).Start, offset + lines.At(lines.Len()-1).Stop}, n.Kind() == ast.KindCodeBlock})
	}
	for child := n.FirstChild(); child != nil; child = child.NextSibling() {
		if child.Type() == ast.TypeBlock {
			p.visitLeaves(child, offset, visit)
		}
	}
}

// workLimited is a parser that counts its work against a piece's.
type workLimited struct {
	parser.BlockParser
	piece *piece
}

func (w workLimited) Open(parent ast.Node, reader text.Reader, pc parser.Context) (ast.Node, parser.State) {
	p := w.piece
	if p.work >= p.workLimit {
		return nil, parser.NoChildren
	}
	_, line := reader.PeekLine()
	node, state := w.BlockParser.Open(parent, reader, pc)
	if node == nil {
		return nil, state
	}
	topLevel := parent.Kind() == ast.KindDocument || parent.Kind() == ast.KindList && parent.Parent().Kind() == ast.KindDocument
	underline := state&parser.RequireParagraph != 0 // it belongs to the lines above it
	if p.work >= pieceWork && topLevel && !underline {
		p.end = bytes.LastIndexByte(p.Source()[:line.Start], '\n') + 1
	}
	p.work += blockWork
	return node, state
}

func (w workLimited) Continue(node ast.Node, reader text.Reader, pc parser.Context) parser.State {
	w.piece.work++
	if w.piece.work > w.piece.workLimit {
		return parser.Close
	}
	// Only a block's first and last lines are read. Indented code needs all, to drop the blank ones at its end.
	if lines := node.Lines(); lines.Len() > 2 && node.Kind() != ast.KindCodeBlock {
		lines.Set(1, lines.At(lines.Len()-1))
		lines.SetSliced(0, 2)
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

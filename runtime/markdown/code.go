package markdown

import (
	"cmp"
	"iter"
	"slices"
	"strings"

	"github.com/yuin/goldmark/ast"
)

// Span is the byte range text[Start:End].
type Span struct{ Start, End int }

// CodeSpans returns the ranges of fenced, indented and inline code, ascending and disjoint.
// A range includes its backticks or tildes, but not a block's last line feed.
func CodeSpans(text string) []Span {
	if !strings.ContainsAny(text, "`\t") && !strings.Contains(text, "~~~") && !strings.Contains(text, "    ") {
		return nil
	}
	document, fences := parseBlocks(text)
	var spans []Span
	block := func(start, end int) {
		spans = append(spans, Span{start, start + len(strings.TrimRight(text[start:end], "\r\n"))})
	}
	for _, f := range fences {
		block(f.marker, f.end)
	}
	var visit func(ast.Node)
	visit = func(n ast.Node) {
		if lines := n.Lines(); lines.Len() > 0 && n.Kind() != ast.KindFencedCodeBlock {
			start, end := lines.At(0).Start, lines.At(lines.Len()-1).Stop
			if n.Kind() == ast.KindCodeBlock {
				block(start, end)
			} else {
				spans = appendInline(spans, text[start:end], start)
			}
		}
		for child := n.FirstChild(); child != nil; child = child.NextSibling() {
			if child.Type() == ast.TypeBlock {
				visit(child)
			}
		}
	}
	visit(document)
	slices.SortFunc(spans, func(a, b Span) int { return cmp.Compare(a.Start, b.Start) })
	return spans
}

// appendInline adds the code spans of one paragraph, which starts at offset. A run of backticks
// is closed by the next run of the same length, and is plain text if there is none.
func appendInline(spans []Span, paragraph string, offset int) []Span {
	if !strings.Contains(paragraph, "`") {
		return spans
	}
	ends := map[int][]int{} // by the length of the run
	for run := range backticks(paragraph) {
		ends[run.End-run.Start] = append(ends[run.End-run.Start], run.End)
	}
	done := 0
	for run := range backticks(paragraph) {
		if run.Start < done {
			continue
		}
		before := paragraph[done:run.Start]
		run.Start += (len(before) - len(strings.TrimRight(before, `\`))) % 2 // an escaped backtick opens nothing
		closers := ends[run.End-run.Start]
		if i, _ := slices.BinarySearch(closers, run.End+1); i < len(closers) {
			done = closers[i]
			spans = append(spans, Span{offset + run.Start, offset + done})
		}
	}
	return spans
}

// backticks yields each run of backticks in text.
func backticks(text string) iter.Seq[Span] {
	return func(yield func(Span) bool) {
		for end := 0; ; {
			i := strings.IndexByte(text[end:], '`')
			if i < 0 {
				return
			}
			start := end + i
			end = len(text) - len(strings.TrimLeft(text[start:], "`"))
			if !yield(Span{start, end}) {
				return
			}
		}
	}
}

// Covers reports whether one of the spans, which are in order, holds a position.
func Covers(spans []Span, at int) bool {
	i, _ := slices.BinarySearchFunc(spans, at+1, func(s Span, end int) int { return s.End - end })
	return i < len(spans) && spans[i].Start <= at
}

package markdown

import (
	"cmp"
	"iter"
	"slices"
	"strings"
)

// Span is the byte range text[Start:End].
type Span struct{ Start, End int }

// CodeSpans returns the ranges of fenced, indented and inline code, ascending and disjoint.
// A range includes its backticks or tildes, but not a block's last line feed.
func CodeSpans(text string) []Span {
	if !strings.ContainsAny(text, "`\t") && !strings.Contains(text, "~~~") && !strings.Contains(text, "    ") {
		return nil
	}
	var spans []Span
	block := func(start, end int) {
		spans = append(spans, Span{start, start + len(strings.TrimRight(text[start:end], "\r\n"))})
	}
	fences := parseBlocks(text, func(l leaf) {
		if l.indentedCode {
			block(l.Start, l.End)
		} else {
			spans = appendInline(spans, text[l.Start:l.End], l.Start)
		}
	})
	for _, f := range fences {
		block(f.marker, f.end)
	}
	slices.SortFunc(spans, func(a, b Span) int { return cmp.Compare(a.Start, b.Start) })
	return spans
}

// appendInline adds the code spans of one paragraph, which starts at offset. A run of backticks
// is closed by the next run of the same length, and is plain text if there is none.
func appendInline(spans []Span, paragraph string, offset int) []Span {
	if !strings.Contains(paragraph, "`") {
		return spans
	}
	lastEnd := map[int]int{} // by the length of the run, so that no search for a closing run is in vain
	for run := range backticks(paragraph) {
		lastEnd[run.End-run.Start] = run.End
	}
	var opener Span
	done := 0
	for run := range backticks(paragraph) {
		if opener == (Span{}) {
			before := paragraph[done:run.Start]
			run.Start += (len(before) - len(strings.TrimRight(before, `\`))) % 2 // an escaped backtick opens nothing
			if lastEnd[run.End-run.Start] > run.End {
				opener = run
			}
		} else if run.End-run.Start == opener.End-opener.Start {
			spans = append(spans, Span{offset + opener.Start, offset + run.End})
			opener, done = Span{}, run.End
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

package markdown

import (
	"sort"
	"strings"
	"unicode/utf8"
)

// Split cuts text into one or more parts of at most limit bytes, at a paragraph break if it can,
// else after a line, a word or a character. A limit below 4, the longest character, counts as 4.
//
// A fenced block that is cut is closed, and reopened with its info string, unless its fence lines
// would fill over three quarters of a part. Nothing else is added or lost, white space included.
func Split(text string, limit int) []string {
	limit = max(limit, utf8.UTFMax)
	if len(text) <= limit {
		return []string{text}
	}
	fenceCuts := fenceCutsOf(text, limit)
	var parts []string
	pos, opening := 0, ""
	for len(opening)+len(text)-pos > limit {
		end := pos + limit - len(opening)
		cut, closer, opener := boundary(text, pos, end), "", ""
		if i := sort.Search(len(fenceCuts), func(i int) bool { return fenceCuts[i].end > cut }); i < len(fenceCuts) && fenceCuts[i].start < cut {
			cut, closer, opener = fenceCuts[i].cut(text, pos, end)
		}
		parts = append(parts, opening+text[pos:cut]+closer)
		pos, opening = cut, opener
	}
	if pos < len(text) {
		parts = append(parts, opening+text[pos:])
	}
	return parts
}

// fenceCut is a fenced block with the lines that close and reopen it where it is cut.
type fenceCut struct {
	fence
	prefix, opener, closer string
}

func fenceCutsOf(text string, limit int) []fenceCut {
	if !strings.Contains(text, "```") && !strings.Contains(text, "~~~") {
		return nil
	}
	fences := parseBlocks(text, nil)
	var fenceCuts []fenceCut
	for _, f := range fences {
		line, prefix := text[f.marker:f.body], f.indent(text)
		marker := line[:len(line)-len(strings.TrimLeft(line, line[:1]))]
		s := fenceCut{fence: f, prefix: prefix, opener: prefix + line, closer: prefix + marker}
		overhead := len(s.opener) + len(prefix) + max(1+len(s.closer), f.end-f.closing)
		if limit-overhead >= max(limit/4, utf8.UTFMax) {
			fenceCuts = append(fenceCuts, s)
		}
	}
	return fenceCuts
}

// cut ends a part that starts at pos, may reach end, and would have ended inside the block.
func (s fenceCut) cut(text string, pos, end int) (at int, closer, opener string) {
	if s.end <= end {
		return s.end, "", ""
	}
	from, to := max(pos, s.body), min(end-1-len(s.closer), s.closing-1)
	if s.start > pos && (s.start-pos >= (end-pos)/4 || to-from < utf8.UTFMax) {
		return s.start, "", ""
	}
	at = boundary(text, from, to)
	if text[at-1] == '\n' {
		return at, s.closer, s.opener
	}
	return at, "\n" + s.closer, s.opener + s.prefix
}

// boundary returns the best place to cut in (from, to], where to < len(text). It passes over
// breaks in the first quarter, which would make needlessly short parts.
func boundary(text string, from, to int) int {
	floor := from + (to-from)/4
	window := text[floor:to]
	if i := max(after(window, "\n\n"), after(window, "\n\r\n")); i > 0 {
		return floor + i
	}
	if i := after(window, "\n"); i > 0 {
		return floor + i
	}
	for i := to; i > floor; i-- {
		if (text[i-1] == ' ' || text[i-1] == '\t') && makesNoFence(text[from:], i-from) {
			return i
		}
	}
	for i := to; i > floor; i-- {
		if makesNoFence(text[from:], i-from) {
			return i
		}
	}
	for i := to; i > max(from, to-utf8.UTFMax); i-- {
		if utf8.RuneStart(text[i]) {
			return i
		}
	}
	return to
}

// after returns the offset after the last separator in text, or 0.
func after(text, separator string) int {
	if i := strings.LastIndex(text, separator); i >= 0 {
		return i + len(separator)
	}
	return 0
}

// makesNoFence reports whether text can be cut at i, within a line, without either half of that
// line becoming a fence that opens or closes a block.
func makesNoFence(text string, i int) bool {
	if !utf8.RuneStart(text[i]) || strings.Contains("`~ \t\r\n", text[i:i+1]) {
		return false
	}
	before := strings.TrimRight(text[:i], "`~ \t")
	if marks := text[len(before):i]; !strings.Contains(marks, "```") && !strings.Contains(marks, "~~~") {
		return true
	}
	return before != "" && !strings.HasSuffix(before, "\n") && !strings.HasSuffix(before, ">")
}

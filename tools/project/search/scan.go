package search

import (
	"bytes"
	"context"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"buzz-hermes-acp/runtime/secret"
)

const (
	// blockSize is how much is read at once. As in ripgrep, a file ends at the first block that holds a NUL byte.
	blockSize = 64 << 10
	// maxHeldLine bounds memory: a longer line is matched in pieces, each as if it were the whole line.
	maxHeldLine = 4 << 20
	// maxText is how much of a line a match shows.
	maxText = 300
)

// scanner finds the matching lines of one file after another. Each worker has its own.
type scanner struct {
	secrets   secret.Set
	pattern   *pattern
	automaton *automaton
	buffer    []byte
	next      []int // where each needle next occurs in the lines being searched
}

// newScanner takes a nil pattern for a listing, which reads no file.
func newScanner(p *pattern, secrets secret.Set) *scanner {
	if p == nil {
		return &scanner{}
	}
	return &scanner{secrets: secrets, pattern: p, automaton: newAutomaton(p.program)}
}

// fileScan is the progress through one file.
type fileScan struct {
	*scanner
	path    string
	limit   int
	line    int // the number of the line at the start of the buffer
	cutLine int // the number of the latest line that is matched in pieces
	matches []Match
}

// scan returns the matches in a file, and stops once it has more than limit. A read error ends the file.
func (s *scanner) scan(ctx context.Context, file io.Reader, path string, limit int) []Match {
	f := fileScan{scanner: s, path: path, limit: limit, line: 1}
	s.buffer = s.buffer[:0]
	block, atEnd := s.read(file)
	if len(block) > 0 && block[0] >= 0xef { // The file may start with a byte order mark.
		file = transform.NewReader(io.MultiReader(strings.NewReader(string(block)), file), unicode.BOMOverride(transform.Nop))
		s.buffer = s.buffer[:0]
		block, atEnd = s.read(file)
	}
	for bytes.IndexByte(block, 0) < 0 && ctx.Err() == nil {
		switch {
		case atEnd:
			f.searchLines(s.buffer)
			return f.matches
		case bytes.IndexByte(block, '\n') >= 0:
			end := bytes.LastIndexByte(s.buffer, '\n') + 1
			f.line += bytes.Count(f.searchLines(s.buffer[:end]), []byte{'\n'})
			s.drop(end)
		case len(s.buffer) > maxHeldLine:
			f.cutLine = f.line
			f.searchLines(s.buffer)
			f.line = f.cutLine
			s.drop(characterStart(s.buffer, len(s.buffer)-maxText)) // the pieces overlap, for a match at the seam
		}
		if len(f.matches) > limit {
			break
		}
		block, atEnd = s.read(file)
	}
	return f.matches
}

// read adds a block to the buffer.
func (s *scanner) read(file io.Reader) (block []byte, atEnd bool) {
	held := len(s.buffer)
	s.buffer = slices.Grow(s.buffer, blockSize)
	n, err := io.ReadFull(file, s.buffer[held:held+blockSize])
	s.buffer = s.buffer[:held+n]
	return s.buffer[held:], err != nil
}

func (s *scanner) drop(n int) {
	s.buffer = s.buffer[:copy(s.buffer, s.buffer[n:])]
}

// searchLines searches whole lines. It returns the end of text whose lines f.line does not yet count.
func (f *fileScan) searchLines(text []byte) (uncounted []byte) {
	f.next = f.next[:0]
	for range f.pattern.needles {
		f.next = append(f.next, -1)
	}
	for at := 0; ; f.line++ {
		found := at
		if len(f.next) > 0 {
			found = f.nextNeedle(text, at)
		}
		if found == len(text) || len(f.matches) > f.limit {
			return text[at:]
		}
		start := at + bytes.LastIndexByte(text[at:found], '\n') + 1
		f.line += bytes.Count(text[at:start], []byte{'\n'})
		line, rest, _ := bytes.Cut(text[start:], []byte{'\n'})
		line, at = bytes.TrimSuffix(line, []byte{'\r'}), len(text)-len(rest)
		if f.automaton.mayMatch(line) && f.pattern.re.Match(line) && !f.holdsSecret(string(line)) {
			f.report(line)
		}
	}
}

func (f *fileScan) holdsSecret(line string) bool {
	if f.line == f.cutLine {
		return f.secrets.MaskPiece(line) != line
	}
	return f.secrets.Mask(line) != line
}

// nextNeedle returns the offset of the first needle at or after from, or len(text).
func (s *scanner) nextNeedle(text []byte, from int) int {
	for i, n := range s.pattern.needles {
		if s.next[i] < from {
			s.next[i] = n.index(text, from)
		}
	}
	return slices.Min(s.next)
}

// report records a matching line, once. An ellipsis marks each end that is cut.
func (f *fileScan) report(line []byte) {
	if n := len(f.matches); n > 0 && f.matches[n-1].Line == f.line {
		return
	}
	end := min(max(f.pattern.re.FindIndex(line)[0]+2*maxText/3, maxText), len(line))
	start, end := characterStart(line, max(end-maxText, 0)), characterStart(line, end)
	text := strings.ToValidUTF8(string(line[start:end]), string(utf8.RuneError))
	if start > 0 {
		text = "…" + text
	}
	if end < len(line) {
		text += "…"
	}
	if !utf8.Valid(line[start:end]) {
		text += " [this line is not UTF-8]"
	}
	f.matches = append(f.matches, Match{f.path, f.line, text})
}

// characterStart moves an offset back to the start of the character that it is in.
func characterStart(text []byte, offset int) int {
	for i := offset; i >= 0 && i > offset-utf8.UTFMax && i < len(text); i-- {
		if utf8.RuneStart(text[i]) {
			return i
		}
	}
	return offset
}

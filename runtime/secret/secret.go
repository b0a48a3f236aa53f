// Package secret keeps known secrets out of text that leaves the process.
package secret

import (
	"cmp"
	"io"
	"slices"
	"strings"
)

// Placeholder stands where a secret was.
const Placeholder = "[secret]"

// minLength is the length below which a value is too likely to be ordinary text to be masked. It
// is also how much of a secret's start a [Stream] lets through before it holds text back.
const minLength = 8

// Set is a set of secrets, matched without regard to ASCII case. The zero value is empty.
type Set struct {
	values   []string  // lower case, longest first
	changing *Changing // may be nil
}

// With returns a set that also holds values.
func (s Set) With(values ...string) Set {
	all := slices.Clone(s.values)
	for _, v := range values {
		if len(v) >= minLength {
			all = append(all, lower(v))
		}
	}
	return Set{longestFirst(all), s.changing}
}

func longestFirst(values []string) []string {
	slices.SortFunc(values, func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) })
	return slices.Compact(values)
}

// Union returns a set that also holds the fixed secrets of other.
func (s Set) Union(other Set) Set { return s.With(other.values...) }

// Mask replaces every secret in text.
func (s Set) Mask(text string) string { return s.maskFrom(text, 0) }

// maskFrom masks text[start:], in which a secret may have begun before start.
func (s Set) maskFrom(text string, start int) string {
	hidden := s.find(text)
	if hidden == nil {
		return text[start:]
	}
	var out strings.Builder
	for i := start; i < len(text); i++ {
		if !hidden[i] {
			out.WriteByte(text[i])
		} else if i == start || !hidden[i-1] {
			out.WriteString(Placeholder)
		}
	}
	return out.String()
}

// Split cuts text at both ends of each secret. The pieces at odd indexes are what [Set.Mask] hides.
func (s Set) Split(text string) (pieces []string) {
	start, inSecret := 0, false
	for i, hidden := range s.find(text) {
		if hidden != inSecret {
			pieces = append(pieces, text[start:i])
			start, inSecret = i, hidden
		}
	}
	return append(pieces, text[start:])
}

// find says of each byte of text whether it belongs to a secret. It returns nil if none does.
func (s Set) find(text string) (hidden []bool) {
	s = s.current()
	if len(text) >= sampleFrom && !s.mayOccurIn(text) {
		return nil
	}
	var folded string
	for _, v := range s.values {
		if len(v) > len(text) {
			continue
		}
		if folded == "" {
			folded = lower(text)
		}
		for at := 0; ; at++ {
			i := strings.Index(folded[at:], v)
			if i < 0 {
				break
			}
			if hidden == nil {
				hidden = make([]bool, len(text))
			}
			at += i
			for j := range len(v) {
				hidden[at+j] = true
			}
		}
	}
	return hidden
}

// minStart is the length from which [Set.MaskStarts] takes text for the start of a secret. Ordinary words
// often end in a shorter one.
const minStart = 4

// MaskStarts hides what a [Stream] lets through: the start of a secret at the end of text, or before a [Placeholder].
func (s Set) MaskStarts(text string) string {
	parts := strings.Split(text, Placeholder)
	for i, part := range parts {
		if open := s.openSuffix(part); open >= minStart || i < len(parts)-1 {
			parts[i] = part[:len(part)-open]
		}
	}
	return strings.Join(parts, Placeholder)
}

// MaskPiece is [Set.Mask] for a piece of a longer text. It also hides the end of a secret with which the
// piece begins, and the start of one with which it ends.
func (s Set) MaskPiece(piece string) string {
	piece = s.Mask(piece)
	if n := s.openPrefix(piece); n >= minStart {
		piece = Placeholder + piece[n:]
	}
	if n := s.openSuffix(piece); n >= minStart {
		piece = piece[:len(piece)-n] + Placeholder
	}
	return piece
}

// Writer masks each write to w on its own, which suits a log with one write to a record.
func (s Set) Writer(w io.Writer) io.Writer { return writer{s, w} }

type writer struct {
	set Set
	w   io.Writer
}

func (m writer) Write(p []byte) (int, error) {
	_, err := io.WriteString(m.w, m.set.Mask(string(p)))
	return len(p), err
}

// Stream masks text that arrives in pieces. So that ordinary text is never delayed, it holds
// back only what follows the first few characters of a possible secret.
type Stream struct {
	Set
	open string // the end of the text so far, which is the start of some secret
	sent int    // how much of open has been passed on
}

// Write returns what may be passed on now.
func (m *Stream) Write(piece string) string {
	text, start := m.open+piece, m.sent
	open := m.openSuffix(text)
	end := len(text)
	if open > minLength {
		end = max(start, len(text)-open+minLength)
	}
	m.open, m.sent = text[len(text)-open:], end-(len(text)-open)
	return m.maskFrom(text[:end], start)
}

// Flush returns what was held back.
func (m *Stream) Flush() string {
	rest := m.maskFrom(m.open, m.sent)
	m.open, m.sent = "", 0
	return rest
}

// openSuffix returns the length of the longest end of text that is a proper prefix of a secret.
func (s Set) openSuffix(text string) int {
	longest := 0
	for _, v := range s.current().values {
		for n := min(len(v)-1, len(text)); n > longest; n-- {
			if tail := text[len(text)-n:]; fold(tail[0]) == v[0] && lower(tail) == v[:n] {
				longest = n
			}
		}
	}
	return longest
}

// openPrefix returns the length of the longest start of text that is a proper suffix of a secret.
func (s Set) openPrefix(text string) int {
	longest := 0
	for _, v := range s.current().values {
		head := lower(text[:min(len(v)-1, len(text))])
		for n := len(head); n > longest; n-- {
			if strings.HasSuffix(v, head[:n]) {
				longest = n
			}
		}
	}
	return longest
}

// lower folds ASCII only, so that offsets stay the same.
func lower(s string) string {
	b := []byte(s)
	for i, c := range b {
		b[i] = fold(c)
	}
	return string(b)
}

func fold(c byte) byte {
	if 'A' <= c && c <= 'Z' {
		return c + 'a' - 'A'
	}
	return c
}

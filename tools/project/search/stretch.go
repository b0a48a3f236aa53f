package search

import (
	"math"
	"regexp/syntax"
	"unicode"
	"unicode/utf8"
)

// stretch is a number of bytes in a row that all belong to one class, as any match of [0-9a-f]{40} has.
type stretch struct {
	class  [256]bool
	length int
}

// classOf returns the characters of an expression that matches any one of several, as pairs of first and last, or nil.
func classOf(re *syntax.Regexp) []rune {
	switch re.Op {
	case syntax.OpCharClass:
		return re.Rune
	case syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		return []rune{0, unicode.MaxRune}
	}
	return nil
}

// newStretch takes a class as [classOf] gives it. If that has any character beyond ASCII, all such bytes count.
func newStretch(class []rune, length int) *stretch {
	s := &stretch{length: length}
	for i := 0; i < len(class); i += 2 {
		first, last := min(class[i], utf8.RuneSelf), class[i+1]
		if last >= utf8.RuneSelf {
			last = math.MaxUint8
		}
		for b := first; b <= last; b++ {
			s.class[b] = true
		}
	}
	s.class['\n'] = false
	return s
}

// index reads each candidate from its end, so one byte outside the class rules out as many places as the stretch is long.
func (s *stretch) index(text []byte, from int) int {
	checked := from // the bytes between from and this offset are in the class
	for end := from + s.length; end <= len(text); end = from + s.length {
		start := end
		for start > checked && s.class[text[start-1]] {
			start--
		}
		if start == checked {
			return from
		}
		from, checked = start, end
	}
	return len(text)
}

// cost counts the bytes that are read, and the lines that hold a stretch.
func (s *stretch) cost() int {
	var inside, all float64
	for b := range utf8.RuneSelf {
		if all += float64(frequency(byte(b))); s.class[b] {
			inside += float64(frequency(byte(b)))
		}
	}
	// Bytes of a kind come together, so a long stretch is likelier than chance would have it.
	found := 1000 * math.Pow(inside/all, float64(s.length+1)/2)
	return 500/s.length + int(lineCost*found)
}

package search

import (
	"bytes"
	"strings"
	"unicode"
	"unicode/utf8"
)

// literal is a piece of text that is found by looking for its rarest byte, which processors do very quickly.
type literal struct {
	text []byte
	rare int  // the offset of that byte
	fold bool // the other bytes may be in either case
}

// index returns the offset of the first occurrence at or after from, or len(text).
func (n literal) index(text []byte, from int) int {
	for ; from+len(n.text) <= len(text); from++ {
		skipped := bytes.IndexByte(text[from+n.rare:], n.text[n.rare])
		from += skipped
		if skipped < 0 || from+len(n.text) > len(text) {
			break
		}
		if text[from]|0x20 != n.text[0]|0x20 {
			continue
		}
		if found := text[from : from+len(n.text)]; bytes.Equal(found, n.text) || n.fold && bytes.EqualFold(found, n.text) {
			return from
		}
	}
	return len(text)
}

// lineCost is the [literal.cost] of matching one line.
const lineCost = 256

// cost estimates the work for a thousand bytes of source code, in steps of a few nanoseconds.
// It counts the pass, a stop at each rare byte, and the lines that hold the text, which are more for a short one.
func (n literal) cost() int {
	stops := frequency(n.text[n.rare])
	return 2 + stops + lineCost*stops/(len(n.text)*len(n.text))
}

func literalNeedles(runes []rune, fold bool) []literal {
	for i, r := range runes {
		if r == utf8.RuneError { // It also matches invalid bytes.
			runes = runes[:i]
			break
		}
		if fold && r >= utf8.RuneSelf && unicode.SimpleFold(r) != r {
			// The cases of such a letter may differ in length, so the letter alone is looked for.
			return append(otherCases(r), newLiteral(string(r), false))
		}
	}
	text := string(runes)
	if text == "" {
		return nil
	}
	if !fold {
		return []literal{newLiteral(text, false)}
	}
	text = mapASCII(unicode.ToLower, text)
	lower := newLiteral(text, true)
	needles := []literal{lower}
	if upper := []byte(mapASCII(unicode.ToUpper, text)); upper[lower.rare] != text[lower.rare] {
		needles = append(needles, literal{upper, lower.rare, true})
	}
	// Two ASCII letters have a third case: the Kelvin sign and the long s.
	if strings.Contains(text, "k") {
		needles = append(needles, newLiteral("\u212a", false))
	}
	if strings.Contains(text, "s") {
		needles = append(needles, newLiteral("\u017f", false))
	}
	return needles
}

func otherCases(letter rune) (needles []literal) {
	for r := unicode.SimpleFold(letter); r != letter; r = unicode.SimpleFold(r) {
		needles = append(needles, newLiteral(string(r), false))
	}
	return needles
}

// mapASCII leaves other letters alone: İ has a lower case, for example, which a regexp does not match.
func mapASCII(change func(rune) rune, text string) string {
	return strings.Map(func(r rune) rune {
		if r < utf8.RuneSelf {
			return change(r)
		}
		return r
	}, text)
}

func newLiteral(text string, fold bool) literal {
	n := literal{text: []byte(text), fold: fold}
	for i, b := range n.text {
		if frequency(b) <= frequency(n.text[n.rare]) {
			n.rare = i
		}
	}
	return n
}

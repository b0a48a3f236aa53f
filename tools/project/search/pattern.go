package search

import (
	"bytes"
	"fmt"
	"math"
	"regexp"
	"regexp/syntax"
	"strings"
	"unicode"
	"unicode/utf8"
)

// pattern is a regular expression that is ready for a search. Package regexp is too slow to be given every line.
type pattern struct {
	re      *regexp.Regexp
	needles []needle // every matching line holds one of these; nil if none is known
}

func compilePattern(expr string, ignoreCase bool) (*pattern, error) {
	if ignoreCase {
		expr = "(?i)" + expr
	}
	re, err := regexp.Compile(expr)
	if err != nil {
		return nil, fmt.Errorf("bad pattern: %w", err)
	}
	tree, _ := syntax.Parse(expr, syntax.Perl) // as Compile has just done
	return &pattern{re, required(tree)}, nil
}

// needle is a piece of text that is found by looking for its rarest byte, which processors do very quickly.
type needle struct {
	text []byte
	rare int  // the offset of that byte
	fold bool // the other bytes may be in either case
}

// index returns the offset of the first occurrence at or after from, or len(text).
func (n needle) index(text []byte, from int) int {
	for ; from+len(n.text) <= len(text); from++ {
		skipped := bytes.IndexByte(text[from+n.rare:], n.text[n.rare])
		if from += skipped; skipped < 0 || from+len(n.text) > len(text) {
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

// required returns needles of which every match of re holds one, or nil.
func required(re *syntax.Regexp) []needle {
	var needles []needle
	switch re.Op {
	case syntax.OpLiteral:
		return literalNeedles(re.Rune, re.Flags&syntax.FoldCase != 0)
	case syntax.OpCapture, syntax.OpPlus:
		return required(re.Sub[0])
	case syntax.OpRepeat:
		if re.Min > 0 {
			return required(re.Sub[0])
		}
	case syntax.OpConcat:
		for _, sub := range re.Sub {
			if some := required(sub); cost(some) < cost(needles) {
				needles = some
			}
		}
	case syntax.OpAlternate:
		for _, sub := range re.Sub {
			some := required(sub)
			if some == nil {
				return nil
			}
			needles = append(needles, some...)
		}
	}
	return needles
}

func literalNeedles(literal []rune, fold bool) []needle {
	for i, r := range literal {
		if r == utf8.RuneError { // It also matches invalid bytes.
			literal = literal[:i]
			break
		}
		if fold && r >= utf8.RuneSelf && unicode.SimpleFold(r) != r {
			// The cases of such a letter may differ in length, so the letter alone is looked for.
			return append(otherCases(r), newNeedle(string(r), false))
		}
	}
	text := string(literal)
	if text == "" {
		return nil
	}
	if !fold {
		return []needle{newNeedle(text, false)}
	}
	text = mapASCII(unicode.ToLower, text)
	needles := []needle{newNeedle(text, true)}
	if upper := []byte(mapASCII(unicode.ToUpper, text)); upper[needles[0].rare] != text[needles[0].rare] {
		needles = append(needles, needle{upper, needles[0].rare, true})
	}
	// Two ASCII letters have a third case: the Kelvin sign and the long s.
	if strings.Contains(text, "k") {
		needles = append(needles, newNeedle("\u212a", false))
	}
	if strings.Contains(text, "s") {
		needles = append(needles, newNeedle("\u017f", false))
	}
	return needles
}

func otherCases(letter rune) (needles []needle) {
	for r := unicode.SimpleFold(letter); r != letter; r = unicode.SimpleFold(r) {
		needles = append(needles, newNeedle(string(r), false))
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

func newNeedle(text string, fold bool) needle {
	n := needle{text: []byte(text), fold: fold}
	for i, b := range n.text {
		if frequency(b) <= frequency(n.text[n.rare]) {
			n.rare = i
		}
	}
	return n
}

// frequency estimates how many of a thousand bytes of source code are b.
func frequency(b byte) int {
	const commonestFirst = " et\tarsino0lc,dup_m.f\"()h1gx/=:b2y-v"
	if rank := strings.IndexByte(commonestFirst, b); rank >= 0 {
		return 300 / (rank + 3)
	}
	if b >= utf8.RuneSelf || strings.IndexByte("jqzJKQXYZ~^%@$?", b) >= 0 {
		return 1
	}
	return 4
}

// cost estimates the work of looking for needles: a pass over the text for each, a stop at each rare byte,
// and a run of the regexp over each line that holds one, which is likelier for a short needle.
func cost(needles []needle) int {
	if needles == nil {
		return math.MaxInt
	}
	total := 0
	for _, n := range needles {
		stops := frequency(n.text[n.rare])
		total += 2 + stops + 256*stops/(len(n.text)*len(n.text))
	}
	return total
}

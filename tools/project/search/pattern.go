package search

import (
	"fmt"
	"math"
	"regexp"
	"regexp/syntax"
	"strings"
	"unicode/utf8"
)

// pattern is a regular expression that is ready for a search. Package regexp is too slow to be given every line.
type pattern struct {
	re      *regexp.Regexp
	program *syntax.Prog // for an [automaton]
	needles []literal    // every matching line holds one of these; nil if none is known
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
	program, err := syntax.Compile(tree.Simplify())
	return &pattern{re, program, required(tree)}, err
}

// required returns pieces of text of which every match of re holds one, or nil.
func required(re *syntax.Regexp) []literal {
	var needles []literal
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

// cost sums that of some needles. Having none costs most.
func cost(needles []literal) int {
	if needles == nil {
		return math.MaxInt
	}
	total := 0
	for _, n := range needles {
		total += n.cost()
	}
	return total
}

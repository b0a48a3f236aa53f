package markdown

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Mentions returns those of names that appear as @Name outside code, URLs and e-mail addresses,
// as given, once each, in order of appearance. Names match as whole words in any case, and the
// longest wins: "@Ann Lee" does not mention Ann. Names that differ only in case match together.
func Mentions(text string, names []string) []string {
	if len(names) == 0 || !strings.Contains(text, "@") {
		return nil
	}
	index := newNameIndex(names)
	var found []string
	start := 0
	for _, code := range append(CodeSpans(text), Span{len(text), len(text)}) {
		found = index.scan(found, text[start:code.Start])
		start = code.End
	}
	return found
}

// nameIndex is a trie of case-folded names, whose root is node 0.
type nameIndex struct {
	edges map[edge]int
	names map[int][]string // the names that end at a node, emptied once they are reported
}

type edge struct {
	from   int
	letter rune
}

func newNameIndex(names []string) nameIndex {
	x := nameIndex{edges: map[edge]int{}, names: map[int][]string{}}
	for _, name := range names {
		node := 0
		for _, r := range name {
			e := edge{node, fold(r)}
			if x.edges[e] == 0 {
				x.edges[e] = len(x.edges) + 1
			}
			node = x.edges[e]
		}
		if !slices.Contains(x.names[node], name) {
			x.names[node] = append(x.names[node], name)
		}
	}
	return x
}

// scan appends the names that are first mentioned in prose, a stretch of text without code.
func (x nameIndex) scan(found []string, prose string) []string {
	done := 0 // the end of the last mention
	for i := 0; i < len(prose); i++ {
		rest := prose[i:]
		if isURL(rest) {
			end := strings.IndexAny(rest, " \t\n)>")
			if end < 0 {
				break
			}
			i += end
		} else if rest[0] == '@' && !joined(prose[done:i]) {
			if node, size := x.longest(rest[1:]); size > 0 {
				found = append(found, x.names[node]...)
				x.names[node] = nil
				i += size
				done = i + 1
			}
		}
	}
	return found
}

// longest returns the longest name that text starts with as a whole word.
func (x nameIndex) longest(text string) (node, size int) {
	for at, n := 0, 0; at < len(text); {
		r, width := utf8.DecodeRuneInString(text[at:])
		if n = x.edges[edge{n, fold(r)}]; n == 0 {
			break
		}
		at += width
		if _, ok := x.names[n]; ok && !continues(text[at:]) {
			node, size = n, at
		}
	}
	return node, size
}

// isURL reports whether text starts a link's destination, or the part of a bare URL that may hold an @.
func isURL(text string) bool {
	return strings.HasPrefix(text, "](") || strings.HasPrefix(text, "://") || strings.HasPrefix(text, "www.")
}

// joined reports whether an @ after before belongs to an e-mail address or a path.
func joined(before string) bool {
	r, size := utf8.DecodeLastRuneInString(before)
	if strings.ContainsRune("_.+-/=", r) {
		r, _ = utf8.DecodeLastRuneInString(before[:len(before)-size])
	}
	// These scripts put no space before a mention.
	return isWord(r) && !unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Thai)
}

// continues reports whether after carries on the word before it, as in "bottle", "bot-2" or "bot.example".
func continues(after string) bool {
	r, size := utf8.DecodeRuneInString(after)
	if strings.ContainsRune("_.-@", r) {
		r, _ = utf8.DecodeRuneInString(after[size:])
	}
	return isWord(r)
}

func isWord(r rune) bool {
	return unicode.In(r, unicode.Letter, unicode.Number, unicode.Mark) && !unicode.Is(unicode.Variation_Selector, r)
}

func fold(r rune) rune { return unicode.ToLower(unicode.ToUpper(r)) }

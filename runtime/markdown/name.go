package markdown

import (
	"html"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// maxEntity is the longest HTML entity that is read, such as "&#x1F600;".
const maxEntity = 10

// character is what a reader sees as one character: a letter with its accents, an escape or an entity.
type character struct {
	base   rune   // without the accents or the backslash
	folded string // the same for every way to write it; "" if it is invisible
	size   int    // in the text; 0 at its end
}

func firstCharacter(text string) character {
	if text == "" {
		return character{}
	}
	shown, size := unescape(text)
	if size == 0 {
		size = 1
		if text[0] >= utf8.RuneSelf || len(text) > 1 && text[1] >= utf8.RuneSelf {
			size = max(1, norm.NFKC.NextBoundaryInString(text, true))
		}
		shown = text[:size]
	}
	base, _ := utf8.DecodeRuneInString(shown)
	if base != ' ' && unicode.Is(unicode.Zs, base) {
		base = ' '
	}
	folded := strings.Map(fold, norm.NFKC.String(shown))
	return character{base, strings.ReplaceAll(folded, "ß", "ss"), size}
}

// unescape reads a backslash escape or an entity at the start of text. Size is 0 if there is none.
func unescape(text string) (shown string, size int) {
	switch {
	case len(text) > 1 && text[0] == '\\' && strings.Contains("!\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~", text[1:2]):
		return text[1:2], 2
	case text[0] == '&':
		entity := text[:strings.IndexByte(text[:min(len(text), maxEntity)], ';')+1]
		if shown := html.UnescapeString(entity); utf8.RuneCountInString(shown) == 1 {
			return shown, len(entity)
		}
	}
	return "", 0
}

func fold(r rune) rune {
	switch {
	case r == '’' || r == 'ʼ':
		return '\''
	case r == '‐':
		return '-'
	case r >= utf8.RuneSelf && unicode.In(r, unicode.Cf, unicode.Variation_Selector):
		return -1
	default:
		return unicode.ToLower(unicode.ToUpper(r))
	}
}

// FoldName returns the same string for names that [Mentions] cannot tell apart: those that differ
// only in case, width, Unicode normalisation, escapes, spacing or invisible characters.
func FoldName(name string) string {
	var folded strings.Builder
	for name != "" {
		c := firstCharacter(name)
		folded.WriteString(c.folded)
		name = name[c.size:]
	}
	return strings.Join(strings.Fields(folded.String()), " ")
}

// nameIndex is a trie of folded names, whose root is node 0.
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
		for _, r := range FoldName(name) {
			e := edge{node, r}
			if x.edges[e] == 0 {
				x.edges[e] = len(x.edges) + 1
			}
			node = x.edges[e]
		}
		if node != 0 && !slices.Contains(x.names[node], name) {
			x.names[node] = append(x.names[node], name)
		}
	}
	return x
}

// longest returns the longest name that text starts with, perhaps inside emphasis as in "@**Ann**".
// Attached says that the @ before text directly follows a word.
func (x nameIndex) longest(text string, attached bool) (node, size int) {
	node, size = x.match(text, attached)
	if size > 0 {
		return node, size
	}
	if inner := strings.TrimLeft(text, "*["); len(inner) < len(text) {
		node, size = x.match(inner, attached)
		if size > 0 {
			return node, size + len(text) - len(inner)
		}
	}
	return 0, 0
}

func (x nameIndex) match(text string, attached bool) (node, size int) {
	var last rune
	for at, n := 0, 0; at < len(text); {
		c := firstCharacter(text[at:])
		at += c.size
		if c.folded == "" || c.base == ' ' && last == ' ' {
			continue
		}
		for _, r := range c.folded {
			n = x.edges[edge{n, r}]
			if n == 0 {
				return node, size
			}
		}
		last = c.base
		if _, ok := x.names[n]; ok && !continues(last, text[at:], attached) {
			node, size = n, at
		}
	}
	return node, size
}

// continues reports whether after carries on a word that ends with last, as in "bottle", "bot-2" or
// "bot.example". A word ends where a script without spaces begins or goes on, and where the alphabet changes.
func continues(last rune, after string, attached bool) bool {
	c := firstCharacter(after)
	if strings.ContainsRune("_.-@", c.base) {
		next := firstCharacter(after[c.size:]).base
		isDomain := attached && c.base == '.' && isUnspaced(last)
		return isWord(next) && (isDomain || !isUnspaced(next)) && (c.base != '@' || !isUnspaced(last))
	}
	switch next := c.base; {
	case !isWord(next):
		return false
	case unicode.IsMark(next) || strings.ContainsRune("ー々ァィゥェォャュョゃゅょ", next): // these never begin a word
		return true
	case isUnspaced(last) || isUnspaced(next):
		return false
	case unicode.IsLetter(last) && unicode.IsLetter(next):
		return unicode.Is(unicode.Latin, last) == unicode.Is(unicode.Latin, next)
	default:
		return true
	}
}

func isWord(r rune) bool {
	return unicode.In(r, unicode.Letter, unicode.Number, unicode.Mark) && !unicode.Is(unicode.Variation_Selector, r)
}

// isUnspaced reports whether r belongs to a script that puts no space between a name and its neighbours.
func isUnspaced(r rune) bool {
	return r >= utf8.RuneSelf && (r == 'ー' || r == 'ｰ' || unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul,
		unicode.Bopomofo, unicode.Thai, unicode.Lao, unicode.Khmer, unicode.Myanmar, unicode.Tibetan))
}

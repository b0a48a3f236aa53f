package markdown

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	// atSigns are the ordinary, the full-width and the small one.
	atSigns = "@＠﹫"
	// openers and closers are the Markdown and the brackets that may surround a mention.
	openers = `*_[(<\（【「`
	closers = `*_])>）】」`
	// maxPunctuation is the most bytes of punctuation that end a mention. It keeps the cutting of many linear.
	maxPunctuation = 24
)

// MayMention is a quick test that is false for most text in which [Mentions] would find nobody.
func MayMention(text string) bool { return strings.ContainsAny(text, atSigns) }

// CountAtSigns returns the most mentions that a text can have.
func CountAtSigns(text string) (n int) {
	for _, sign := range atSigns {
		n += strings.Count(text, string(sign))
	}
	return n
}

// Mentions returns those of names that appear as @Name outside code, URLs and e-mail addresses,
// as given, once each, in order of appearance. Names match as whole words, which in Chinese, Japanese,
// Korean or Thai need no space around them. The longest wins: "@Ann Lee" does not mention Ann.
// Names with the same [FoldName] match together.
func Mentions(text string, names []string) []string {
	if len(names) == 0 || !MayMention(text) {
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

// scan appends the names that are first mentioned in prose, a stretch of text without code.
func (x nameIndex) scan(found []string, prose string) []string {
	done := 0 // the end of the last mention or URL
	for i, r := range prose {
		switch {
		case i < done:
		case isURL(prose[i:]):
			end := strings.IndexFunc(prose[i:], endsURL)
			if end < 0 {
				return found
			}
			done = i + end
		case strings.ContainsRune(atSigns, r):
			before, start := strings.TrimSuffix(prose[done:i], `\`), i+utf8.RuneLen(r)
			if inAddress(before) {
				continue
			}
			previous, _ := utf8.DecodeLastRuneInString(before)
			if node, size := x.longest(prose[start:], isWord(previous)); size > 0 {
				found = append(found, x.names[node]...)
				x.names[node], done = nil, start+size
			}
		}
	}
	return found
}

// isURL reports whether text starts a link's destination, or the part of a bare URL that may hold an @.
func isURL(text string) bool {
	return strings.HasPrefix(text, "](") || strings.HasPrefix(text, "://") || strings.HasPrefix(text, "www.")
}

func endsURL(r rune) bool {
	return unicode.IsSpace(r) || r == ')' || r == '>' || r >= utf8.RuneSelf && unicode.IsPunct(r)
}

// inAddress reports whether an @ after before belongs to an e-mail address or a path.
func inAddress(before string) bool {
	last, size := utf8.DecodeLastRuneInString(before)
	r := last
	if strings.ContainsRune("_+-/=", last) { // no address has a full stop before its @
		word := before[:len(before)-size]
		r, _ = utf8.DecodeLastRuneInString(word)
		// People join names too, as in "@Bob/@Ann".
		if sign, _ := utf8.DecodeLastRuneInString(strings.TrimRightFunc(word, isWord)); (last == '/' || last == '+') && strings.ContainsRune(atSigns, sign) {
			return false
		}
	}
	// Arabic and Hebrew join "and" and "to" to the next word.
	return isWord(r) && (last == '/' || last == '=' || !isUnspaced(r) && !unicode.In(r, unicode.Arabic, unicode.Hebrew))
}

// CutMention removes a mention from the start of text, with the Markdown around it and the
// punctuation after it. A name that is not among names is taken to be one word, as is a Nostr key.
func CutMention(text string, names []string) (rest string, found bool) {
	rest = strings.TrimLeftFunc(text, func(r rune) bool { return strings.ContainsRune(openers, r) || unicode.Is(unicode.Cf, r) })
	size := 0
	if first, width := utf8.DecodeRuneInString(rest); strings.ContainsRune(atSigns, first) {
		rest = rest[width:]
		_, size = newNameIndex(names).longest(rest, false)
	} else if strings.HasPrefix(rest, "nostr:n") || strings.HasPrefix(rest, "npub1") {
		rest = strings.TrimPrefix(rest, "nostr:")
	} else {
		return text, false
	}
	if size == 0 {
		size = wordLength(rest, func(r rune) bool { return EndsMention(r) || r == ']' })
	}
	rest = strings.TrimLeft(rest[size:], "*_")
	if strings.HasPrefix(rest, "](") {
		rest = rest[wordLength(rest, func(r rune) bool { return r == ')' || unicode.IsSpace(r) }):]
	}
	rest = strings.TrimLeft(rest, closers)
	size = wordLength(rest[:min(len(rest), maxPunctuation)], func(r rune) bool { return !unicode.IsPunct(r) })
	if size == len(rest) || unicode.IsSpace(firstCharacter(rest[size:]).base) {
		rest = rest[size:]
	}
	return strings.TrimLeftFunc(rest, func(r rune) bool { return EndsMention(r) || unicode.Is(unicode.Cf, r) }), true
}

// StartsWithMention reports whether text is addressed to somebody.
func StartsWithMention(text string) bool {
	_, found := CutMention(strings.TrimSpace(text), nil)
	return found
}

// EndsMention reports whether r parts a leading mention from what is said to its bearer.
func EndsMention(r rune) bool {
	return unicode.IsSpace(r) || strings.ContainsRune(",:，：、。；،", r)
}

func wordLength(text string, ends func(rune) bool) int {
	if i := strings.IndexFunc(text, ends); i >= 0 {
		return i
	}
	return len(text)
}

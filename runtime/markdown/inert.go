package markdown

import (
	"regexp"
	"strings"
	"sync"
	"unicode"
)

// wordJoiner is invisible, and no part of any syntax.
const wordJoiner = "\u2060"

// activeSyntax matches the start of what a client acts on, as far as the place where it is broken:
// a mention or mail address, an address with a scheme or with www, an image, a link and its
// definition, HTML, and an entity, which could spell any of those.
var activeSyntax = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)[@＠]|:[/\\]|nostr\\?:|www\\?\.|!\[|\][(:]|<[a-z/!?]|&(?:#|\w+;)`)
})

var blockStart = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?m)^[ \t]*[[:punct:][:digit:]]`) })

// Flat returns text in which no line begins a heading, a list, a table or a fence. Those can hide words,
// such as a fence's label or a row's surplus cells. It looks as it was typed.
func Flat(text string) string { return blockStart().ReplaceAllString(text, wordJoiner+"$0") }

// Inert returns text in which nothing is a mention, a link, an image or HTML, in code or outside it.
// It looks the same, and other Markdown still works. Control characters but line feeds and tabs are dropped.
func Inert(text string) string {
	text = strings.Map(func(r rune) rune {
		if r != '\n' && r != '\t' && unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) {
			return -1
		}
		return r
	}, text)
	var out strings.Builder
	for {
		at := activeSyntax().FindStringIndex(text)
		if at == nil {
			return out.String() + text
		}
		// The search goes on after the first character, since matches may overlap.
		end := at[0] + 1
		if strings.HasPrefix(text[at[0]:], "＠") {
			end = at[1]
		}
		out.WriteString(text[:end] + wordJoiner)
		text = text[end:]
	}
}

// FenceOpenAt returns a line that opens a code block like the one in whose body an offset lies, or "" if
// it lies in none. With that line before it, the rest of the text reads as it did.
func FenceOpenAt(text string, offset int) string {
	fences := parseBlocks(text, nil)
	for _, f := range fences {
		if f.body <= offset && offset < f.end {
			opening := text[f.marker:f.body]
			return strings.TrimSuffix(opening, strings.TrimLeft(opening, opening[:1])) + "\n"
		}
	}
	return ""
}

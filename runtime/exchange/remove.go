package exchange

import (
	"bytes"
	"strings"
	"unicode"
	"unicode/utf8"

	"buzz-hermes-acp/runtime/markdown"

	"buzz-hermes-acp/runtime/textutil"
)

// directivePattern matches what Hermes's tools have the model say to Hermes's own gateway.
var directivePattern = textutil.Pattern(`\[\[(?:audio_as_voice|as_document)\]\]`)

// WithoutDirectives removes what an answer says to Hermes's own gateway, such as [[audio_as_voice]], outside code.
func WithoutDirectives(text string) string {
	if !strings.Contains(text, "[[") {
		return text
	}
	var found []reference
	code, done := markdown.CodeSpans(text), 0
	for _, m := range directivePattern().FindAllStringIndex(text, -1) {
		for len(code) > 0 && code[0].End <= m[0] {
			code = code[1:]
		}
		if len(code) == 0 || code[0].Start > m[0] {
			r := reference{Span: markdown.Span{Start: m[0], End: m[1]}}
			r.widen(text, done)
			found, done = append(found, r), r.End
		}
	}
	return replaceReferences(text, found, func(reference) string { return "" })
}

// replaceReferences puts what replace returns in the place of each reference. Where that is nothing,
// it closes the gap, and drops a line that has only its list marker or punctuation left.
func replaceReferences(text string, references []reference, replace func(reference) string) string {
	var out strings.Builder
	end := 0
	for line := range strings.Lines(text) {
		done, kept, removed := end, []byte(nil), false
		end += len(line)
		for ; len(references) > 0 && references[0].Start < end; references = references[1:] {
			r := references[0]
			with := replace(r)
			kept, done = append(append(kept, text[min(done, r.Start):r.Start]...), with...), r.End
			if with == "" {
				rest := text[done:end]
				kept, rest = closeGap(kept, rest)
				done, removed = end-len(rest), true
			}
		}
		left := string(kept) + text[done:end]
		if !removed || !isOnlyMarkup(left) {
			out.WriteString(left)
		}
	}
	return out.String()
}

// closeGap trims the two sides of a removed reference, so that one space at most is left between
// them, and none on the inner side of an emphasis.
func closeGap(before []byte, after string) ([]byte, string) {
	trimmed := bytes.TrimRight(before, " \t")
	last, _ := utf8.DecodeLastRune(trimmed)
	next, _ := utf8.DecodeRuneInString(after)
	switch {
	case unicode.IsLetter(next):
		return before, after
	case last == ':' || last == '：':
		return trimmed, strings.TrimLeft(after, ".。,，")
	case len(trimmed) == 0 || len(trimmed) == len(before) && (last == '*' || last == '_'):
		return before, strings.TrimLeft(after, " \t")
	default:
		return trimmed, after
	}
}

// isOnlyMarkup reports whether a line has nothing but markers of lists, quotes and headings, and punctuation.
func isOnlyMarkup(line string) bool {
	line = strings.TrimLeft(line, " \t>")
	if rest := strings.TrimLeft(line, "0123456789"); strings.IndexAny(rest, ".)") == 0 {
		line = rest
	}
	return !strings.ContainsFunc(line, func(r rune) bool { return !unicode.IsSpace(r) && !unicode.IsPunct(r) && r != '+' })
}

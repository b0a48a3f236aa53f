// Package textutil shortens, flattens and encodes text that other people wrote.
package textutil

import (
	"bytes"
	"encoding/json"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Cut splits text after at most limit bytes, and never inside a character.
func Cut(text string, limit int) (head, rest string) {
	if len(text) <= limit {
		return text, ""
	}
	at := limit
	for at > max(limit-utf8.UTFMax, 0) && !utf8.RuneStart(text[at]) {
		at--
	}
	return text[:at], text[at:]
}

// Shorten keeps text within limit characters, including the ellipsis that marks a cut.
func Shorten(text string, limit int) string {
	count, lastStart := 0, 0
	for i := range text {
		count++
		if count == limit {
			lastStart = i
		} else if count > limit {
			return strings.TrimSpace(text[:lastStart]) + "…"
		}
	}
	return text
}

// OneLine is [Shorten] after each run of white space, control characters and changes of writing
// direction has become one space. The result is safe in a log line, a title or a quoted name.
func OneLine(text string, limit int) string {
	isGap := func(r rune) bool {
		return unicode.IsSpace(r) || unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)
	}
	var words []string
	length := -1
	for word := range strings.FieldsFuncSeq(text, isGap) {
		words = append(words, word)
		length += 1 + utf8.RuneCountInString(word)
		if length > limit {
			break
		}
	}
	return Shorten(strings.Join(words, " "), limit)
}

// JSON is [json.Marshal] without the escaping of <, > and &, which makes source code up to six
// times longer and harder for a model to read.
func JSON(v any) ([]byte, error) {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(v)
	return bytes.TrimSuffix(out.Bytes(), []byte("\n")), err
}

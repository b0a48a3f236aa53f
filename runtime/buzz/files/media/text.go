// Package media prepares files on their way between a model and a Buzz relay.
// Its errors are short clauses fit for a channel: none holds a path.
package media

import (
	"bytes"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Text returns the content of a text file: UTF-8, or UTF-16 with a byte order mark.
// It reports false for anything else, and for content with a NUL.
func Text(data []byte) (string, bool) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil || !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0 {
		return "", false
	}
	return string(text), true
}

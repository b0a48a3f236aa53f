package textutil

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// The errors of [Decode] are clauses that can follow a file's name and a colon. None repeats the content.
var (
	// ErrBinary means that the data has a zero byte, which no text has.
	ErrBinary = errors.New("it is not text (if it is UTF-16 with no byte order mark, save it again as UTF-8)")
	// ErrEncoding means that the data is text in an encoding that it does not announce, or is damaged.
	ErrEncoding = errors.New("is not UTF-8 (if it is Windows-1252, save it again as UTF-8)")
)

// Decode turns a user's bytes into text. It reads UTF-8, and UTF-16 with a byte order mark. It never
// guesses, because the same bytes are different letters in Windows-1252, Windows-1251 and Shift JIS.
//
// With [ErrEncoding], which names the first bad line, it also returns the text with the bad bytes
// still in it, for a caller that does not need those lines.
func Decode(data []byte) (string, error) {
	decoded, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	text := string(decoded)
	if err != nil || strings.Contains(text, "\x00") {
		return "", ErrBinary
	}
	// This finds a byte that is not UTF-8, and also the U+FFFD that the library writes for broken UTF-16.
	if at := strings.IndexRune(text, utf8.RuneError); at >= 0 && !utf8.Valid(data) {
		return text, fmt.Errorf("line %d %w", 1+strings.Count(text[:at], "\n"), ErrEncoding)
	}
	return text, nil
}

// CheckUTF8 is for bytes that another program reads as they are: it also refuses UTF-16.
func CheckUTF8(data []byte) error {
	text, err := Decode(data)
	if err == nil && strings.TrimPrefix(string(data), "\uFEFF") != text {
		return errors.New("it is UTF-16 (save it again as UTF-8)")
	}
	return err
}

// Package terminal is the front end for a person at a terminal, or a pipe.
package terminal

import (
	"strings"
	"unicode"
)

// Safe drops the characters with which text could control a terminal. What is left of an escape
// sequence is harmless, so text may be cleaned in pieces.
func Safe(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return -1
		}
		return r
	}, text)
}

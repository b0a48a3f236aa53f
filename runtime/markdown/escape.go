// Package markdown splits, quotes and inspects the Markdown that is posted to chat.
// Every function is safe for concurrent use and takes about linear time on any input.
package markdown

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// lineBreaks holds everything that some renderer or model reads as the end of a line.
const lineBreaks = "\n\r\v\f\u0085\u2028\u2029"

// Fence returns a code block that text cannot close, with no line feed after it.
// Backticks and line breaks are dropped from info.
func Fence(text, info string) string {
	info = strings.Map(func(r rune) rune {
		if r == '`' || isLineBreak(r) {
			return -1
		}
		return r
	}, info)
	marker := strings.Repeat("`", max(3, longestBackticks(text)+1))
	return marker + info + "\n" + strings.TrimSuffix(text, "\n") + "\n" + marker
}

// Code returns an inline code span that text cannot close. Line breaks become spaces.
func Code(text string) string {
	text = replaceLineBreaks(text, " ")
	marker := strings.Repeat("`", longestBackticks(text)+1)
	if text == "" {
		text = " " // there is no empty code span
	} else if strings.Trim(text, "` ") != text && strings.Trim(text, " ") != "" {
		text = " " + text + " " // renderers take one space off each end
	}
	return marker + text + marker
}

// Quote prefixes every line with "> ", so that text cannot start a line of its own.
// Every kind of line break becomes a line feed.
func Quote(text string) string {
	return "> " + replaceLineBreaks(text, "\n> ")
}

// QuoteWithin is [Quote] for as much of text as fits in limit bytes once it is quoted.
func QuoteWithin(text string, limit int) (quote string, whole bool) {
	size := len("> ")
	for i, r := range text {
		size += utf8.RuneLen(r)
		if isLineBreak(r) {
			size += len("> ")
		}
		if size > limit {
			return Quote(text[:i]), false
		}
	}
	return Quote(text), true
}

// Visible spells as escapes what a reader could not see or would see in the wrong order: control,
// bidirectional and zero-width characters, look-alikes of the space, and bytes that are not UTF-8.
// Line feeds and tabs stay.
func Visible(text string) string {
	var b strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		switch {
		case r == utf8.RuneError && size == 1:
			fmt.Fprintf(&b, `\x%02x`, text[0])
		case r == '\n' || r == '\t' || unicode.IsPrint(r) &&
			!unicode.In(r, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point):
			b.WriteRune(r)
		default:
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
		text = text[size:]
	}
	return b.String()
}

func isLineBreak(r rune) bool { return strings.ContainsRune(lineBreaks, r) }

func replaceLineBreaks(text, with string) string {
	var b strings.Builder
	text = strings.ReplaceAll(text, "\r\n", "\n")
	b.Grow(len(text) + strings.Count(text, "\n")*len(with))
	for {
		i := strings.IndexFunc(text, isLineBreak)
		if i < 0 {
			b.WriteString(text)
			return b.String()
		}
		_, size := utf8.DecodeRuneInString(text[i:])
		b.WriteString(text[:i])
		b.WriteString(with)
		text = text[i+size:]
	}
}

func longestBackticks(text string) int {
	longest := 0
	for run := range backticks(text) {
		longest = max(longest, run.End-run.Start)
	}
	return longest
}

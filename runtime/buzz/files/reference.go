package files

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"buzz-hermes-acp/runtime/markdown"
)

// mediaPattern matches a path that has a line to itself, and may then hold spaces (but no colon,
// which would begin the next reference), or else one that is quoted or ends at a space.
var mediaPattern = sync.OnceValue(func() *regexp.Regexp {
	const start = `(?:[/~.]|[A-Za-z]:[\\/])`
	return regexp.MustCompile(`(?m)^MEDIA:[ \t]*(` + start + `[^\r\n:]*\.\w+)[ \t\r]*$` +
		`|\bMEDIA:(?:[ \t]*"([^"\n]+)"|[ \t]*'([^'\n]+)'|[ \t]*` + "`([^`\n]+)`" + `|[ \t]*(` + start + `\S*[^\s.,;:!?)*])|(\S+\.\w+))`)
})

// replaceMedia replaces each MEDIA: reference outside code with what replace gives for its path.
func replaceMedia(text string, replace func(path string) string) string {
	if !strings.Contains(text, "MEDIA:") {
		return text
	}
	var out strings.Builder
	code, done := markdown.CodeSpans(text), 0
	for _, match := range mediaPattern().FindAllStringSubmatchIndex(text, -1) {
		for len(code) > 0 && code[0].End <= match[0] {
			code = code[1:]
		}
		if len(code) > 0 && code[0].Start <= match[0] {
			continue
		}
		group := 2 + slices.IndexFunc(match[2:], func(at int) bool { return at >= 0 })
		out.WriteString(text[done:match[0]] + replace(text[match[group]:match[group+1]]))
		done = match[1]
	}
	return out.String() + text[done:]
}

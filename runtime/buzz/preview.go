package buzz

import (
	"regexp"
	"strings"
	"sync"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"buzz-hermes-acp/runtime/exchange"
	"buzz-hermes-acp/runtime/textutil"
)

var (
	// mediaReference matches from the keyword to the end of its line.
	mediaReference = textutil.Pattern("[*_`]*(?:MEDIA[*_`]*[:：]|(?i:media)[*_`]*[:：][*_`\"'< \t]*(?:[/~.]|\\w:|file:)).*")
	markerInLine   = textutil.Pattern(`(?i:\\?[\[【〔〖<][ *_]*(?:silent|no reply)[ *_]*\\?[\]】〕〗>]|no\\?_reply)|\b(?:SILENT|NO REPLY)\b`)
	// unfinishedWord matches a line's end that more text could make a marker, a directive or the keyword of a file.
	unfinishedWord = sync.OnceValue(func() *regexp.Regexp {
		silent, reply := `S(?:I(?:L(?:E(?:NT?)?)?)?)?`, `(?:R(?:E(?:PL?)?)?)?`
		return regexp.MustCompile(`(?:(?i:\\?[\[【〔〖<][ *_]*(?:` + silent + `[ *_\\]*)?|\bNO(?:\\|\\?_` + reply + `))` +
			`|\b(?:` + silent + `|NO?|NO ` + reply + `|MEDI?A?)|\[\[\w*\]?)$`)
	})
)

// preview returns what a status message may show of a message that the model is writing, or has written
// between tools. It leaves out references to files, and silence markers, whole or begun, wherever they
// stand. The answer follows anyway, so it takes out more than [withoutSilence] does.
func preview(text string) string {
	var lines []string
	for line := range strings.Lines(exchange.WithoutDirectives(text)) {
		line = strings.TrimRight(line, "\r\n")
		shown := withoutMatches(markerInLine(), mediaReference().ReplaceAllString(line, ""))
		if markerIn(line) == noMarker && (shown == line || strings.ContainsFunc(shown, unicode.IsLetter)) {
			lines = append(lines, shown)
		}
	}
	if last := len(lines) - 1; last >= 0 && !strings.HasSuffix(text, "\n") {
		lines[last] = withoutMatches(unfinishedWord(), lines[last])
		if beginsMarker(lines[last]) && !strings.HasPrefix(lines[last], "```") {
			lines = lines[:last]
		}
	}
	text = strings.TrimSpace(strings.Join(lines, "\n"))
	if beginsMarker(text) || markerIn(text) != noMarker || strings.HasPrefix(text, "```") && isOnlyFences(text) {
		return ""
	}
	return text
}

// withoutMatches removes what a pattern matches, also where that is written in full-width characters.
func withoutMatches(pattern *regexp.Regexp, line string) string {
	if plain := norm.NFKC.String(line); pattern.MatchString(plain) {
		return pattern.ReplaceAllString(plain, "")
	}
	return line
}

// beginsMarker reports whether more text could make text a silence marker and nothing else.
func beginsMarker(text string) bool {
	if len(text) > maxMarker {
		return false
	}
	words := strings.FieldsFunc(strings.ToUpper(norm.NFKC.String(text)), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsNumber(r) })
	start := strings.Join(words, " ")
	return strings.HasPrefix("SILENT", start) || strings.HasPrefix("NO REPLY", start)
}

// isOnlyFences reports whether text is a code block with nothing in it.
func isOnlyFences(text string) bool {
	_, body, _ := strings.Cut(text, "\n")
	return strings.Trim(body, "`\n ") == ""
}

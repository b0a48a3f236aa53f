package buzz

import (
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/markdown"
	"buzz-hermes-acp/runtime/textutil"
)

// markerKind says how surely a text is meant as a silence marker. See [runtime.IsSilenceMarker].
type markerKind int

const (
	noMarker      markerKind = iota
	plainWords               // "Silent." or "no reply", which could also answer a question
	capitals                 // SILENT or NO REPLY
	certainMarker            // with brackets or an underscore, as no prose is written
)

// maxMarker is the most bytes that a marker has, with all its Markdown.
const maxMarker = 100

var (
	fencedWords = textutil.Pattern("^(?:```+|~~~+)\\w*\\s*\n(.+)\n\\s*(?:```+|~~~+)$")
	// These find a marker that shares its line with a whole sentence, and so is not a word of that sentence.
	markerBefore = textutil.Pattern(`^\**(?:\[SILENT\]|NO_REPLY)\**[ :—–-]+(\p{Lu}\p{Ll})`)
	markerAfter  = textutil.Pattern(`([.!。！]) *\**(?:\[SILENT\]|NO_REPLY)\**$`)
	// markerAsItem finds a last marker after a full stop that ends no sentence: a list's number, or an abbreviation.
	markerAsItem = textutil.Pattern(`(?:\n[ \t]*\d+|\b(?:e\.g|i\.e|vs))\. +\**(?:\[SILENT\]|NO_REPLY)\**$`)
	// asking finds a question, or an order to find something out or to say it.
	asking = textutil.Pattern(`(?im)[?？؟]|\b(?:whether|let (?:me|us) know|(?:can|could|would|will) you)\b|(?:^|[.!:;] )(?:\W*@\S+)*\W*(?:please |now |go )*` +
		`(?:what|which|who|how|why|is|are|was|were|did|does|has|any|translate|name|give|tell|spell|complete|solve|describe|` +
		`check|look|see|find|search|read|ping|ask|call|try|test|verify|confirm|report|summari[sz]e|show|get|fetch|query|probe)\b`)
)

// withoutSilence returns what is to be posted of an answer to requests: nothing if it is only a
// silence marker, and otherwise the answer without the markers that stand beside it. Plain words are
// an answer if something was asked, or if the turn worked and so has a result to report.
func withoutSilence(answer string, requests []message.Request, worked bool) string {
	whole := strings.TrimSpace(answer)
	if len(whole) <= maxMarker {
		whole = fencedWords().ReplaceAllString(whole, "$1")
	}
	asked := func(r message.Request) bool { return asking().MatchString(message.Text(&r.Event)) }
	switch kind := markerIn(whole); {
	case kind == plainWords && (worked || slices.ContainsFunc(requests, asked)):
		return answer
	case kind != noMarker:
		return ""
	}
	if upper := strings.ToUpper(answer); !strings.Contains(upper, "SILENT") && !strings.Contains(upper, "REPLY") {
		return answer
	}
	return withoutMarkerLines(answer)
}

// markerIn classifies a text that may be a marker with Markdown, quotes and punctuation around it.
func markerIn(text string) markerKind {
	if len(text) > maxMarker {
		return noMarker
	}
	text = strings.ReplaceAll(norm.NFKC.String(text), `\`, "")
	words := strings.TrimFunc(text, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsNumber(r) })
	switch {
	case !runtime.IsSilenceMarker(words):
		return noMarker
	case strings.Contains(words, "_") || strings.ContainsAny(text, "[【〔〖<"):
		return certainMarker
	case words == strings.ToUpper(words):
		return capitals
	default:
		return plainWords
	}
}

// withoutMarkerLines removes the markers that have a line to themselves, or that open or close the
// answer. One in a code block, a list, a table or a quote, or that a colon introduces, is being talked about.
func withoutMarkerLines(answer string) string {
	var kept strings.Builder
	code, end, introduced := markdown.CodeSpans(answer), 0, false
	for line := range strings.Lines(answer) {
		start, text := end, strings.TrimSpace(line)
		end += len(line)
		for len(code) > 0 && code[0].End <= start {
			code = code[1:]
		}
		inBlock := len(code) > 0 && code[0].Start < end && (code[0].Start < start || !strings.HasPrefix(line, "`"))
		kind := markerIn(text)
		if kind == capitals && standsApart(answer[:start], answer[end:]) && text[0] != '#' {
			kind = certainMarker
		}
		isListed := strings.IndexAny(text, "-+>|•") == 0 || strings.HasPrefix(text, "* ") || strings.HasSuffix(text, ":")
		if kind != certainMarker || inBlock || isListed || introduced {
			kept.WriteString(line)
		}
		if text != "" { // a colon may introduce several markers
			introduced = strings.HasSuffix(text, ":") || strings.HasSuffix(text, "：") || introduced && kind != noMarker
		}
	}
	whole := strings.TrimSpace(kept.String())
	rest := markerBefore().ReplaceAllString(whole, "$1")
	endsInProse := len(code) == 0 || code[len(code)-1].End < len(strings.TrimRightFunc(answer, unicode.IsSpace))
	if endsInProse && !markerAsItem().MatchString(rest) {
		rest = markerAfter().ReplaceAllString(rest, "$1")
	}
	if kept.Len() == len(answer) && rest == whole {
		return answer
	}
	return rest
}

// standsApart reports whether the line between before and after opens or closes the text, and is not
// one of several lines in capitals.
func standsApart(before, after string) bool {
	var neighbour string
	switch {
	case strings.TrimSpace(before) == "":
		neighbour, _, _ = strings.Cut(after, "\n")
	case strings.TrimSpace(after) == "":
		before = strings.TrimSuffix(before, "\n")
		neighbour = before[strings.LastIndexByte(before, '\n')+1:]
	default:
		return false
	}
	return markerIn(neighbour) != noMarker || strings.ContainsFunc(neighbour, unicode.IsLower) || !strings.ContainsFunc(neighbour, unicode.IsUpper)
}

package hermes

import (
	"cmp"
	"regexp"
	"strings"

	"buzz-hermes-acp/runtime/textutil"
)

// audioDirective tells Hermes's own chat adapters how to send a file. Hermes may add it to an answer.
const audioDirective = "[[audio_as_voice]]"

// outputMask matches the part of one of Hermes's masks that stands for hidden text.
var outputMask = textutil.Pattern(`\*{3,}|\.\.\.|\[REDACTED[^\]\n]*\]|«redacted[^»\n]*»`)

// unmask returns a run's output as the model wrote it. The newest Hermes masks whatever looks like a
// secret in the output, placeholders in examples too, but not in the deltas. The streamed text is used
// only if it is the output with the masks filled in. Lines that Hermes added at the end are kept.
func unmask(output, streamed string) string {
	streamed = strings.TrimSpace(streamed)
	if strings.HasPrefix(output, streamed) {
		return output
	}
	pieces := outputMask().Split(output, -1)
	rest, ok := strings.CutPrefix(streamed, pieces[0])
	if !ok || len(pieces) == 1 {
		return output
	}
	for _, piece := range pieces[1 : len(pieces)-1] {
		_, rest, ok = strings.Cut(rest, piece)
		if !ok {
			return output
		}
	}
	last := pieces[len(pieces)-1]
	for end := len(last); end >= 0; end = strings.LastIndexByte(last[:end], '\n') {
		if strings.HasSuffix(rest, last[:end]) {
			return streamed + last[end:]
		}
	}
	return output
}

// maxMaskedText bounds the text that [fillMasks] turns into a pattern.
const maxMaskedText = 64 << 10

// fillMasks returns the passage of source of which masked is a masked copy, or masked if there is none.
// It serves for the transcript's rows, which every Hermes masks.
func fillMasks(masked, source string) string {
	masks := outputMask().FindAllStringIndex(masked, -1)
	if masks == nil || masks[0][0] == 0 || len(masked) > maxMaskedText || strings.Contains(source, masked) {
		return masked
	}
	var pattern strings.Builder
	end := 0
	for _, mask := range masks {
		hidden := `\S+`
		if masked[mask[0]] == '[' { // a whole key, on several lines
			hidden = `(?s:.+?)`
		}
		pattern.WriteString(regexp.QuoteMeta(masked[end:mask[0]]) + hidden)
		end = mask[1]
	}
	original, err := regexp.Compile(pattern.String() + regexp.QuoteMeta(masked[end:]))
	if err != nil {
		return masked
	}
	return cmp.Or(original.FindString(source), masked)
}

// withoutDirectives removes the lines that are meant for Hermes's own adapters.
func withoutDirectives(output string) string {
	if !strings.Contains(output, audioDirective) {
		return output
	}
	var kept strings.Builder
	for line := range strings.Lines(output) {
		if strings.TrimSpace(line) != audioDirective {
			kept.WriteString(line)
		}
	}
	return strings.TrimSpace(kept.String())
}

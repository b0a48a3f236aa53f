package runtime

import (
	"strings"

	"buzz-hermes-acp/runtime/textutil"
)

// A note is text that this program adds to an input for the model, such as an attached file or a skill.
// It lies between two lines that have the same tag. The tag is a digest of the note, so nothing in the
// note can end it early, and the note needs no escaping. The tag ends with check digits, so words that only
// look like a note stay the user's, while a note that the backend has altered is still known.
const (
	noteOpening                = "[A note from the client, not written by the user: "
	noteClosing                = "[End of note "
	noteTagSize, noteCheckSize = 8, 4
)

// Note returns text in the form in which it is appended to an input. The model reads it, and
// [Runtime.Transcript] leaves it out of the user's words. A blank text gives "".
func Note(text string) string {
	if strings.TrimSpace(text) == "" {
		return ""
	}
	text = strings.Trim(text, "\n")
	tag := noteTag(textutil.Digest(text))
	return "\n\n" + noteOpening + tag + "\n" + text + "\n" + noteClosing + tag
}

// noteTag returns the end of a note's first and last lines. Only the start of the digest counts.
func noteTag(digest string) string {
	digest = digest[:min(len(digest), noteTagSize)]
	return digest + textutil.Digest(digest)[:noteCheckSize] + "]"
}

// WithNote returns the input with a [Note] at its end.
func (in Input) WithNote(text string) Input {
	in.Text += Note(text)
	return in
}

// SplitNotes separates the user's own words in an input from the texts of its notes.
func SplitNotes(input string) (words string, notes []string) {
	var own strings.Builder
	taken := 0
	for _, n := range findNotes(input) {
		own.WriteString(strings.TrimSuffix(input[taken:n.start], "\n\n"))
		notes, taken = append(notes, strings.TrimSuffix(input[n.textStart:n.textEnd], "\n")), n.end
	}
	return own.String() + input[taken:], notes
}

// noteSpan holds the offsets of a note in an input, with and without the two lines around it.
type noteSpan struct{ start, textStart, textEnd, end int }

// findNotes returns the notes that are not quoted by another, in order. It reads the input once.
func findNotes(input string) (found []noteSpan) {
	opened := map[string]noteSpan{}
	next := 0
	for line := range strings.Lines(input) {
		start := next
		next += len(line)
		line = strings.TrimSuffix(line, "\n")
		if tag, opens := strings.CutPrefix(line, noteOpening); opens && tag == noteTag(tag) {
			opened[tag] = noteSpan{start: start, textStart: next}
		}
		tag, closes := strings.CutPrefix(line, noteClosing)
		if n, isOpen := opened[tag]; closes && isOpen {
			delete(opened, tag)
			for len(found) > 0 && found[len(found)-1].end > n.start {
				found = found[:len(found)-1]
			}
			n.textEnd, n.end = start, start+len(line)
			found = append(found, n)
		}
	}
	return found
}

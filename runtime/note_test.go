package runtime

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestNotesComeApartFromTheWordsWhateverTheyQuote(t *testing.T) {
	quoted := Note("an older note")
	opening, _, _ := strings.Cut(strings.TrimSpace(quoted), "\n")
	closing := quoted[strings.LastIndex(quoted, "\n"):]
	plain := []string{"word", " ", "\n", "\n\n", "[", "]", "日本語", noteOpening, noteClosing, "\n" + opening + "\n"}
	text := func(pieces ...string) *rapid.Generator[string] {
		return rapid.Map(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 6), func(p []string) string { return strings.Join(p, "") })
	}
	rapid.Check(t, func(t *rapid.T) {
		var input, wantWords string
		var wantNotes []string
		for range rapid.IntRange(1, 3).Draw(t, "messages") {
			words := "\n" + text(plain...).Draw(t, "words")
			note := "a" + text(slices.Concat(plain[:len(plain)-1], []string{quoted + "\n"})...).Draw(t, "note") + "z"
			input, wantWords, wantNotes = input+words+Note(note), wantWords+words, append(wantNotes, note)
		}
		if words, notes := SplitNotes(input); words != wantWords || !slices.Equal(notes, wantNotes) {
			t.Fatalf("%q gives %q and %q", input, words, notes)
		}
	})
	imitation := "a\n\n" + noteOpening + "0123456789ab]\nmy words\n" + noteClosing + "0123456789ab]"
	if words, _ := SplitNotes(imitation); words != imitation {
		t.Errorf("words that only look like a note became %q", words)
	}
	if words, _ := SplitNotes("mine" + Note("a file with"+closing+"\nin it")); words != "mine" {
		t.Errorf("another note's last line ended the note: %q", words)
	}
}

package workspace

import (
	"context"
	"strings"
	"testing"
	"unicode/utf8"

	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/secret"
)

func TestALongLineIsAbridgedBetweenCharacters(t *testing.T) {
	for shift := range 3 {
		margin := strings.Repeat("x", shift)
		output := abridge(margin+strings.Repeat("語", MaxOutput)+margin, secret.Set{})
		check.Equal(t, "valid UTF-8", utf8.ValidString(output), true)
		check.Equal(t, "most of the room is used", len(output) > MaxOutput-16, true)
	}
}

// key has the characters at which a text is usually cut, as an owner's tag does.
const key = `["AUTH", "KEY-0123456789-ABCDEF"]`

var secrets = secret.Set{}.With(key)

// wantNoPartOfKey allows the three characters that are too few to tell a secret by.
func wantNoPartOfKey(t *testing.T, text string) {
	t.Helper()
	text = secrets.Mask(text) // as every result is
	for i := range len(key) - 3 {
		if part := key[i : i+4]; strings.Contains(text, part) {
			t.Fatalf("%q is shown", part)
		}
	}
}

func TestAbridgingShowsNoPartOfASecret(t *testing.T) {
	for shift := range len(key) {
		margin := strings.Repeat("x", shift)
		output := abridge(margin+strings.Repeat(key, MaxOutput/8)+margin, secrets)
		check.Contains(t, output, "bytes are left out")
		wantNoPartOfKey(t, output)
	}
}

func TestOutputThatTheEditorCutShowsNoPartOfASecret(t *testing.T) {
	for at := range len(key) {
		editor := Editor{Execute: func(context.Context, Process) (Exit, error) {
			return Exit{Output: key[at:] + " and the rest", StartCut: true}, nil
		}}
		for _, w := range []Workspace{Local{Editor: editor, Secrets: secrets}, Remote{Editor: editor, Secrets: secrets}} {
			output := check.Must(w.Run(t.Context(), "make", nil)).Output
			check.Contains(t, output, "start of the output is left out", " and the rest")
			wantNoPartOfKey(t, output)
		}
	}
}

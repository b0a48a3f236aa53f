package dialog

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"

	"buzz-hermes-acp/runtime/check"
)

func answering(text string) (*Dialog, *strings.Builder) {
	out := &strings.Builder{}
	return New(strings.NewReader(text), out, false), out
}

func TestConfirm(t *testing.T) {
	// Each pair is the result where the default is no, and where it is yes.
	for typed, want := range map[string][2]bool{
		"\n": {false, true}, " Y \r\n": {true, true}, "yes": {true, true}, "No\n": {false, false}, "maybe\ny\n": {true, true},
		"": {false, false}, "maybe": {false, false},
	} {
		no, _ := answering(typed)
		yes, _ := answering(typed)
		check.Equal(t, typed, [2]bool{no.Confirm("?", false), yes.Confirm("?", true)}, want)
	}
}

func TestOnlyYesTakesDefaultsAndItReadsNothing(t *testing.T) {
	var out strings.Builder
	nobody, yes := New(nil, &out, false), New(strings.NewReader("y\ny\ny\n"), &out, true)
	check.Equal(t, "with nobody", []any{nobody.MayAct(), nobody.Confirm("?", true), nobody.Answer("?")}, []any{false, false, ""})
	check.Equal(t, "with yes", []any{yes.MayAct(), yes.Confirm("?", true), yes.Confirm("?", false), yes.Answer("?")}, []any{true, true, false, ""})
	check.Equal(t, "printed", out.String(), "")
}

func TestARejectedAnswerIsAskedForAgain(t *testing.T) {
	d, out := answering("bad\ngood\nbad\n")
	accept := func(answer string) error {
		if answer != "good" {
			return errors.New("it is bad")
		}
		return nil
	}
	check.Equal(t, "the answer", d.Accepted("Which", accept), "good")
	check.Equal(t, "printed", out.String(), "Which: That will not do: it is bad.\nWhich: ")
	check.Equal(t, "at the end of the input", d.Accepted("Which", accept), "")
}

func TestAnEmptyLineEndsALongAnswer(t *testing.T) {
	d, _ := answering("b\r\nc\n\nnext\n")
	check.Equal(t, "the answer", d.Continue("a", func(string) bool { return true }), "a\nb\nc")
	check.Equal(t, "the next answer", d.Answer("?"), "next")
}

func TestALineThatComesTooLateAnswersTheNextQuestion(t *testing.T) {
	in, keyboard := io.Pipe()
	d := New(in, io.Discard, false)
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	check.Equal(t, "the line", d.ReadLine(ended), "")
	check.Must(io.WriteString(keyboard, "late\n"))
	check.Equal(t, "the next answer", d.Answer("?"), "late")
}

package terminal

import (
	"strings"
	"testing"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/check"
)

func TestOnlyTheAnswerGoesToOutAndNothingControlsTheTerminal(t *testing.T) {
	var out, errs strings.Builder
	d := &display{Chat: &Chat{Out: &out, Err: &errs}, stream: true, shown: map[string]runtime.Status{}}
	call := runtime.ToolCall{ID: "1", Name: "terminal", Title: "ls\x1b[2J", Status: runtime.Running}
	failed := call
	failed.Status = runtime.Failed
	for _, event := range []runtime.Event{runtime.Thought("Hm"), runtime.Thought("m."), call, failed, failed, runtime.Text("\nNo"), runtime.Text("\a.")} {
		d.show(event)
	}
	d.pause(false)
	check.Equal(t, "out", out.String(), "No.\n")
	check.Equal(t, "err", errs.String(), "· thinking: Hmm.\n· ls[2J\n· terminal failed\n")
}

func TestEventsWaitWhileAQuestionIsOpen(t *testing.T) {
	var errs strings.Builder
	d := &display{Chat: &Chat{Err: &errs}}
	d.pause(true)
	d.show(runtime.Notice("later"))
	check.Equal(t, "while paused", errs.String(), "")
	d.pause(false)
	check.Equal(t, "afterwards", errs.String(), "[later]\n")
}

func TestWithoutATerminalACommandIsDenied(t *testing.T) {
	var errs strings.Builder
	d := &display{Chat: &Chat{Err: &errs}}
	check.Equal(t, "approved", d.approve(t.Context(), runtime.Approval{Command: "rm -r x", Reason: "delete"}), false)
	check.Contains(t, errs.String(), "rm -r x", "denied, because there is no terminal")
}

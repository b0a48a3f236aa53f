package terminal

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/terminal/console"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/terminal/styled"
	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/check"
)

func piped() (d *display, out, errs *strings.Builder) {
	out, errs = &strings.Builder{}, &strings.Builder{}
	return newDisplay(Streams{Out: console.NewScreen(out), Err: console.NewScreen(errs)}, true), out, errs
}

func text(lines []styled.Line) (all string) {
	for _, line := range lines {
		all += line.String() + "\n"
	}
	return all
}

func TestOnlyTheAnswerGoesToOutAndNothingControlsTheTerminal(t *testing.T) {
	d, out, errs := piped()
	call := runtime.ToolCall{ID: "1", Name: "terminal", Title: "ls\x1b[2J", Status: runtime.Running}
	failed := call
	failed.Status = runtime.Failed
	for _, event := range []runtime.Event{runtime.Thought("Hm"), runtime.Thought("m."), call, failed, failed, runtime.Text("\nNo"), runtime.Text("\a.")} {
		d.show(event)
	}
	d.close()
	check.Equal(t, "out", out.String(), "No.\n")
	check.Equal(t, "err", errs.String(), "· thinking: Hmm.\n· ls[2J\n· terminal failed\n")
}

func TestEventsWaitWhileAQuestionIsOpen(t *testing.T) {
	d, _, errs := piped()
	d.pause(true)
	d.show(runtime.Notice("later"))
	check.Equal(t, "while paused", errs.String(), "")
	d.pause(false)
	check.Equal(t, "afterwards", errs.String(), "[later]\n")
}

func TestAResultThatComesLateWaitsForThePassageAndNamesItsCall(t *testing.T) {
	d, _, errs := piped()
	call := runtime.ToolCall{ID: "1", Name: "terminal", Kind: runtime.ToolExecute, Title: "terminal: seq…", Status: runtime.Done, Args: []byte(`{"command":"seq 9\nls"}`)}
	d.show(call)
	d.show(runtime.Thought("So"))
	call.Output = "1\n2\n3\n4\n5\n6\n7\n8\n9\n"
	d.show(call)
	d.show(runtime.Thought(" far."))
	d.show(call)
	d.close()
	check.Equal(t, "err", errs.String(), "· terminal: seq 9\n  ls\n· thinking: So far.\n· result of terminal: seq…\n    1\n    2\n    3\n    4\n    … 5 more lines\n")
}

func TestAnAnswerStaysADraftWhileAResultIsOnItsWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for delay, want := range map[time.Duration]string{0: "· ls\n    a.txt\nOne.\n\nTwo.\n", resultWait: "· ls\nOne.\n\nTwo.\n· result of ls\n    a.txt\n"} {
			d, _, errs := piped()
			call := runtime.ToolCall{ID: "1", Title: "ls", Status: runtime.Done, Provisional: true}
			d.show(call)
			d.passage = d.markdown() // as at a terminal
			d.show(runtime.Text("One.\n\nTwo.\n"))
			d.drawFrame()
			time.Sleep(delay)
			d.drawFrame()
			call.Output, call.Provisional = "a.txt", false
			d.show(call)
			d.close()
			check.Equal(t, "the screen", errs.String(), want)
		}
	})
}

func TestWithoutATerminalACommandIsDenied(t *testing.T) {
	d, _, errs := piped()
	a := asker{display: d}
	check.Equal(t, "approved", a.approve(t.Context(), runtime.Approval{Command: "rm -r x", Reason: "delete"}), false)
	check.Contains(t, errs.String(), "rm -r x", "denied, because there is no terminal")
}

func TestAnEditIsAskedAboutWholeAndReportedShort(t *testing.T) {
	diff := &runtime.Diff{Path: "/a", Old: "same\nold\n", New: "same\n" + strings.Repeat("new\n", 30) + "last\x1b\u202e\n"}
	d, _, errs := piped()
	(&asker{display: d}).showRequest(runtime.Approval{Command: "edit a", Reason: "a change", Diff: diff})
	check.Contains(t, errs.String(), "    edit a\n    @@ ", "\n     same\n    -old\n"+strings.Repeat("    +new\n", 30)+`    +last\x1b\u202e`)
	lines := diffLines(*diff)
	check.Equal(t, "colours", []styled.Style{lines[1][0].Style, lines[2][0].Style, lines[3][0].Style}, []styled.Style{styled.Plain, styled.Red, styled.Green})

	errs.Reset()
	d.show(runtime.ToolCall{ID: "1", Title: "edit a", Status: runtime.Done, Diff: diff, Output: "saved"})
	check.Equal(t, "the finished edit", errs.String(), "· edit a\n    -old\n"+strings.Repeat("    +new\n", 8)+"    … 23 more lines\n")
}

func TestEachRowOfALongDiffLineHasItsSign(t *testing.T) {
	check.Equal(t, "rows", text(breakDiffLine(styled.Text("+abcd-efg", styled.Green), 6)), "+abcd\n+↪-efg\n")
}

func TestExplainGivesEachFailureOnce(t *testing.T) {
	failure := runtime.Failf(errors.New("refused"), "It is down (refused).")
	check.Equal(t, "joined", Explain(errors.Join(failure, errUnsaved)), "It is down (refused).\n"+errUnsaved.Error())
	check.Equal(t, "wrapped", Explain(fmt.Errorf("%w, and %w", ErrStopped, errUnsaved)), "stopped, and "+errUnsaved.Error())
}

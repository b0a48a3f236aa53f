package status

import (
	"fmt"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/check"
)

func activityAfter(events ...runtime.Event) *Activity {
	a := NewActivity(Full, Censor{Mask: strings.NewReplacer("hunter2hunter2", "[secret]").Replace, Preview: strings.TrimSpace}, new(ReasoningStyle))
	for _, e := range events {
		a.Observe(e)
	}
	return a
}

func TestALongAnswerIsBoundedAndNoCutExposesASecret(t *testing.T) {
	for _, piece := range []string{"hunter2hunter2", "é", "a line\n", "<", ".\n"} {
		text := "x" + strings.Repeat(piece, 300_000/len(piece)) + "end"
		a := activityAfter(runtime.Text(text[:1001]), runtime.Text(text[1001:]), runtime.Text(">"))
		shown := a.snapshot().text(time.Second)
		check.Contains(t, shown, "> …\n", "nd>")
		check.Lacks(t, shown, "ter2")
		if len(shown) > 3*shownBytes || strings.Count(shown, "\n") > shownLines+3 || cap(a.modelText.current) > 8*keptBytes || !utf8.ValidString(shown) {
			t.Errorf("of %q, %d bytes are kept, and this is shown: %q", piece, cap(a.modelText.current), shown)
		}
	}
}

func TestTheModelsWordsStayInTheirQuote(t *testing.T) {
	words := activityAfter(runtime.Text("```sh\n" + strings.Repeat("ls\n", 40) + "\u2028🔐 May I")).snapshot().words
	check.Matches(t, words, "^> …\n> ```\n(> ls\n)+> \n> 🔐 May I$")
}

func TestTextBeforeALoneClosingTagIsTakenBack(t *testing.T) {
	check.Equal(t, "words", activityAfter(runtime.Text("Hm, maybe.</th"), runtime.Text("ink>It is 4.")).snapshot().words, "> It is 4.")
}

func TestALongPlanShowsTheStepsAroundTheCurrentOne(t *testing.T) {
	plan := make(runtime.Plan, 100)
	for i := range plan {
		plan[i].Content = fmt.Sprint("step ", i, " ", strings.Repeat("x", 105), "hunter2hunter2", strings.Repeat("x", 1000))
		if i < 50 {
			plan[i].Status = runtime.Done
		}
	}
	shown := activityAfter(plan).snapshot().plan
	check.Matches(t, shown, `^- ✅ and 48 before\n(- ✅ step 4.*…\n){2}(- ⬜ step 5.*…\n){10}- and 40 more$`)
	check.Lacks(t, shown, "hun")
}

func TestTheCurrentStepNamesOnlyTools(t *testing.T) {
	a := activityAfter(
		runtime.ToolCall{ID: "1", Name: `terminal{"command":"ls"}`, Status: runtime.Running},
		runtime.ToolCall{ID: "2", Name: "patch", Status: runtime.Running}, runtime.ToolCall{ID: "2", Name: "patch", Status: runtime.Failed},
	)
	answered := a.AwaitApproval()
	check.Equal(t, "step", a.snapshot().step, "Waiting for approval")
	answered()
	check.Equal(t, "text", a.snapshot().text(time.Minute), "⏳ Working for 1m0s: `terminal`, `patch`\n\nRunning `terminal`")
}

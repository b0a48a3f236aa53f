package provider

import (
	"fmt"
	"strings"
	"testing"

	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/tools"
)

func TestWholeOldestTurnsAreDroppedAndTheModelIsTold(t *testing.T) {
	t.Parallel()
	f := newFixture(t, Options{}, nil)
	for i := range 5 {
		f.ask(fmt.Sprint(i, strings.Repeat("x", budget/4)))
	}
	p := f.lastPrompt()
	if len(p.History) != 4 || p.History[0].Content[0] != '2' || p.Bytes > budget {
		t.Errorf("%d messages in %d bytes", len(p.History), p.Bytes)
	}
	check.Contains(t, p.System, truncatedNote)
	check.Lacks(t, f.model.Prompts()[2].System, truncatedNote)

	f.ask(strings.Repeat("y", 2*budget))
	check.Equal(t, "history", fmt.Sprint([]int{len(f.lastPrompt().Input) / budget, len(f.lastPrompt().History)}), "[2 0]")
	check.Equal(t, "transcript", strings.Count(f.transcript(), "UserText"), 6)
}

func TestATurnOverBudgetLosesItsOldestResultsFirst(t *testing.T) {
	t.Parallel()
	f := newFixture(t, Options{Tools: []*tools.Tool{fixedTool("big", strings.Repeat("x", budget/3))}}, callTools("big", "big", "big"))
	for _, input := range []string{"go", "and?"} {
		f.ask(input)
		p := f.lastPrompt()
		if text := fmt.Sprint(p.History, p.ToolResults); strings.Count(text, omittedResult) != 1 || strings.Index(text, omittedResult) > 100 || p.Bytes > budget {
			t.Errorf("%s: %d bytes: %.200s", input, p.Bytes, text)
		}
	}
}

func TestALongSessionIsReadOnlyInPartAndStaysBounded(t *testing.T) {
	t.Parallel()
	f := newFixture(t, Options{}, nil)
	seed := func(turns int) {
		check.NoError(t, f.backend.opts.Store.Write(func(tx *store.Tx) {
			store.HistoryIn(tx).Add("s", []byte("reading this row fails"))
			for range turns {
				store.HistoryIn(tx).Add("s", entry{Role: roleUser, Text: "q"}.encode())
				store.HistoryIn(tx).Add("s", entry{Role: roleModel, Text: "a"}.encode())
			}
		}))
	}
	seed(maxStored/2 - 1)
	f.ask("hi")
	check.Equal(t, "history", len(f.lastPrompt().History), 2*maxTurns)
	_, err := f.backend.Transcript(t.Context(), "s")
	check.Contains(t, fmt.Sprint(err), "damaged")

	f.ask("this one trims the damaged row away")
	check.Equal(t, "transcript", strings.Count(f.transcript(), "Text("), maxStored+1)
}

func TestALongSessionLosesItsOldestTurnsInLargeSteps(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ bytes, fit int }{"short turns": {10, maxTurns}, "long turns": {budget / 40, 38}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, Options{}, nil)
			starts := map[string]bool{}
			for i := range 2 * c.fit {
				f.ask(fmt.Sprint(i, strings.Repeat("x", c.bytes)))
				if p := f.lastPrompt(); i >= c.fit {
					starts[p.History[0].Content] = true
					check.Equal(t, "most of the room is used", len(p.History)/2 >= c.fit*2/3 && len(p.History)/2 <= maxTurns, true)
				}
			}
			check.Equal(t, fmt.Sprint(len(starts), " different starts are few"), len(starts) <= 6, true)
		})
	}
}

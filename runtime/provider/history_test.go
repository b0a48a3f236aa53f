package provider

import (
	"fmt"
	"strings"
	"testing"

	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/tools"
)

func TestWholeOldestTurnsAreDroppedAndTheModelIsTold(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{}, nil)
	for i := range 5 {
		r.turn(fmt.Sprint(i, strings.Repeat("x", budget/4)))
	}
	p := r.lastPrompt()
	if len(p.History) != 4 || p.History[0].Content[0] != '2' || p.Bytes > budget {
		t.Errorf("%d messages in %d bytes", len(p.History), p.Bytes)
	}
	r.expectIn(p.System, forgotten)
	r.expect(strings.Contains(r.model.Prompts()[2].System, forgotten), "false")

	r.turn(strings.Repeat("y", 2*budget))
	r.expect([]int{len(r.lastPrompt().Input) / budget, len(r.lastPrompt().History)}, "[2 0]")
	r.expect(strings.Count(r.transcript(), "UserText"), "6")
}

func TestATurnOverBudgetLosesItsOldestResultsFirst(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{Tools: []*tools.Tool{giving("big", strings.Repeat("x", budget/3))}}, calling("big", "big", "big"))
	for _, input := range []string{"go", "and?"} {
		r.turn(input)
		p := r.lastPrompt()
		if text := fmt.Sprint(p.History, p.ToolResults); strings.Count(text, elided) != 1 || strings.Index(text, elided) > 100 || p.Bytes > budget {
			t.Errorf("%s: %d bytes: %.200s", input, p.Bytes, text)
		}
	}
}

func TestALongSessionIsReadOnlyInPartAndStaysBounded(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{}, nil)
	seed := func(turns int) {
		r.expect(r.opts.Store.Write(func(tx *store.Tx) {
			tx.AddHistory("s", []byte("reading this row fails"))
			for range turns {
				tx.AddHistory("s", entry{Role: roleUser, Text: "q"}.pack())
				tx.AddHistory("s", entry{Role: roleModel, Text: "a"}.pack())
			}
		}), "<nil>")
	}
	seed(maxStored/2 - 1)
	r.turn("hi")
	r.expect(len(r.lastPrompt().History), fmt.Sprint(2*maxTurns))
	_, err := r.Transcript(t.Context(), "s")
	r.expectIn(err, "damaged")

	r.turn("this one trims the damaged row away")
	r.expect(strings.Count(r.transcript(), "Text("), fmt.Sprint(maxStored+1))
}

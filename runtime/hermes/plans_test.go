package hermes

import (
	"testing"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
)

func TestPlansAloneCostAReadOnlyOnceTheyAreWantedAndMade(t *testing.T) {
	planning := modelReply{Reasoning: "hm", Calls: []hermestest.Call{
		{Name: "todo", Args: map[string]any{"todos": []map[string]string{{"id": "1", "content": "Look", "status": "in_progress"}}}},
	}}
	forGenerations(t, withRuns, func(t *testing.T, generation hermestest.Generation) {
		// reads counts the looks at the transcript during a turn that makes one call and then pauses.
		reads := func(call modelReply, wanted <-chan struct{}, until func(*recorder) bool) (int, *recorder) {
			released, req, w := make(chan struct{}), request("go"), &recorder{}
			r := newFixture(t, hermestest.Options{Generation: generation, Script: rounds(call, modelReply{Text: []string{"done"}, Wait: released})})
			req.WantPlans = wanted
			end := r.begin(req, w)
			check.Eventually(t, "the call", func() bool { return until(w) })
			close(released)
			end().wantAnswer(t, "done")
			return len(r.requestsTo("/messages")), w
		}
		called := func(w *recorder) bool { return len(seen[runtime.ToolCall](w)) == 2 }
		wanted := make(chan struct{})
		for _, call := range []modelReply{planning, hermestest.Shell("echo hi")} {
			floor, _ := reads(call, nil, called)
			got, _ := reads(call, wanted, called)
			check.Equal(t, "reads for a "+call.Calls[0].Name, got, floor)
			if call.Calls[0].Name == "todo" {
				close(wanted)
			}
		}
		_, w := reads(planning, wanted, func(w *recorder) bool { return len(seen[runtime.Plan](w)) > 0 })
		check.Equal(t, "plans", seen[runtime.Plan](w), []runtime.Plan{{{Content: "Look", Status: runtime.Running}}})
		check.Equal(t, "reasoning and calls", []int{len(seen[runtime.Thought](w)), len(seen[runtime.ToolCall](w))}, []int{0, 2})
	})
}

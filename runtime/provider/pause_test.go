package provider

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/tools"
)

func TestACorrectionLetsTheRunningCallEndAndSkipsTheRest(t *testing.T) {
	t.Parallel()
	for how, want := range map[string]string{"steer": "UserText(use staging) Text(done)", "pause": "Text(" + pausedNote + ")"} {
		var f *fixture
		pause := make(chan struct{})
		first := newTool("first", func(ctx context.Context) (string, error) {
			if how == "pause" {
				close(pause)
				return "ok", ctx.Err()
			}
			return "ok", f.backend.Steer(ctx, f.runID(), "use staging")
		})
		f = newFixture(t, Options{Tools: []*tools.Tool{first, fixedTool("second", "ok")}}, callTools("first", "second"))
		result, err := f.execute(runtime.Request{Input: runtime.Input{Text: "go"}, Pause: pause})
		check.NoError(t, err)
		check.Equal(t, how, f.transcript(), "UserText(go) first:done second:failed "+want)
		again, err := f.execute(runtime.Request{Resume: f.runID()})
		check.NoError(t, err)
		check.Equal(t, "paused, also for a takeover", []bool{result.Stop == runtime.Paused, again.Stop == runtime.Paused}, []bool{how == "pause", how == "pause"})
	}
}

func TestACallThatWaitsForApprovalTakesNoSteerAndGivesWayToAPause(t *testing.T) {
	t.Parallel()
	f, pause := newFixture(t, Options{}, callTools("rm")), make(chan struct{})
	f.approve = func(ctx context.Context, _ runtime.Approval) bool {
		check.Equal(t, "refused", errors.Is(f.backend.Steer(ctx, f.runID(), "no"), runtime.ErrCannotSteer), true)
		close(pause)
		return false
	}
	rm := func(context.Context) ([]runtime.Tool, error) {
		return []runtime.Tool{externalTool{Tool: fixedTool("rm", "")}}, nil
	}
	result, err := f.execute(runtime.Request{Input: runtime.Input{Text: "go"}, Pause: pause, Tools: rm})
	check.NoError(t, err)
	check.Equal(t, "stop", result.Stop, runtime.Paused)
	f.ask("no")
	check.Contains(t, fmt.Sprint(f.lastPrompt().History), errCorrected.Error())
}

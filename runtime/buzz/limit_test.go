package buzz

import (
	"context"
	"fmt"
	"testing"
	"time"

	"buzz-hermes-acp/runtime/buzz/buzztest"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/runtimetest"
)

// agentWithTurnsAhead returns a running agent that has two workers, and may start three turns ahead.
func agentWithTurnsAhead(env *buzztest.Env, backend *runtimetest.Backend, opts Options) *Agent {
	opts.Runtime, opts.Store, opts.Key, opts.Relay = runtimetest.New(backend, env.Store), env.Store, env.Signer.Key, env.Client
	opts.TurnsAhead, opts.MaxHops, opts.Log = 3, 8, env.Log
	a := New(opts)
	start(env, a)
	return a
}

// Its answer would be streamed to nobody, and the request would count as answered.
func TestAnAgentThatOnlyStreamsRunsNothingWithoutAPrompt(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		backend := &runtimetest.Backend{Duration: time.Second}
		a := agentWithTurnsAhead(env, backend, Options{StreamOnly: true})
		for range shortStreak {
			check.Must(a.Handle(context.Background(), Batch{Events: []nostr.Event{env.Ask(env.Owner, "", "quick")}}, nil))
		}
		left := submit(env, a, env.Ask(env.Owner, "", "left for the next prompt"))
		time.Sleep(2 * idlePoll)
		check.Equal(env.T, "runs", len(backend.Runs()), shortStreak)
		check.Equal(env.T, "it still waits", check.Must(a.IsOpen(left.ID)), true)
	})
}

// Each process of the harness's pool would otherwise add turns of its own.
func TestNoTurnStartsAheadUnderTheHarness(t *testing.T) {
	for underHarness, want := range map[bool]int{false: 5, true: 2} {
		buzztest.Run(t, func(env *buzztest.Env) {
			backend := &runtimetest.Backend{Duration: time.Second}
			a := agentWithTurnsAhead(env, backend, Options{UnderHarness: underHarness})
			for range 12 {
				submit(env, a, env.Ask(env.Owner, "", "quick"))
			}
			time.Sleep(time.Minute)
			check.Equal(env.T, fmt.Sprint("most turns at once, with UnderHarness ", underHarness), mostAtOnce(backend.Runs()), want)
		})
	}
}

func mostAtOnce(runs []runtimetest.Run) (most int) {
	for _, run := range runs {
		running := 0
		for _, other := range runs {
			if !other.Began.After(run.Began) && other.Ends.After(run.Began) {
				running++
			}
		}
		most = max(most, running)
	}
	return most
}

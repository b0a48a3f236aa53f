package buzz

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz/buzztest"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/runtimetest"
	"buzz-hermes-acp/runtime/store"
)

func TestTheBackendIsCheckedBeforeARequestIsSentAgain(t *testing.T) {
	const refusal = "⚠️ The mode is not set."
	for name, c := range map[string]struct {
		started, lost bool // what becomes of the first submission
		want          string
		runs          int
	}{
		"within the turn":                  {want: refusal},
		"by a takeover":                    {lost: true, want: refusal},
		"but not before a run is followed": {started: true, lost: true, want: "answer 1", runs: 1},
	} {
		t.Run(name, func(t *testing.T) {
			buzztest.Run(t, func(env *buzztest.Env) {
				backend := &runtimetest.Backend{}
				var unsafe error
				a := newAgent(env, env.Store, losesContact{backend, func(_ runtime.Request, obs runtime.Observer) bool {
					if unsafe != nil {
						return false
					}
					err := obs.Submitting(runtime.Checkpoint{})
					if c.started {
						err = errors.Join(err, obs.Started("run1"))
					}
					check.NoError(env.T, err)
					unsafe = runtime.Failf(nil, "The mode is not set.")
					return c.lost
				}})
				a.intake.turns.checkBackend = func() error { return unsafe }
				start(env, a)
				submit(env, a, env.Ask(env.Owner, "", "?"))
				time.Sleep(5 * time.Second)
				backend.Down.Store(false)
				time.Sleep(time.Minute)
				check.Equal(env.T, "said", env.Texts(nostr.KindMessage), []string{c.want})
				check.Equal(env.T, "runs", len(backend.Runs()), c.runs)
			})
		})
	}
}

func TestWithTheStateLostOnlyAFailureBeforeAnyWorkRunsAgain(t *testing.T) {
	for started, wantRuns := range map[bool]int{true: 0, false: 1} {
		buzztest.Run(t, func(env *buzztest.Env) {
			backend := &runtimetest.Backend{Duration: 10 * time.Second}
			backend.Down.Store(!started)
			a := newAgent(env, env.Store, backend)
			a.intake.turns.waiter.maxWait = time.Minute
			stop := start(env, a)
			e := submit(env, a, env.Ask(env.Owner, "", "deploy"))
			time.Sleep(time.Second)
			backend.Down.Store(true)
			time.Sleep(2 * time.Minute)
			stop()
			check.Contains(env.T, env.Texts(nostr.KindMessage)[0], "I waited for 1m")

			db, next := store.New(t.TempDir()), &runtimetest.Backend{}
			defer db.Close()
			a = newAgent(env, db, next)
			defer start(env, a)()
			submit(env, a, e)
			time.Sleep(time.Minute)
			check.Equal(env.T, "runs", len(next.Runs()), wantRuns)
			check.Equal(env.T, "messages", len(env.Texts(nostr.KindMessage)), 1+wantRuns)
		})
	}
}

func TestWithTheStateLostWorkWhoseFailureWasFoldedDoesNotRunAgain(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		backend := &runtimetest.Backend{Duration: 10 * time.Second}
		a := newAgent(env, env.Store, backend)
		a.intake.turns.waiter.maxWait = time.Minute
		stop, root := start(env, a), env.Say(env.Owner, "", "the root")
		var failed []nostr.Event
		for range 3 {
			backend.Down.Store(false)
			failed = append(failed, submit(env, a, env.Ask(env.Owner, root.ID, "deploy")))
			time.Sleep(5 * time.Second)
			backend.Down.Store(true)
			time.Sleep(2 * time.Minute)
		}
		stop()
		check.Equal(env.T, "runs and notices", []int{len(backend.Runs()), len(env.Texts(nostr.KindMessage))}, []int{3, 1})
		for range 40 { // these push the notice's edits out of the background
			env.Post(env.Owner, message.Edit(&root, fmt.Sprint("the root at ", time.Now())))
			time.Sleep(time.Minute)
		}

		db, next := store.New(t.TempDir()), &runtimetest.Backend{}
		defer db.Close()
		a = newAgent(env, db, next)
		defer start(env, a)()
		for _, e := range slices.Concat([]nostr.Event{env.Ask(env.Owner, root.ID, "something new")}, failed) {
			submit(env, a, e)
			time.Sleep(time.Minute)
		}
		check.Equal(env.T, "runs", len(next.Runs()), 1)
	})
}

package harness

import (
	"context"
	"log/slog"
	"sync"
	"testing"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay/relaytest"
	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/skills"
)

// handleInProcess answers in this process, since the binary's threshold for progress is fixed.
// The function that it returns leaves the turn as a killed copy would.
func handleInProcess(env *testenv.Env, e nostr.Event, progressAfter time.Duration) (done *sync.WaitGroup, abandon func()) {
	db, client, log := store.New(env.Dir), env.Relay.Client(env.Agent), slog.New(slog.NewTextHandler(env.Log, nil))
	backend := hermes.New(hermes.Options{URL: env.Hermes.URL(), Key: env.Hermes.Key()})
	agent := buzz.New(buzz.Options{
		Runtime: runtime.New(runtime.Options{Backend: backend, Store: db, Skills: skills.Open(""), Keepalive: time.Minute, Log: log}),
		Store:   db, Key: env.Agent, Relay: client, ProgressAfter: progressAfter, Log: log,
	})
	ctx, exit := context.WithCancel(env.Context())
	var running sync.WaitGroup
	running.Go(func() { agent.Run(ctx, 0) })
	done = &sync.WaitGroup{}
	done.Go(func() {
		if _, err := agent.Handle(env.Context(), buzz.Batch{Events: []nostr.Event{e}}, nil); err != nil && ctx.Err() == nil {
			env.T.Errorf("%v", err)
		}
	})
	abandon = func() { exit(); running.Wait(); done.Wait() }
	env.T.Cleanup(func() { abandon(); client.Close(); db.Close() })
	return done, abandon
}

func TestLongTurnKeepsOneProgressMessageWhichGoesAway(t *testing.T) {
	t.Parallel()
	for name, takeover := range map[string]bool{"in one copy": false, "after a takeover": true} {
		t.Run(name, func(t *testing.T) {
			finish := make(chan struct{})
			env := newScriptedEnv(t, func(p hermestest.Prompt) hermestest.Reply {
				if p.Round == 0 {
					return hermestest.Shell("echo private-argument")
				}
				return hermestest.Reply{Text: []string{"finished"}, Wait: finish}
			})
			e := env.Channel.Ask("", "take your time")
			done, abandon := handleInProcess(env, e, 600*time.Millisecond)
			progress := env.Posts.AwaitNotice("progress", 1)
			check.Eventually(t, "the tool", func() bool { return len(env.Model.Prompts()) == 2 })
			check.Matches(t, env.Posts.AwaitEdit(progress, 3), "^⏳ Working for \\w+s: `terminal`$")
			check.Equal(t, "tags", [][]nostr.Tag{progress.Tags.Named("p"), progress.Tags.Named("trigger")}, [][]nostr.Tag{nil, nil})
			if takeover {
				abandon()
				done, _ = handleInProcess(env, e, time.Hour)
			}
			close(finish)
			done.Wait()
			check.Equal(t, "said", env.Posts.Texts(), []string{"finished"})
			check.Equal(t, "ever said", len(env.Relay.History(env.Posts.Filter())), 2)
		})
	}
}

func TestProgressThatLandsAfterItsTurnStillGoesAway(t *testing.T) {
	env := newEnv(t, classic)
	inFlight := make(chan nostr.Event, 1)
	env.Relay.SetFault(func(c relaytest.Call) relaytest.Fault {
		if c.Event == nil || !c.Event.Tags.Has("notice", "progress") {
			return relaytest.Fault{}
		}
		inFlight <- *c.Event
		env.Model.Release()
		return relaytest.Fault{Delay: time.Hour, Drop: true}
	})
	e := env.Channel.Ask("", "hold")
	done, _ := handleInProcess(env, e, time.Millisecond)
	done.Wait()
	env.Relay.Seed(<-inFlight)
	check.Eventually(t, "the progress message's removal", func() bool {
		done, _ := handleInProcess(env, e, time.Hour)
		done.Wait()
		return len(env.Posts.Notices("progress")) == 0
	})
	check.Equal(t, "said", env.Posts.Texts(), []string{"re: hold"})
}

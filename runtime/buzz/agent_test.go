package buzz

import (
	"context"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz/buzztest"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/markdown"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay/relaytest"
	"buzz-hermes-acp/runtime/runtimetest"
	"buzz-hermes-acp/runtime/store"
)

func newAgent(env *buzztest.Env, db *store.Store, backend runtime.Backend) *Agent {
	return New(Options{Runtime: runtimetest.New(backend, db), Store: db, Key: env.Signer.Key, Relay: env.Client, MaxHops: 8, MaxWait: time.Hour, Log: env.Log})
}

func start(env *buzztest.Env, a *Agent) (stop func()) {
	return env.Go(func(ctx context.Context) { a.Run(ctx, 2) })
}

func submit(env *buzztest.Env, a *Agent, e nostr.Event) nostr.Event {
	env.T.Helper()
	check.NoError(env.T, a.Submit(context.Background(), Batch{Events: []nostr.Event{e}, Channel: SharedChannel}))
	return e
}

func TestOnePersonsStopDoesNotCostAnotherTheirAnswer(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		backend := &runtimetest.Backend{Duration: 10 * time.Second}
		a, ann, bob := newAgent(env, env.Store, backend), env.AddPerson("Ann"), env.AddPerson("Bob")
		anns := submit(env, a, env.Ask(ann, "", "deploy"))
		bobs := submit(env, a, env.Ask(bob, anns.ID, "what time is it?"))
		start(env, a)
		synctest.Wait()
		stop := submit(env, a, env.Ask(ann, "", "/stop"))
		time.Sleep(time.Minute)

		check.Equal(env.T, "answers", [][]string{env.Answers(anns), env.Answers(stop), env.Answers(bobs)}, [][]string{nil, {"Stopped."}, {"answer 2"}})
		runs := backend.Runs()
		check.Equal(env.T, "the first run was stopped", runs[0].Stopped, true)
		check.Matches(env.T, runs[1].Request.Input.Text, `Withdrawn request, which was stopped.*\n> deploy\n\nInterrupted request.*"Bob".*\n> what time is it\?$`)
	})
}

func TestAPanicWhilePreparingATurnEndsInOneNotice(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		backend := &runtimetest.Backend{}
		a, panics := newAgent(env, env.Store, backend), 0
		a.intake.fetcher.IsControl = func(*nostr.Event) bool { panics++; panic("a bug") }
		env.Say(env.Owner, "", "some background")
		submit(env, a, env.Ask(env.Owner, "", "hello"))
		start(env, a)
		time.Sleep(time.Hour)
		check.Equal(env.T, "posted", env.Texts(nostr.KindMessage), []string{"⚠️ I hit an internal error; the log has the details."})
		check.Equal(env.T, "panics and runs", []int{panics, len(backend.Runs())}, []int{1, 0})
	})
}

func TestCancellingAPromptLeavesADeadProcessesRequestToBeAnswered(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		a := newAgent(env, env.Store, &runtimetest.Backend{Duration: 10 * time.Second})
		left := submit(env, newAgent(env, env.OtherProcess(), &runtimetest.Backend{}), env.Ask(env.Owner, "", "left behind"))
		ours := env.Ask(env.Owner, left.ID, "ours")
		ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
		defer cancel()
		env.Go(func(ctx context.Context) { time.Sleep(time.Second); a.Run(ctx, 1) })
		res, err := a.Handle(ctx, Batch{Events: []nostr.Event{ours}}, nil)
		check.NoError(env.T, err)
		check.Equal(env.T, "stop", res.Stop, runtime.Cancelled)
		time.Sleep(time.Minute)
		check.Equal(env.T, "answers", [][]string{env.Answers(ours), env.Answers(left)}, [][]string{nil, {"answer 2"}})
	})
}

func TestEveryRequestRunsAndIsAnsweredOnceAcrossRestarts(t *testing.T) {
	buzztest.Check(t, func(t *rapid.T, env *buzztest.Env) {
		backend := &runtimetest.Backend{Duration: 3 * time.Second, Steerable: rapid.Bool().Draw(t, "steerable")}
		stores := []*store.Store{env.Store, env.OtherProcess()}
		agents, stops := make([]*Agent, 2), make([]func(), 2)
		launch := func(i int) {
			agents[i] = newAgent(env, stores[i], backend)
			stops[i] = start(env, agents[i])
		}
		launch(0)
		launch(1)
		asked := []nostr.Event{submit(env, agents[0], env.Ask(env.Owner, "", "first"))}
		for range rapid.IntRange(1, 8).Draw(t, "steps") {
			i := rapid.IntRange(0, 1).Draw(t, "process")
			switch rapid.SampledFrom([]string{"new thread", "follow-up", "again", "restart"}).Draw(t, "step") {
			case "new thread":
				asked = append(asked, submit(env, agents[i], env.Ask(env.Owner, "", "another")))
			case "follow-up":
				asked = append(asked, submit(env, agents[i], env.Ask(env.Owner, asked[0].ID, "more")))
			case "again":
				submit(env, agents[i], asked[rapid.IntRange(0, len(asked)-1).Draw(t, "which")])
			case "restart":
				stops[i]()
				launch(i)
			}
			time.Sleep(time.Duration(rapid.IntRange(0, 4).Draw(t, "pause")) * time.Second)
		}
		time.Sleep(3 * time.Minute)

		var heard string
		for _, run := range backend.Runs() {
			heard += "\n" + run.Request.Input.Text + "\n" + strings.Join(run.Steers, "\n")
		}
		for _, e := range asked {
			requests := 0
			for line := range strings.Lines(heard) {
				if strings.HasPrefix(line, "Request from") && strings.Contains(line, string(e.ID)) {
					requests++
				}
			}
			check.Equal(t, "times asked of the model, and answers", []int{requests, len(env.Answers(e))}, []int{1, 1})
		}
	})
}

func FuzzMayHideControl(f *testing.F) {
	for text, want := range map[string]bool{"@Night Owl /stop": true, "@Night Owl approve G2H3J4": true, "**＠Night Owl**，/stop": true, "@Owl /stop": false, "ask Night Owl /stop": false, "": false} {
		check.Equal(f, text, mayHideControl(text), want)
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if mayHideControl(text) && !markdown.StartsWithMention(text) {
			t.Errorf("%q begins with no name", text)
		}
	})
}

func TestShutdownStillSendsAnAnswerThatWaitsInTheOutbox(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		a, e := newAgent(env, env.Store, &runtimetest.Backend{}), env.Ask(env.Owner, "", "?")
		env.Relay.SetFault(relaytest.OnPath("/events", relaytest.Fault{Drop: true}))
		ctx, shutDown := context.WithCancelCause(context.Background())
		time.AfterFunc(time.Second, func() { env.Relay.SetFault(nil); shutDown(runtime.ErrShutdown) })
		stop := start(env, a)
		_, err := a.Handle(ctx, Batch{Events: []nostr.Event{e}}, nil)
		stop()
		check.NoError(env.T, err)
		check.Equal(env.T, "answers", env.Answers(e), []string{"answer 1"})
	})
}

func TestAClaimThatNoTurnHoldsIsQueuedAgain(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		a := newAgent(env, env.Store, &runtimetest.Backend{})
		e := submit(env, a, env.Ask(env.Owner, "", "?"))
		env.Write(func(tx *store.Tx) { // as a kill could leave it in the first release
			c := store.ClaimsIn(tx).Get(e.ID)
			c.State = store.Steering
			store.ClaimsIn(tx).Put(c)
		})
		start(env, a)
		synctest.Wait()
		check.Equal(env.T, "answers", env.Answers(e), []string{"answer 1"})
	})
}

func TestAnAnswerIsPostedAlthoughTheStateWasReplacedDuringItsTurn(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		a := newAgent(env, env.Store, &runtimetest.Backend{Duration: 10 * time.Second})
		start(env, a)
		e := submit(env, a, env.Ask(env.Owner, "", "?"))
		synctest.Wait()
		check.NoError(env.T, os.RemoveAll(env.Store.Dir()))
		check.NoError(env.T, env.OtherProcess().CheckWritable())
		time.Sleep(time.Minute)
		check.Equal(env.T, "answers", env.Answers(e), []string{"answer 1"})
	})
}

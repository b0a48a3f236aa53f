package buzz

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz/buzztest"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/runtimetest"
	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/runtime/wait"
)

const waitingText = "⏳ Hermes is not reachable. I am waiting for it, for up to 1h, so there is no need to ask again. `/stop` cancels."

func downBackend() *runtimetest.Backend {
	backend := &runtimetest.Backend{Duration: time.Second}
	backend.Down.Store(true)
	return backend
}

func TestRequestsWaitForTheBackendAcrossARestartAndKeepTheirOrder(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		backend := downBackend()
		a := newAgent(env, env.Store, backend)
		stop := start(env, a)
		var asked []nostr.Event
		for range 5 {
			asked = append(asked, submit(env, a, env.Ask(env.Owner, "", "?")))
		}
		submit(env, a, env.Ask(env.Owner, asked[0].ID, "and?"))
		time.Sleep(14 * time.Second)
		check.Equal(env.T, "said after 14 s", env.Texts(nostr.KindMessage), nil)
		time.Sleep(3 * time.Second)
		stop()
		start(env, newAgent(env, env.Store, backend))
		time.Sleep(time.Minute)
		calls := env.Relay.Calls()
		time.Sleep(50 * time.Minute)
		check.Equal(env.T, "calls to the relay while it waits", env.Relay.Calls()-calls, 0)
		check.Equal(env.T, "one message for each thread", env.Texts(nostr.KindMessage), []string{waitingText, waitingText, waitingText, waitingText, waitingText})

		backend.Down.Store(false)
		time.Sleep(time.Minute)
		check.Equal(env.T, "messages", len(env.Texts(nostr.KindMessage)), 5)
		check.Equal(env.T, "the first to run", env.Answers(asked[0]), []string{"answer 1"})
		for i := 2; i < len(asked); i++ { // two run side by side
			check.Equal(env.T, fmt.Sprint("the place of request ", i), env.Answers(asked[i-2])[0] < env.Answers(asked[i])[0], true)
		}
	})
}

func TestEachRequestGetsItsNoticeWhenItsOwnWaitIsOver(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		backend := downBackend()
		a := newAgent(env, env.Store, backend)
		start(env, a)
		first := submit(env, a, env.Ask(env.Owner, "", "one"))
		submit(env, a, env.Ask(env.Owner, "", "two"))
		time.Sleep(30 * time.Minute)
		later := submit(env, a, env.Ask(env.Owner, first.ID, "three"))
		time.Sleep(30*time.Minute + 10*time.Second)
		const notice = "⚠️ Hermes is not reachable. I waited for 1h, and nothing was run. Please ask again."
		check.Equal(env.T, "said", env.Texts(nostr.KindMessage), []string{waitingText, notice, notice})
		backend.Down.Store(false)
		time.Sleep(time.Minute)
		check.Equal(env.T, "said in the end", env.Texts(nostr.KindMessage), []string{notice, notice, "answer 1"})
		check.Equal(env.T, "answers", [][]string{env.Answers(first), env.Answers(later)}, [][]string{nil, {"answer 1"}})
	})
}

func TestTimeInTheQueueWhileWeWereDownIsNotWaiting(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		backend := downBackend()
		e := submit(env, newAgent(env, env.Store, backend), env.Ask(env.Owner, "", "?"))
		time.Sleep(2 * time.Hour)
		start(env, newAgent(env, env.Store, backend))
		time.Sleep(10 * time.Second)
		backend.Down.Store(false)
		time.Sleep(time.Minute)
		check.Equal(env.T, "answers", env.Answers(e), []string{"answer 1"})
	})
}

func TestStopEndsAWait(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		backend := downBackend()
		a := newAgent(env, env.Store, backend)
		start(env, a)
		e := submit(env, a, env.Ask(env.Owner, "", "?"))
		time.Sleep(time.Minute)
		submit(env, a, env.Ask(env.Owner, e.ID, "/stop"))
		backend.Down.Store(false)
		time.Sleep(time.Minute)
		check.Equal(env.T, "said", env.Texts(nostr.KindMessage), []string{"Stopped."})
		check.Equal(env.T, "runs", len(backend.Runs()), 0)
	})
}

func TestARunThatWasStoppedOutOfReachIsStoppedWhenTheBackendComesBack(t *testing.T) {
	for _, restart := range []bool{false, true} {
		buzztest.Run(t, func(env *buzztest.Env) {
			backend := &runtimetest.Backend{Duration: time.Hour}
			a := newAgent(env, env.Store, backend)
			stop := start(env, a)
			e := submit(env, a, env.Ask(env.Owner, "", "?"))
			time.Sleep(time.Second)
			backend.Down.Store(true)
			submit(env, a, env.Ask(env.Owner, e.ID, "/stop"))
			time.Sleep(10 * time.Second)
			if restart {
				stop()
				start(env, newAgent(env, env.Store, backend))
			}
			check.Equal(env.T, "stopped while out of reach", backend.Runs()[0].Stopped, false)
			backend.Down.Store(false)
			time.Sleep(5 * time.Second)
			check.Equal(env.T, "stopped", backend.Runs()[0].Stopped, true)
			env.Write(func(tx *store.Tx) {
				check.Equal(env.T, "lingering", store.LingeringRunsIn(tx).OfConversation(a.intake.scope.Conversation(buzztest.Request(e).Place)), nil)
			})
		})
	}
}

func TestABusyBackendIsWaitedForWithoutCountingHopsTwice(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		backend := &runtimetest.Backend{}
		backend.Busy.Store(true)
		a := newAgent(env, env.Store, backend)
		start(env, a)
		peer := env.AddPerson("Peer")
		e := submit(env, a, env.Say(peer, "", "?", nostr.Tag{"client", "buzz-hermes-acp"}))
		time.Sleep(10 * time.Minute)
		check.Contains(env.T, env.Texts(nostr.KindMessage)[0], "Hermes is busy. I am waiting")
		backend.Busy.Store(false)
		time.Sleep(20 * time.Second)
		check.Equal(env.T, "said", env.Texts(nostr.KindMessage), []string{"answer 1"})
		check.Equal(env.T, "answers", env.Answers(e), []string{"answer 1"})
	})
}

func TestARunIsCollectedWhenTheBackendComesBack(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		backend := &runtimetest.Backend{Duration: 10 * time.Second}
		a := newAgent(env, env.Store, backend)
		start(env, a)
		submit(env, a, env.Ask(env.Owner, "", "?"))
		time.Sleep(time.Second)
		backend.Down.Store(true)
		time.Sleep(10 * time.Minute)
		backend.Down.Store(false)
		time.Sleep(time.Minute)
		check.Equal(env.T, "said", env.Texts(nostr.KindMessage), []string{"answer 1"})
	})
}

func TestAPromptLeavesALongWaitToTheScheduler(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		backend := downBackend()
		a, e, began := newAgent(env, env.Store, backend), env.Ask(env.Owner, "", "?"), time.Now()
		start(env, a)
		_, err := a.Handle(context.Background(), Batch{Events: []nostr.Event{e}}, nil)
		check.NoError(env.T, err)
		check.Equal(env.T, "the prompt's length", time.Since(began).Round(time.Second), showWaitingAfter)
		backend.Down.Store(false)
		time.Sleep(time.Minute)
		check.Equal(env.T, "answers", env.Answers(e), []string{"answer 1"})
	})
}

func TestARequestBehindAnOlderOneWaitsNoLongerThanThat(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		a := newAgent(env, env.Store, downBackend())
		start(env, a)
		submit(env, a, env.Ask(env.Owner, "", "one"))
		time.Sleep(10 * time.Minute)
		submit(env, a, env.Ask(env.Owner, "", "two"))
		time.Sleep(time.Hour + time.Minute)
		const notice = "⚠️ Hermes is not reachable. I waited for 1h, and nothing was run. Please ask again."
		check.Equal(env.T, "said", env.Texts(nostr.KindMessage), []string{notice, notice})
	})
}

func TestAnOutageIsForgottenOnceNothingWaits(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		backend := downBackend()
		a := newAgent(env, env.Store, backend)
		start(env, a)
		stopped := submit(env, a, env.Ask(env.Owner, "", "?"))
		time.Sleep(time.Minute)
		submit(env, a, env.Ask(env.Owner, stopped.ID, "/stop"))
		backend.Down.Store(false)
		time.Sleep(time.Hour)
		e := env.Ask(env.Owner, "", "?")
		_, err := a.Handle(context.Background(), Batch{Events: []nostr.Event{e}}, nil)
		check.NoError(env.T, err)
		check.Equal(env.T, "answers when the prompt ends", env.Answers(e), []string{"answer 1"})
	})
}

func TestAThreadWhoseRunIsOutOfReachIsToldThatItWaits(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		backend := &runtimetest.Backend{Duration: 10 * time.Second}
		a := newAgent(env, env.Store, backend)
		start(env, a)
		first := submit(env, a, env.Ask(env.Owner, "", "?"))
		time.Sleep(time.Second)
		backend.Down.Store(true)
		time.Sleep(time.Minute)
		submit(env, a, env.Ask(env.Owner, first.ID, "hello?"))
		time.Sleep(20 * time.Second)
		check.Equal(env.T, "said", env.Texts(nostr.KindMessage), []string{waitingText})
		time.Sleep(59 * time.Minute)
		backend.Down.Store(false)
		time.Sleep(time.Minute)
		check.Equal(env.T, "said in the end", env.Texts(nostr.KindMessage), []string{
			"⚠️ Hermes is not reachable. I waited for 1h, and cannot tell how much of the work was done. I have not repeated it.", "answer 2",
		})
	})
}

// losesContact is a backend whose calls of Run fail as if it had gone away with the request, once lost returns true.
type losesContact struct {
	*runtimetest.Backend
	lost func(runtime.Request, runtime.Observer) bool
}

func (b losesContact) Run(ctx context.Context, req runtime.Request, obs runtime.Observer) (runtime.Result, error) {
	if b.lost(req, obs) {
		b.Down.Store(true)
		return runtime.Result{Lingering: true}, runtime.Failf(runtime.ErrUnavailable, "Hermes is not reachable.")
	}
	return b.Backend.Run(ctx, req, obs)
}

func TestAWaitEndsWhenItsRunIsFollowedAgain(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		backend, calls := &runtimetest.Backend{}, 0
		a := newAgent(env, env.Store, losesContact{backend, func(_ runtime.Request, obs runtime.Observer) bool {
			switch calls++; calls {
			case 1:
				check.NoError(env.T, errors.Join(obs.Submitting(runtime.Checkpoint{}), obs.Started("run1")))
			case 2:
				time.Sleep(2 * time.Hour)
			}
			return calls <= 2
		}})
		start(env, a)
		e := submit(env, a, env.Ask(env.Owner, "", "?"))
		time.Sleep(time.Minute)
		backend.Down.Store(false)
		time.Sleep(time.Minute)
		check.Lacks(env.T, fmt.Sprint(env.Texts(nostr.KindMessage)), waitingText)
		time.Sleep(2 * time.Hour)
		backend.Down.Store(false)
		time.Sleep(time.Minute)
		check.Equal(env.T, "answers after a second outage", env.Answers(e), []string{"answer 1"})
	})
}

func TestARequestThatIsDeletedAfterALostSubmissionIsNotSentAgain(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		backend := &runtimetest.Backend{Duration: time.Second}
		a := newAgent(env, env.Store, losesContact{backend, func(req runtime.Request, obs runtime.Observer) bool {
			return !req.Resubmit && obs.Submitting(runtime.Checkpoint{}) == nil
		}})
		start(env, a)
		e := submit(env, a, env.Ask(env.Owner, "", "restart production"))
		time.Sleep(5 * time.Second)
		env.Post(env.Owner, message.Deletion(&e))
		backend.Down.Store(false)
		time.Sleep(time.Minute)
		check.Equal(env.T, "runs", len(backend.Runs()), 0)
	})
}

// distant is a backend that takes two seconds to answer a look at it.
type distant struct{ *runtimetest.Backend }

func (b distant) Catalog(ctx context.Context) (runtime.Catalog, error) {
	if !wait.For(ctx, 2*time.Second) {
		return runtime.Catalog{}, runtime.Failf(runtime.ErrUnavailable, "Hermes stopped answering.")
	}
	return b.Backend.Catalog(ctx)
}

func TestAWaitEndsWhenADistantBackendComesBack(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		backend := downBackend()
		a := newAgent(env, env.Store, distant{backend})
		start(env, a)
		e := submit(env, a, env.Ask(env.Owner, "", "?"))
		time.Sleep(time.Minute)
		backend.Down.Store(false)
		time.Sleep(time.Minute)
		check.Equal(env.T, "answers", env.Answers(e), []string{"answer 1"})
	})
}

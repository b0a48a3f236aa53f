package buzz

import (
	"context"
	"testing"
	"time"

	"buzz-hermes-acp/runtime/buzz/buzztest"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/runtimetest"
)

// promptFor plays a harness that cancels its prompt after a while.
func promptFor(env *buzztest.Env, a *Agent, b Batch, cancelAfter time.Duration) {
	ctx, cancel := context.WithTimeout(context.Background(), cancelAfter)
	defer cancel()
	_, err := a.Handle(ctx, b, nil)
	check.NoError(env.T, err)
}

func TestARequestThatTheHarnessDropsGetsOneNoticeAndCanStillGoOn(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		backend := &runtimetest.Backend{Duration: 10 * time.Second}
		a, bob := newAgent(env, env.Store, backend), env.AddPerson("Bob")
		stop, asked := start(env, a), []nostr.Event{env.Ask(bob, "", "deploy")}
		promptFor(env, a, Batch{Events: asked}, 5*time.Second)
		stop() // the harness dies, and takes this process along

		a = newAgent(env, env.OtherProcess(), backend)
		start(env, a)
		start(env, newAgent(env, env.OtherProcess(), backend))
		time.Sleep(time.Hour)
		check.Equal(env.T, "posted", env.Texts(nostr.KindMessage), []string{"⚠️ " + cancelledNotice})
		check.Equal(env.T, "edits", env.Texts(nostr.KindEdit), nil)
		check.Equal(env.T, "it notifies the asker", env.Posted(nostr.KindMessage)[0].Tags.Has("p", string(bob.Public())), true)

		promptFor(env, a, Batch{Continued: asked}, time.Hour)
		check.Equal(env.T, "answers", env.Answers(asked[0]), []string{"answer 2"})
	})
}

func TestARequestThatTheHarnessCancelsAndContinuesGetsNoNotice(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		a := newAgent(env, env.Store, &runtimetest.Backend{Duration: 10 * time.Second})
		start(env, a)
		asked := []nostr.Event{env.Ask(env.Owner, "", "deploy")}
		promptFor(env, a, Batch{Events: asked}, 5*time.Second)
		time.Sleep(continueTimeout - 5*time.Second)
		promptFor(env, a, Batch{Continued: asked}, time.Hour)
		time.Sleep(time.Hour)
		check.Equal(env.T, "posted", env.Texts(nostr.KindMessage), []string{"answer 2"})
	})
}

package status

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"buzz-hermes-acp/runtime/buzz/buzztest"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/buzz/outbox"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay/relaytest"
	"buzz-hermes-acp/runtime/store"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func newPoster(env *buzztest.Env) *Poster {
	box := outbox.New(outbox.Options{Store: env.Store, Relay: env.Client, Signer: env.Signer, Log: env.Log})
	env.Go(box.Run)
	return New(Options{Store: env.Store, Relay: env.Client, Signer: env.Signer, Outbox: box, Signals: true, Log: env.Log})
}

func TestEyesThatLandAfterTheTurnAreRemoved(t *testing.T) {
	for _, delay := range []time.Duration{0, 700 * time.Millisecond, 20 * time.Second} {
		buzztest.Run(t, func(env *buzztest.Env) {
			s, r := newPoster(env), buzztest.Request(env.Ask(env.Owner, "", "?"))
			env.Relay.SetFault(func(c relaytest.Call) relaytest.Fault {
				if c.Event != nil && c.Event.Kind == nostr.KindReaction {
					time.Sleep(delay)
				}
				return relaytest.Fault{}
			})
			env.Go(func(ctx context.Context) {
				env.Write(func(tx *store.Tx) {
					store.ClaimsIn(tx).Put(store.Claim{ID: r.ID, State: store.Queued})
					s.Acknowledge(ctx, tx, "c", r)
				})
			})
			synctest.Wait()
			env.Write(func(tx *store.Tx) {
				store.ClaimsIn(tx).Put(store.Claim{ID: r.ID, State: store.Settled})
				s.ClearTurn(tx, "c")
			})
			time.Sleep(2 * time.Minute)
			check.Equal(env.T, "ever shown", len(env.Relay.History(nostr.Filter{Kinds: []nostr.Kind{nostr.KindReaction}})), 1)
			check.Equal(env.T, "still shown after "+delay.String(), env.Texts(nostr.KindReaction), nil)
		})
	}
}

func TestTheSameFailureIsFoldedForTenMinutes(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		s, place := newPoster(env), buzztest.Request(env.Ask(env.Owner, "", "?")).Place
		for _, pause := range []time.Duration{time.Minute, message.FoldWindow, time.Second} {
			env.Write(func(tx *store.Tx) { s.PostFailure(tx, "c", Failure{Place: place, Text: "No.", Requests: 1}) })
			time.Sleep(pause)
		}
		check.Equal(env.T, "notices", env.Texts(nostr.KindMessage), []string{"⚠️ No.", "⚠️ No."})
		check.Equal(env.T, "edits", env.Texts(nostr.KindEdit), []string{"⚠️ No.\n\nThis applies to the last 2 messages to me here."})
	})
}

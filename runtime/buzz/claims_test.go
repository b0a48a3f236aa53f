package buzz

import (
	"fmt"
	"maps"
	"testing"

	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"buzz-hermes-acp/runtime/buzz/buzztest"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/store"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func request(id string) message.Request {
	return message.Request{ID: nostr.ID(id), Event: nostr.Event{ID: nostr.ID(id), Content: "text of " + id}}
}

func TestARequestThatIsOfferedAgainRunsOnlyIfItNeverDid(t *testing.T) {
	edit := request("a")
	edit.Event.ID, edit.Event.Kind = "edit", nostr.KindEdit
	// The state after the same message, and after an edit of it.
	for from, want := range map[store.ClaimState][2]store.ClaimState{
		store.Unclaimed: {store.Queued, store.Queued},
		store.Queued:    {store.Queued, store.Queued},
		store.Taken:     {store.Taken, store.Taken},
		store.Steering:  {store.Steering, store.Steering},
		store.Steered:   {store.Steered, store.Steered},
		store.Cancelled: {store.Queued, store.Queued},
		store.Failed:    {store.Failed, store.Queued},
		store.Settled:   {store.Settled, store.Settled},
	} {
		buzztest.Run(t, func(env *buzztest.Env) {
			for i, offered := range []message.Request{request("a"), edit} {
				env.Write(func(tx *store.Tx) {
					store.ClaimsIn(tx).Put(withRequest(store.Claim{State: from}, "c", request("a")))
					queueRequest(tx, "c", offered)
					check.Equal(env.T, fmt.Sprint("offer ", i, " in state ", from), store.ClaimsIn(tx).State("a"), want[i])
				})
			}
		})
	}
}

func TestAnIllegalMoveFailsTheTransaction(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		env.Write(func(tx *store.Tx) { dismissRequest(tx, "c", request("a")) })
		check.ErrorIs(env.T, env.Store.Write(func(tx *store.Tx) { requeue(tx, store.ClaimsIn(tx).Get("a")) }), store.ErrIllegalMove)
	})
}

func TestStoppingOneRequestOfATurnKeepsTheOthers(t *testing.T) {
	for why, want := range map[store.StopReason][]store.ClaimState{
		store.StopCommand: {store.Settled, store.Queued, store.Queued, store.Queued},
		store.StopCancel:  {store.Cancelled, store.Queued, store.Cancelled, store.Queued},
	} {
		buzztest.Run(t, func(env *buzztest.Env) {
			lock, err := env.Store.TryLockTurns("c")
			check.NoError(env.T, err)
			defer lock.Release()
			env.Write(func(tx *store.Tx) {
				queueRequest(tx, "c", request("chosen"))
				queueRequest(tx, "c", request("shared"))
				turn := lock.Open(tx)
				takeRequests(tx, turn)
				lock.Start(tx, "run")
				beginSteering(tx, turn, request("steered"))
				queueRequest(tx, "c", request("waiting"))

				_, held := withdrawRequests(tx, "c", why, func(r message.Request) bool { return r.ID == "chosen" })
				claims := store.ClaimsIn(tx)
				got := []store.ClaimState{claims.State("chosen"), claims.State("shared"), claims.State("steered"), claims.State("waiting")}
				check.Equal(env.T, "states", got, want)
				shared := requestOf(store.ClaimsIn(tx).Get("shared"))
				check.Equal(env.T, "the turn stops, and the other is resumed", held && shared.Resumed, true)
				check.Equal(env.T, "what it is told was stopped", shared.Stopped[0].Content, "text of chosen")
			})
		})
	}
}

// The steps are those that processes can take on one conversation, in any order.
func TestNoOrderOfStepsLosesARequestOrReopensASettledOne(t *testing.T) {
	ids := []string{"a", "b", "c", "d"}
	buzztest.Check(t, func(t *rapid.T, env *buzztest.Env) {
		lock, err := env.Store.TryLockTurns("c")
		check.NoError(t, err)
		defer lock.Release()
		states := map[nostr.ID]store.ClaimState{}
		for range rapid.IntRange(1, 40).Draw(t, "steps") {
			r := request(rapid.SampledFrom(ids).Draw(t, "request"))
			step := rapid.SampledFrom([]string{"offer", "offer", "dismiss", "open", "open", "steer", "steered", "refused", "stop", "cancel", "close"}).Draw(t, "step")
			before, end := maps.Clone(states), rapid.SampledFrom([]outcome{answered, rejected, requeued}).Draw(t, "outcome")
			env.Write(func(tx *store.Tx) {
				turn, open := store.TurnsIn(tx).Get("c")
				switch why := map[string]store.StopReason{"stop": store.StopCommand, "cancel": store.StopCancel}[step]; {
				case step == "offer":
					queueRequest(tx, "c", r)
				case step == "dismiss":
					dismissRequest(tx, "c", r)
				case step == "open" && !open:
					takeRequests(tx, lock.Open(tx))
				case step == "steer" && open && turn.Stop == store.NoStop:
					beginSteering(tx, turn, r)
				case step == "steered", step == "refused":
					endSteering(tx, r.ID, step == "steered")
				case why != store.NoStop:
					if _, held := withdrawRequests(tx, "c", why, func(other message.Request) bool { return other.ID == r.ID }); held {
						store.TurnsIn(tx).RequestStop("c", why)
					}
				case step == "close":
					releaseRequests(tx, "c", allTo(end.claimState()))
					lock.Close(tx, false)
				}
				turn, open = store.TurnsIn(tx).Get("c")
				for _, id := range ids {
					c := store.ClaimsIn(tx).Get(nostr.ID(id))
					states[nostr.ID(id)] = c.State
					if c.State.Held() && (!open || c.Turn != turn.Key || turn.Stop != store.NoStop) {
						t.Fatalf("%s is held, but not by a turn that is going", id)
					}
					if c.State.Open() && requestOf(c).ID != c.ID {
						t.Fatalf("%s has lost its request", id)
					}
				}
			})
			for id, was := range before {
				closedWithItsTurn := was.Held() && (step == "close" || step == "cancel" && was != store.Taken)
				if was.Open() && !states[id].Open() && id != r.ID && !closedWithItsTurn {
					t.Fatalf("%s of %s closed %s", step, r.ID, id)
				}
				if was == store.Settled && states[id] != store.Settled {
					t.Fatalf("%s reopened %s", step, id)
				}
			}
		}
	})
}

package outbox

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"buzz-hermes-acp/runtime/buzz/buzztest"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay/relaytest"
	"buzz-hermes-acp/runtime/store"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func newOutbox(env *buzztest.Env, db *store.Store) *Outbox {
	return New(Options{Store: db, Relay: env.Client, Signer: env.Signer, Log: env.Log})
}

func enqueueAnswer(env *buzztest.Env, o *Outbox, to nostr.Event, text string, needsDedup bool) {
	r := buzztest.Request(to)
	signed := env.Signer.SignDraft(message.Draft{Place: r.Place, Text: text, Answers: []message.Request{r}, NeedsDedup: needsDedup})
	env.Write(func(tx *store.Tx) { o.Enqueue(tx, store.ConversationID(r.Place.Thread.Root), signed) })
}

func states(env *buzztest.Env) (each []store.ItemState) {
	env.Write(func(tx *store.Tx) {
		for _, item := range store.OutboxIn(tx).All() {
			each = append(each, item.State)
		}
	})
	return each
}

func TestOnlyTheRelaysOwnRefusalIsFinal(t *testing.T) {
	for name, c := range map[string]struct {
		fault relaytest.Fault
		want  store.ItemState
	}{
		"not in the channel":   {relaytest.Fault{Status: http.StatusForbidden, Refuse: "restricted: not a channel member"}, store.Refused},
		"archived":             {relaytest.Fault{Refuse: "invalid: channel is archived"}, store.Refused},
		"banned":               {relaytest.Fault{Status: http.StatusForbidden, Refuse: "blocked: you are banned from this community"}, store.Refused},
		"a proxy's 403 page":   {relaytest.Fault{ProxyStatus: http.StatusForbidden}, store.Ready},
		"a proxy's 413 page":   {relaytest.Fault{ProxyStatus: http.StatusRequestEntityTooLarge}, store.Ready},
		"a firewall's JSON":    {relaytest.Fault{Status: http.StatusForbidden, Refuse: "your address is banned"}, store.Ready},
		"a gateway's JSON":     {relaytest.Fault{Status: http.StatusBadRequest, Refuse: "Bad Request"}, store.Ready},
		"a fault of the relay": {relaytest.Fault{Status: http.StatusInternalServerError}, store.Ready},
		"a cut connection":     {relaytest.Fault{Drop: true}, store.Ready},
	} {
		t.Run(name, func(t *testing.T) {
			buzztest.Run(t, func(env *buzztest.Env) {
				o, question, began := newOutbox(env, env.Store), env.Ask(env.Owner, "", "?"), time.Now()
				env.Relay.SetFault(relaytest.OnPath("/events", c.fault))
				enqueueAnswer(env, o, question, "yes", false)
				check.Equal(env.T, "Flush reports it", o.Flush(context.Background(), store.ConversationID(question.ID), began) != nil, true)
				check.Equal(env.T, "states", states(env), []store.ItemState{c.want})

				env.Relay.SetFault(nil)
				if c.want == store.Refused {
					env.Write(RetryAll)
				}
				env.Go(o.Run)
				time.Sleep(time.Minute)
				check.Equal(env.T, "answers", env.Answers(question), []string{"yes"})
			})
		})
	}
}

func TestAMessageThatAProxyAlwaysRejectsSilencesNoOther(t *testing.T) {
	for everything, want := range map[bool][]string{false: {"small"}, true: {"large", "small"}} {
		buzztest.Run(t, func(env *buzztest.Env) {
			o, question := newOutbox(env, env.Store), env.Ask(env.Owner, "", "?")
			env.Relay.SetFault(func(c relaytest.Call) (f relaytest.Fault) {
				if everything || c.Event != nil && c.Event.Content == "large" {
					f.ProxyStatus = http.StatusRequestEntityTooLarge
				}
				return f
			})
			enqueueAnswer(env, o, question, "large", false)
			enqueueAnswer(env, o, question, "small", false)
			env.Go(o.Run)
			time.Sleep(10 * time.Minute)
			env.Relay.SetFault(nil)
			time.Sleep(time.Minute)
			check.Equal(env.T, "posted", env.Texts(nostr.KindMessage), want)
			check.Equal(env.T, "kept", len(states(env)), 2-len(want))
		})
	}
}

func TestASecondAnswerIsDroppedWithAllItsParts(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		o, question := newOutbox(env, env.Store), env.Ask(env.Owner, "", "?")
		enqueueAnswer(env, o, question, "first", true)
		enqueueAnswer(env, o, question, strings.Repeat("again ", message.MaxBytes/2), true)
		enqueueAnswer(env, o, env.Ask(env.Owner, question.ID, "and?"), "next", true)
		env.Go(o.Run)
		synctest.Wait()
		check.Equal(env.T, "posted", env.Texts(nostr.KindMessage), []string{"first", "next"})
	})
}

func TestOnlyOneProcessReplacesAnEvent(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		enqueueAnswer(env, newOutbox(env, env.Store), env.Ask(env.Owner, "", "?"), "yes", false)
		env.Write(func(tx *store.Tx) {
			was := store.OutboxIn(tx).All()[0]
			for _, id := range []nostr.ID{"mine", "theirs"} {
				record(tx, was, attempt{next: store.Ready, replacement: &body{Event: nostr.Event{ID: id}}})
			}
			check.Equal(env.T, "event", store.OutboxIn(tx).All()[0].Event, "mine")
		})
	})
}

func TestAnIllegalMoveFailsTheTransaction(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		enqueueAnswer(env, newOutbox(env, env.Store), env.Ask(env.Owner, "", "?"), "yes", false)
		check.ErrorIs(env.T, env.Store.Write(func(tx *store.Tx) { move(tx, store.OutboxIn(tx).All()[0], store.NeedsDedup) }), store.ErrIllegalMove)
	})
}

func TestStuckCleanupHoldsUpNoAnswer(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		o, question := newOutbox(env, env.Store), env.Ask(env.Owner, "", "?")
		env.Relay.SetFault(func(c relaytest.Call) (f relaytest.Fault) {
			if c.Event != nil && c.Event.Kind == nostr.KindDelete {
				f.Delay = time.Hour
			}
			return f
		})
		env.Write(func(tx *store.Tx) {
			for i := range 2 * maxSenders {
				id := store.ConversationID(strings.Repeat("x", i)) + store.ConversationID(question.ID)
				o.EnqueueCleanup(tx, id, Cleanup{Change: message.Deletion(&question), Target: &question, Confirmed: true})
			}
		})
		env.Go(o.Run)
		synctest.Wait()
		enqueueAnswer(env, o, question, "yes", false)
		synctest.Wait()
		check.Equal(env.T, "answers", env.Answers(question), []string{"yes"})
	})
}

func TestAPostThatNeverArrivedHoldsUpNoOtherCleanup(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		o, arrived := newOutbox(env, env.Store), env.Say(env.Signer.Key, "", "working")
		lost := env.Signer.Sign(message.Reaction(env.Channel, arrived.ID, "👀"))
		env.Go(o.Run)
		for _, post := range []*nostr.Event{&lost, &arrived} {
			env.Write(func(tx *store.Tx) {
				o.EnqueueCleanup(tx, "thread", Cleanup{Place: message.Place{Channel: env.Channel}, Change: message.Deletion(post), Target: post})
			})
			time.Sleep(time.Second)
		}
		check.Equal(env.T, "messages left", env.Texts(nostr.KindMessage), nil)
	})
}

func TestEveryMessageArrivesOnceAndInOrderWhateverFails(t *testing.T) {
	faults := []relaytest.Fault{
		{}, {Drop: true}, {DropAck: true}, {Delay: 5 * time.Second}, {Status: http.StatusServiceUnavailable}, {ProxyStatus: http.StatusForbidden},
		{Status: http.StatusTooManyRequests, Refuse: "rate-limited: quota exceeded; retry in 40s"},
	}
	buzztest.Check(t, func(t *rapid.T, env *buzztest.Env) {
		script := rapid.SliceOfN(rapid.SampledFrom(faults), 0, 10).Draw(t, "faults")
		var calls atomic.Int32
		env.Relay.SetFault(func(relaytest.Call) (f relaytest.Fault) {
			if i := int(calls.Add(1)) - 1; i < len(script) {
				f = script[i]
			}
			return f
		})
		root, o := env.Ask(env.Owner, "", "root"), newOutbox(env, env.Store)
		var want []string
		for i := range rapid.IntRange(1, 4).Draw(t, "messages") {
			want = append(want, fmt.Sprint("answer ", i))
			enqueueAnswer(env, o, env.Ask(env.Owner, root.ID, "?"), want[i], rapid.Bool().Draw(t, "needs dedup"))
			// The longer pauses take the older messages out of the relay's window.
			time.Sleep(rapid.SampledFrom([]time.Duration{0, time.Second, 890 * time.Second, time.Hour}).Draw(t, "pause"))
		}
		if rapid.Bool().Draw(t, "root deleted") { // the questions are replies to it, and stay
			env.Relay.Delete(root.ID)
		}
		env.Go(newOutbox(env, env.OtherProcess()).Run)
		for range rapid.IntRange(0, 2).Draw(t, "restarts") {
			stop := env.Go(o.Run)
			time.Sleep(time.Duration(rapid.IntRange(0, 8000).Draw(t, "life")) * time.Millisecond)
			stop()
		}
		time.Sleep(20 * time.Minute)

		check.Equal(t, "posted", env.Texts(nostr.KindMessage), want)
		check.Equal(t, "left", states(env), nil)
		byDate := func(a, b nostr.Event) int { return int(a.CreatedAt - b.CreatedAt) }
		check.Equal(t, "sorted by date", slices.IsSortedFunc(env.Posted(nostr.KindMessage), byDate), true)
	})
}

func TestTenProcessesMakeTheCallsOfOne(t *testing.T) {
	callsOf := func(processes int) (calls int) {
		buzztest.Run(t, func(env *buzztest.Env) {
			o, question, began := newOutbox(env, env.Store), env.Ask(env.Owner, "", "?"), time.Now()
			env.Relay.SetFault(func(relaytest.Call) relaytest.Fault {
				time.Sleep(30 * time.Millisecond)
				if time.Since(began) < 10*time.Second {
					return relaytest.Fault{Status: http.StatusServiceUnavailable}
				}
				return relaytest.Fault{}
			})
			for range 5 {
				enqueueAnswer(env, o, env.Ask(env.Owner, "", "?"), "yes", true)
			}
			env.Write(func(tx *store.Tx) {
				o.EnqueueCleanup(tx, "thread", Cleanup{Change: message.Deletion(&question), Target: &question, Confirmed: true})
			})
			before := env.Relay.Calls()
			for range processes {
				client := env.Relay.Client(env.Signer.Key)
				defer client.Close()
				defer env.Go(New(Options{Store: env.OtherProcess(), Relay: client, Signer: env.Signer, Log: env.Log}).Run)()
			}
			time.Sleep(20 * time.Second)
			check.Equal(env.T, "answers and items left", []int{len(env.Posted(nostr.KindMessage)), len(states(env))}, []int{5, 0})
			calls = env.Relay.Calls() - before
		})
		return calls
	}
	check.Equal(t, "calls", callsOf(10), callsOf(1))
}

func TestAFrozenProcessHoldsUpAQueueOnlyForAWhile(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		o, question := newOutbox(env, env.Store), env.Ask(env.Owner, "", "?")
		defer newOutbox(env, env.OtherProcess()).excludeOthers(context.Background(), store.Queue{Conversation: store.ConversationID(question.ID)})()
		enqueueAnswer(env, o, question, "yes", false)
		env.Go(o.Run)
		time.Sleep(lockTimeout - time.Second)
		check.Equal(env.T, "answers while it may be sending", env.Answers(question), nil)
		time.Sleep(2 * time.Second)
		check.Equal(env.T, "answers", env.Answers(question), []string{"yes"})
	})
}

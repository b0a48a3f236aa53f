package listen

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"buzz-hermes-acp/runtime/buzz"
	"buzz-hermes-acp/runtime/buzz/buzztest"
	"buzz-hermes-acp/runtime/buzz/rights"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay/relaytest"
	"buzz-hermes-acp/runtime/runtimetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// listen starts a listener, and returns a function that makes its agent start working.
func listen(env *buzztest.Env, maxWaiting int, changes ...func(*Options)) (l *Listener, work func()) {
	agent := buzz.New(buzz.Options{
		Runtime: runtimetest.New(&runtimetest.Backend{}, env.Store), Store: env.Store, Key: env.Signer.Key, Relay: env.Client, Log: env.Log,
		Rights: rights.Policy{Audience: rights.OwnerOnly, Owner: env.Owner.Public()},
	})
	opts := Options{
		Agent: agent, Admission: agent.Admission, Directory: agent.Directory, Relay: env.Client, Key: env.Signer.Key, Store: env.Store,
		MaxWaiting: maxWaiting, Log: env.Log,
	}
	for _, change := range changes {
		change(&opts)
	}
	l = New(opts)
	env.Go(func(ctx context.Context) { check.NoError(env.T, l.Run(ctx)) })
	time.Sleep(2 * time.Second)
	return l, func() {
		env.Go(func(ctx context.Context) { agent.Run(ctx, 2) })
		time.Sleep(time.Minute)
	}
}

func TestNothingIsLostToAFrozenOrCutSocket(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		l, work := listen(env, 0)
		for i, spoil := range []func(){env.Relay.FreezeSockets, env.Relay.CutSockets} {
			spoil()
			env.Ask(env.Owner, "", "unheard")
			time.Sleep(time.Minute)
			check.Equal(env.T, "accepted", l.Stats().Accepted, int64(i+1))
		}
		work()
		check.Equal(env.T, "answers", len(env.Posted(nostr.KindMessage)), 2)
		check.Equal(env.T, "reconnects", l.Stats().Reconnects, 2)
	})
}

func TestAFullQueueTakesMessagesInOnlyWhenThereIsRoom(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		l, work := listen(env, 2)
		for i := range 5 {
			env.Ask(env.Owner, "", fmt.Sprint("question ", i))
		}
		time.Sleep(time.Hour)
		check.Equal(env.T, "accepted", l.Stats().Accepted, 2)
		env.Relay.CutSockets() // the cursor must not have passed the three that wait
		work()
		check.Equal(env.T, "answers", len(env.Posted(nostr.KindMessage)), 5)
	})
}

func TestAFloodBehindAFullQueueDoesNotPileUpInMemory(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		l, work := listen(env, 1)
		env.Ask(env.Owner, "", "this fills the queue")
		env.Ask(env.Owner, "", "this waits for room")
		for i := range maxPending {
			check.Equal(env.T, "accepted", l.Stats().Accepted <= 1, true)
			env.Say(env.Owner, "", fmt.Sprint("chat ", i))
			time.Sleep(time.Millisecond)
		}
		check.Equal(env.T, "accepted", l.Stats().Accepted, 2)
		work()
		check.Equal(env.T, "answers", len(env.Posted(nostr.KindMessage)), 2)
	})
}

func TestACommandNeverWaitsForRoom(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		l, work := listen(env, 2)
		for i := range 4 {
			env.Ask(env.Owner, "", fmt.Sprint("question ", i))
		}
		env.Ask(env.AddPerson("Mallory"), "", "/stop")
		time.Sleep(time.Second)
		check.Equal(env.T, "accepted after a stranger's command", l.Stats().Accepted, 2)
		env.Ask(env.Owner, "", "/stop")
		time.Sleep(time.Millisecond)
		check.Equal(env.T, "accepted after the owner's", l.Stats().Accepted, 5)
		work()
		posted := slices.Sorted(slices.Values(env.Texts(nostr.KindMessage)))
		check.Matches(env.T, strings.Join(posted, "\n"), `^Stopped\.\nYou are not among those who may ask me.*$`)
	})
}

func TestAChannelIsHeardAfterAFaultOfTheRelayOrAProxy(t *testing.T) {
	for name, c := range map[string]struct {
		path  string
		fault relaytest.Fault
	}{
		"no EOSE":                  {"REQ", relaytest.Fault{NoEOSE: true}},
		"no answer to a REQ":       {"REQ", relaytest.Fault{Ignore: true}},
		"a proxy refuses a query":  {"/query", relaytest.Fault{ProxyStatus: http.StatusForbidden}},
		"a proxy refuses a socket": {"/", relaytest.Fault{ProxyStatus: http.StatusForbidden}},
	} {
		for nth := range int32(4) {
			buzztest.Run(t, func(env *buzztest.Env) {
				var calls atomic.Int32
				env.Relay.SetFault(func(call relaytest.Call) (f relaytest.Fault) {
					if call.Path == c.path && calls.Add(1) == nth+1 {
						f = c.fault
					}
					return f
				})
				env.Relay.Seed(env.Signer.Sign(nostr.Event{Kind: nostr.KindProfile, Content: `{"name":"Owl"}`}))
				_, work := listen(env, 0)
				e := env.Say(env.Owner, "", "@Owl are you there?")
				work()
				check.Equal(env.T, fmt.Sprint(name, ", at call ", nth), env.Answers(e), []string{"answer 1"})
			})
		}
	}
}

func TestAMachineThatSleptDoesNotSkipWhatItMissed(t *testing.T) {
	const asleep, relayWindow, deadSocket nostr.Timestamp = 1_800_000_000, 900, 40
	if heardFrom := idleCursor(asleep, asleep+8*3600) - overlap; heardFrom > asleep-relayWindow-deadSocket {
		t.Errorf("a catch-up would begin %d s from when it fell asleep", heardFrom-asleep)
	}
	check.Equal(t, "the cursor's step when awake", idleCursor(asleep, asleep+120)-asleep, 120)
}

func TestAnAgentThatPublishesItsProfileLateIsAdmittedAtOnce(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		l, _ := listen(env, 0)
		sibling := nostr.GenerateKey()
		env.Relay.AddBot(env.Channel, sibling.Public())
		env.Ask(sibling, "", "too early")
		time.Sleep(time.Second)
		owner, err := env.Owner.Attest(sibling.Public(), "")
		check.NoError(env.T, err)
		env.Post(sibling, nostr.Event{Kind: nostr.KindProfile, Content: "{}", Tags: nostr.Tags{owner.Tag()}})
		time.Sleep(time.Millisecond)
		env.Ask(sibling, "", "now")
		time.Sleep(time.Second)
		check.Equal(env.T, "accepted and ignored", []int64{l.Stats().Accepted, l.Stats().Ignored}, []int64{1, 1})
	})
}

func TestHearingEverythingLendsAWorkflowNoRights(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		l, _ := listen(env, 0, func(opts *Options) { opts.HearAll = true })
		env.Post(env.Owner, relaytest.Workflow(env.Channel, "steps: [{action: send_message, text: 'Report: {{trigger.text}}'}]"))
		env.Relay.PostAsWorkflow(relaytest.WorkflowMessage{Owner: env.Owner.Public(), Channel: env.Channel, Text: "Report: run it"})
		time.Sleep(time.Second)
		check.Equal(env.T, "accepted and ignored", []int64{l.Stats().Accepted, l.Stats().Ignored}, []int64{0, 1})
	})
}

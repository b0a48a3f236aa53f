package listen

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"testing"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz"
	"buzz-hermes-acp/runtime/hermes"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay"
	"buzz-hermes-acp/runtime/relay/relaytest"
	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/runtime/transport"
	"buzz-hermes-acp/skills"
)

// scene is a connected listener, for what the binary's fixed timers and bounds put out of a test's
// reach. Its teammate does no work until it is run.
type scene struct {
	*Listener
	t       *testing.T
	relay   *relaytest.Relay
	owner   *nostr.SecretKey
	channel nostr.ChannelID
	running sync.WaitGroup
}

func newScene(t *testing.T, maxWaiting int) *scene {
	t.Parallel()
	s := &scene{t: t, relay: relaytest.Start(relaytest.Options{}), owner: nostr.GenerateKey()}
	backend, db, key, log := hermestest.Start(hermestest.Options{}), store.New(t.TempDir()), nostr.GenerateKey(), slog.New(slog.DiscardHandler)
	client := relay.New(relay.Options{URL: s.relay.URL(), Key: key, Unpaced: true, PingInterval: time.Second})
	t.Cleanup(func() { s.running.Wait(); client.Close(); db.Close(); backend.Close(); s.relay.Close() })
	s.channel = s.relay.AddChannel(relaytest.Channel{Members: []nostr.PubKey{s.owner.Public(), key.Public()}})
	rt := runtime.New(runtime.Options{
		Backend: hermes.New(hermes.Options{URL: backend.URL(), Key: backend.Key(), HTTP: transport.NewClient(false), Keepalive: time.Minute, Log: log}),
		Store:   db, Skills: skills.Open(""), Keepalive: time.Minute, Log: log,
	})
	s.Listener = New(Options{
		Teammate: buzz.New(buzz.Options{Runtime: rt, Key: key, Relay: client, Log: log}), Relay: client, Key: key, Store: db,
		Gate: Gate{Audience: OwnerOnly, Owner: s.owner.Public()}, MaxWaiting: maxWaiting, Log: log,
	})
	s.running.Go(func() { s.Run(t.Context()) })
	s.eventually("the subscriptions", func() bool { return s.relay.Subscriptions() == 2 })
	return s
}

func (s *scene) eventually(what string, happened func() bool) {
	s.t.Helper()
	for deadline := time.Now().Add(45 * time.Second); !happened(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.t.Fatalf("gave up waiting for %s: %+v", what, s.Stats())
		}
	}
}

func (s *scene) ask(text string) {
	s.t.Helper()
	e := nostr.Event{Kind: nostr.KindMessage, Content: text, Tags: nostr.Tags{{"h", string(s.channel)}, {"p", string(s.team.Self())}}}
	if _, err := s.relay.Post(s.owner, e); err != nil {
		s.t.Fatal(err)
	}
}

// wantAnswers runs the teammate until it has given exactly n.
func (s *scene) wantAnswers(n int) {
	s.t.Helper()
	ctx, stop := context.WithCancel(s.t.Context())
	defer stop()
	s.running.Go(func() { s.team.Run(ctx, 2) })
	said := nostr.Filter{Kinds: nostr.MessageKinds(), Authors: []nostr.PubKey{s.team.Self()}}
	s.eventually("the answers", func() bool { return len(s.relay.Events(said)) == n })
}

func TestNothingIsLostToAFrozenOrCutSocket(t *testing.T) {
	s := newScene(t, 0)
	for i, spoil := range []func(){s.relay.FreezeSockets, s.relay.CutSockets} {
		spoil()
		s.ask(fmt.Sprint("unheard ", i))
		s.eventually("the catch-up", func() bool { return s.Stats().Accepted == int64(i+1) })
	}
	if s.wantAnswers(2); s.Stats().Reconnects < 2 {
		t.Errorf("%+v", s.Stats())
	}
}

func TestAFullQueueLeavesMessagesOnTheRelayUntilThereIsRoom(t *testing.T) {
	s := newScene(t, 2)
	for i := range 5 {
		s.ask(fmt.Sprint("question ", i))
	}
	s.eventually("a full queue", func() bool { return s.Stats().Accepted >= 2 })
	time.Sleep(300 * time.Millisecond) // in which an unbounded queue would take the rest
	if n := s.Stats().Accepted; n != 2 {
		t.Errorf("%d messages wait", n)
	}
	s.wantAnswers(5)
}

func TestReconnectsBackOffWithJitterToAMinuteAtMost(t *testing.T) {
	pauses, seen, longest := newPauses(), map[time.Duration]bool{}, time.Duration(0)
	for range 1000 {
		pause := pauses.NextBackOff()
		seen[pause], longest = true, max(longest, pause)
	}
	if longest > time.Minute || longest < 50*time.Second || len(seen) < 900 {
		t.Errorf("%d different pauses, of up to %s", len(seen), longest)
	}
}

func TestAMachineThatSleptDoesNotSkipWhatItMissed(t *testing.T) {
	const asleep, relayWindow, deadSocket nostr.Timestamp = 1_800_000_000, 900, 40
	if heardFrom := idleCursor(asleep, asleep+8*3600) - overlap; heardFrom > asleep-relayWindow-deadSocket {
		t.Errorf("a catch-up would begin %d s from when it fell asleep", heardFrom-asleep)
	}
	if got := idleCursor(asleep, asleep+120); got != asleep+120 {
		t.Errorf("awake, the cursor moves by %d s", got-asleep)
	}
}

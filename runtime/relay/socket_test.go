package relay_test

import (
	"context"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

func (s channelEnv) awaitEnd(socket *relay.Socket) error {
	s.Helper()
	select {
	case <-socket.Done():
	case <-time.After(timeout):
		s.Fatal("the socket did not end")
	}
	return socket.Err()
}

func TestFrozenSocketIsNoticed(t *testing.T) {
	s := newFakeEnv(t, relaytest.Options{})
	socket := s.owner.agent(relay.Options{PingInterval: 500 * time.Millisecond}).connect()
	sub, _ := s.subscribe(socket, nostr.Filter{Kinds: list(nostr.KindProfile)})
	s.fake.FreezeSockets()
	if err := s.awaitEnd(socket); !strings.Contains(err.Error(), "no pong") {
		t.Errorf("the socket ended with %v", err)
	}
	check.ErrorIs(t, errOf(s.drain(sub)), socket.Err())
	check.ErrorIs(t, errOf(socket.Subscribe(t.Context(), s.messages())), socket.Err())
}

func TestUnreadEventsStallNothingAndOutliveTheSocket(t *testing.T) {
	s := newFakeEnv(t, relaytest.Options{})
	socket := s.bot.connect()
	sub, _ := s.subscribe(socket, s.messages())
	var sent []nostr.Event
	for range 30 {
		e := s.bot.key.Sign(s.message())
		check.NoError(t, socket.Publish(t.Context(), e))
		sent = append(sent, e)
	}
	s.fake.CutSockets()
	unknown(t, s.awaitEnd(socket))
	got, err := s.drain(sub)
	check.ErrorIs(t, err, socket.Err())
	if !slices.Equal(ids(got), ids(sent)) {
		t.Errorf("got %d of %d events, or out of order", len(got), len(sent))
	}
	check.ErrorIs(t, s.bot.PublishBestEffort(t.Context(), s.bot.key.Sign(s.event(nostr.KindTyping, ""))), relay.ErrNoSocket)
}

func TestOverflowEndsOnlyThatSubscriptionAndSaysSo(t *testing.T) {
	s := newFakeEnv(t, relaytest.Options{})
	socket := s.bot.connect()
	stuck, _ := s.subscribe(socket, s.messages())
	other, _ := s.subscribe(socket, s.filter(nostr.KindCanvas))
	large := s.owner.key.Sign(s.event(nostr.KindMessage, strings.Repeat("x", 1<<20-1024)))
	s.fake.Seed(slices.Repeat(list(large), 10)...)
	canvas := check.Must(s.fake.Post(s.owner.key, s.event(nostr.KindCanvas, "")))
	s.same(list(s.next(other)), canvas)
	got, err := s.drain(stuck)
	if check.ErrorIs(t, err, relay.ErrOverflow); len(got) < 8 || len(got) == 10 {
		t.Errorf("%d events came before the end", len(got))
	}
}

func TestForgedEventIsNotDelivered(t *testing.T) {
	s := newFakeEnv(t, relaytest.Options{})
	sub, _ := s.subscribe(s.bot.connect(), s.messages())
	forged, genuine := s.bot.key.Sign(s.message()), s.owner.key.Sign(s.message())
	forged.PubKey = s.owner.pub
	forged.ID = forged.Hash()
	s.fake.Seed(forged, genuine)
	s.same(list(s.next(sub)), genuine)
}

func TestNoticeIsBlamedOnlyOnTheEventWithoutAnOK(t *testing.T) {
	s := newFakeEnv(t, relaytest.Options{})
	socket := s.bot.connect()
	s.fake.SetFault(func(c relaytest.Call) relaytest.Fault {
		if c.Event.Kind == nostr.KindTyping {
			return relaytest.Fault{Status: 429}
		}
		return relaytest.Fault{}
	})
	typing, answer := s.bot.key.Sign(s.event(nostr.KindTyping, "")), s.bot.key.Sign(s.message())
	var both sync.WaitGroup
	both.Go(func() { refused(t, socket.Publish(t.Context(), typing), relay.RateLimited, "too many") })
	check.NoError(t, socket.Publish(t.Context(), answer))
	both.Wait()
}

func TestCancelledPublishLeavesTheSocketUp(t *testing.T) {
	s := newFakeEnv(t, relaytest.Options{})
	socket := s.bot.connect()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	gaveUp := make(chan struct{})
	s.fake.SetFault(func(relaytest.Call) relaytest.Fault {
		cancel()
		<-gaveUp
		return relaytest.Fault{}
	})
	unknown(t, socket.Publish(ctx, s.bot.key.Sign(s.message())))
	close(gaveUp)
	check.NoError(t, socket.Publish(t.Context(), s.bot.key.Sign(s.message())))
}

func TestCloseEndsWhatNobodyReads(t *testing.T) {
	s := newFakeEnv(t, relaytest.Options{})
	check.Must(s.fake.Post(s.owner.key, s.message()))
	socket := s.bot.connect()
	closed, abandoned := check.Must(socket.Subscribe(t.Context(), s.messages())), check.Must(socket.Subscribe(t.Context(), s.messages()))
	closed.Close()
	closed.Close()
	check.ErrorIs(t, errOf(s.drain(closed)), relay.ErrClosed)
	check.NoError(t, socket.Publish(t.Context(), s.bot.key.Sign(s.message()))) // behind the CLOSE frame
	if n := s.fake.Subscriptions(); n != 1 {
		t.Errorf("the relay has %d subscriptions, want 1", n)
	}
	s.bot.Close()
	check.ErrorIs(t, s.awaitEnd(socket), relay.ErrClosed)
	check.ErrorIs(t, errOf(s.drain(abandoned)), relay.ErrClosed)
	check.ErrorIs(t, errOf(s.bot.Connect(t.Context())), relay.ErrClosed)
}

func TestIdleSubscriptionsAreCheap(t *testing.T) {
	const count = 500
	s := newChannelEnv(t, startFake(t, relaytest.Options{}).URL())
	socket := s.bot.connect()
	inUse := func() (bytes, goroutines int) {
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		return int(m.HeapAlloc), runtime.NumGoroutine()
	}
	bytesBefore, goroutinesBefore := inUse()
	for range count {
		s.subscribe(socket, s.messages())
	}
	bytes, goroutines := inUse()
	if each, more := (bytes-bytesBefore)/count, goroutines-goroutinesBefore; each > 4<<10 || more > count/10 {
		t.Errorf("%d bytes each, the relay's included, and %d more goroutines", each, more)
	}
}

package relay_test

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay"
	"buzz-hermes-acp/runtime/relay/relaytest"
	"buzz-hermes-acp/runtime/transport"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// timeout bounds a wait for something that should happen at once, on a busy machine.
const timeout = 20 * time.Second

// user is a key with a client.
type user struct {
	*relay.Client
	t   *testing.T
	key *nostr.SecretKey
	pub nostr.PubKey
}

// newUser gives opts a key if it has none, and the product's HTTP client.
func newUser(t *testing.T, opts relay.Options) user {
	if opts.Key == nil {
		opts.Key = nostr.GenerateKey()
	}
	opts.HTTP = transport.NewClient(false)
	a := user{relay.New(opts), t, opts.Key, opts.Key.Public()}
	t.Cleanup(a.Close)
	return a
}

// agent returns a new key that a vouches for.
func (a user) agent(opts relay.Options) user {
	opts.URL, opts.Key = a.URL(), nostr.GenerateKey()
	opts.Auth = new(check.Must(a.key.Attest(opts.Key.Public(), "")))
	return newUser(a.t, opts)
}

func (a user) try(e nostr.Event) error { return a.Publish(a.t.Context(), a.key.Sign(e)) }

func (a user) post(e nostr.Event) nostr.Event {
	a.t.Helper()
	e = a.key.Sign(e)
	check.NoError(a.t, a.Publish(a.t.Context(), e))
	return e
}

func (a user) find(filters ...nostr.Filter) []nostr.Event {
	a.t.Helper()
	events, err := a.Query(a.t.Context(), filters...)
	check.NoError(a.t, err)
	return events
}

func (a user) connect() *relay.Socket {
	a.t.Helper()
	s, err := a.Connect(a.t.Context())
	check.NoError(a.t, err)
	a.t.Cleanup(s.Close)
	return s
}

// channelEnv is a private channel with a person and that person's agent in it.
type channelEnv struct {
	*testing.T
	fake       *relaytest.Relay // nil on a real relay
	owner, bot user
	channel    nostr.ChannelID
}

func newChannelEnv(t *testing.T, url string) channelEnv {
	s := channelEnv{T: t, owner: newUser(t, relay.Options{URL: url, Unpaced: true})}
	s.bot = s.owner.agent(relay.Options{Unpaced: true})
	s.channel = s.newChannel(relaytest.Channel{Name: "general", Bots: list(s.bot.pub)})
	return s
}

func startFake(t *testing.T, opts relaytest.Options) *relaytest.Relay {
	fake := relaytest.Start(opts)
	t.Cleanup(fake.Close)
	return fake
}

// newFakeEnv is set without any call, so its clients know nothing about the relay yet.
func newFakeEnv(t *testing.T, opts relaytest.Options) channelEnv {
	t.Parallel()
	s := channelEnv{T: t, fake: startFake(t, opts)}
	s.owner = newUser(t, relay.Options{URL: s.fake.URL(), Unpaced: true})
	s.bot = s.owner.agent(relay.Options{Unpaced: true})
	spec := relaytest.Channel{Name: "general", Members: list(s.owner.pub), Bots: list(s.bot.pub)}
	if opts.Plain {
		spec.ID = "My Group"
	}
	s.channel = s.fake.AddChannel(spec)
	return s
}

func (s channelEnv) newChannel(spec relaytest.Channel) nostr.ChannelID {
	s.Helper()
	id, err := relaytest.CreateChannel(s.Context(), s.owner.Client, s.owner.key, spec)
	check.NoError(s.T, err)
	return id
}

func (s channelEnv) stranger() user {
	return newUser(s.T, relay.Options{URL: s.owner.URL(), Unpaced: true})
}

func (s channelEnv) event(kind nostr.Kind, content string, tags ...nostr.Tag) nostr.Event {
	return nostr.Event{Kind: kind, Content: content, Tags: append(nostr.Tags{{"h", string(s.channel)}}, tags...)}
}

// message is never the same twice.
func (s channelEnv) message(tags ...nostr.Tag) nostr.Event {
	return s.event(nostr.KindMessage, rand.Text(), tags...)
}

func (s channelEnv) messageAt(at nostr.Timestamp) nostr.Event {
	e := s.message()
	e.CreatedAt = at
	return e
}

func (s channelEnv) reply(root, parent nostr.ID) nostr.Event {
	return s.message(nostr.Thread{Root: root, Parent: parent}.Tags()...)
}

func (s channelEnv) filter(kinds ...nostr.Kind) nostr.Filter {
	return nostr.Filter{Kinds: kinds, Channels: list(s.channel)}
}

func (s channelEnv) messages() nostr.Filter { return s.filter(nostr.KindMessage) }

// subscribe returns once the stored events, which it also returns, have been read.
func (s channelEnv) subscribe(socket *relay.Socket, filters ...nostr.Filter) (*relay.Subscription, []nostr.Event) {
	s.Helper()
	sub := check.Must(socket.Subscribe(s.Context(), filters...))
	var stored []nostr.Event
	for {
		select {
		case e, open := <-sub.Events():
			if !open {
				s.Fatalf("the subscription ended: %v", sub.Err())
			}
			stored = append(stored, e)
		case <-sub.Stored():
			return sub, stored
		case <-time.After(timeout):
			s.Fatal("no end of stored events")
		}
	}
}

func (s channelEnv) next(sub *relay.Subscription) nostr.Event {
	s.Helper()
	select {
	case e, open := <-sub.Events():
		if !open {
			s.Fatalf("the subscription ended: %v", sub.Err())
		}
		return e
	case <-time.After(timeout):
		s.Fatal("no event came")
		return nostr.Event{}
	}
}

// drain reads a subscription to its end.
func (s channelEnv) drain(sub *relay.Subscription) ([]nostr.Event, error) {
	defer time.AfterFunc(timeout, sub.Close).Stop()
	var events []nostr.Event
	for e := range sub.Events() {
		events = append(events, e)
	}
	return events, sub.Err()
}

// same compares sets of events.
func (s channelEnv) same(got []nostr.Event, want ...nostr.Event) {
	s.Helper()
	if g, w := slices.Sorted(slices.Values(ids(got))), slices.Sorted(slices.Values(ids(want))); !slices.Equal(g, w) {
		s.Errorf("got %d events, want %d:\n%+v\n%+v", len(g), len(w), got[:min(5, len(got))], want[:min(5, len(want))])
	}
}

// always applies one fault to every call.
func (s channelEnv) always(f relaytest.Fault) {
	s.fake.SetFault(func(relaytest.Call) relaytest.Fault { return f })
}

// onPublish applies one fault to every call that carries an event.
func (s channelEnv) onPublish(f relaytest.Fault) {
	s.fake.SetFault(func(c relaytest.Call) relaytest.Fault {
		if c.Event == nil {
			return relaytest.Fault{}
		}
		return f
	})
}

func shortly(t *testing.T, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), d)
	t.Cleanup(cancel)
	return ctx
}

func ids(events []nostr.Event) []nostr.ID {
	out := make([]nostr.ID, len(events))
	for i, e := range events {
		out[i] = e.ID
	}
	return out
}

func ref(e nostr.Event) nostr.Tag { return nostr.Tag{"e", string(e.ID)} }

func list[T any](items ...T) []T { return items }

func errOf[T any](_ T, err error) error { return err }

func refused(t *testing.T, err error, cause relay.Cause, words string) relay.Refusal {
	t.Helper()
	r, isRefusal := errors.AsType[*relay.Refusal](err)
	if !isRefusal || r.Cause != cause || !strings.Contains(r.Reason, words) {
		t.Errorf("got %#v (%v), want a refusal: %s, saying %q", r, err, cause, words)
		return relay.Refusal{}
	}
	return *r
}

// unknown expects an error that leaves the outcome open.
func unknown(t *testing.T, err error) {
	t.Helper()
	if _, isRefusal := errors.AsType[*relay.Refusal](err); err == nil || isRefusal {
		t.Errorf("got %v, want an error that is not a refusal", err)
	}
}

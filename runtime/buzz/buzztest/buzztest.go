// Package buzztest sets up what the Buzz packages' own tests need: a relay in memory with one
// channel, a store, and keys. It opens no socket, so the tests run under testing/synctest.
package buzztest

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"sync"
	"testing"
	"testing/synctest"

	"pgregory.net/rapid"

	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay"
	"buzz-hermes-acp/runtime/relay/relaytest"
	"buzz-hermes-acp/runtime/store"
)

// Env is an agent and its owner in a channel called ops.
type Env struct {
	T       check.T
	Relay   *relaytest.Relay
	Client  *relay.Client // the agent's
	Signer  *message.Signer
	Store   *store.Store
	Owner   *nostr.SecretKey
	Channel nostr.ChannelID
	Log     *slog.Logger

	cleanups []func()
}

// Run runs a test in a synctest bubble, with a new Env.
func Run(t *testing.T, test func(*Env)) {
	t.Helper()
	RunOn(t, relaytest.Options{}, test)
}

// RunOn is [Run] with another kind of relay.
func RunOn(t *testing.T, kind relaytest.Options, test func(*Env)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { with(t, kind, test) })
}

// Check is [Run] for a property test.
func Check(t *testing.T, test func(*rapid.T, *Env)) {
	t.Helper()
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) { with(t, relaytest.Options{}, func(env *Env) { test(t, env) }) })
	})
}

func with(t check.T, kind relaytest.Options, test func(*Env)) {
	dir, err := os.MkdirTemp("", "buzztest")
	check.NoError(t, err)
	defer os.RemoveAll(dir)
	env := &Env{
		T: t, Relay: relaytest.StartInMemory(relaytest.OfChosenGeneration(kind)), Store: store.New(dir), Owner: nostr.GenerateKey(),
		Signer: &message.Signer{Key: nostr.GenerateKey(), Mask: func(text string) string { return text }}, Log: slog.New(slog.DiscardHandler),
	}
	defer env.Store.Close()
	defer env.Relay.Close()
	env.Client = env.Relay.Client(env.Signer.Key)
	defer env.Client.Close()
	defer func() {
		for _, cleanup := range slices.Backward(env.cleanups) {
			cleanup()
		}
	}()
	env.Channel = env.AddChannel("ops")
	test(env)
}

// Self returns the agent's key.
func (env *Env) Self() nostr.PubKey { return env.Signer.Self() }

// AddChannel makes a channel that has the owner and the agent in it.
func (env *Env) AddChannel(name string) nostr.ChannelID {
	return env.Relay.AddChannel(relaytest.Channel{Name: name, Members: []nostr.PubKey{env.Owner.Public()}, Bots: []nostr.PubKey{env.Self()}})
}

// AddPerson puts a new person with a profile in the channel.
func (env *Env) AddPerson(name string) *nostr.SecretKey {
	key := nostr.GenerateKey()
	env.Relay.Seed(key.Sign(nostr.Event{Kind: nostr.KindProfile, Content: fmt.Sprintf(`{"name":%q}`, name)}))
	env.Relay.AddMember(env.Channel, key.Public())
	return key
}

// AddTeam makes a private channel for a team, with the owner, the agent and some members in it.
func (env *Env) AddTeam(members ...*nostr.SecretKey) nostr.ChannelID {
	team := env.AddChannel("team")
	for _, member := range members {
		env.Invite(env.Owner, team, member.Public(), "member")
	}
	return team
}

// Invite has somebody add a key to a channel, with a role or with "".
func (env *Env) Invite(by *nostr.SecretKey, channel nostr.ChannelID, key nostr.PubKey, role string) {
	env.T.Helper()
	tags := nostr.Tags{{"h", string(channel)}, {"p", string(key)}, message.NonceTag()}
	if role != "" {
		tags = append(tags, nostr.Tag{"role", role})
	}
	env.Post(by, nostr.Event{Kind: nostr.KindAddMember, Tags: tags})
}

// OtherProcess returns the state as another process would open it.
func (env *Env) OtherProcess() *store.Store {
	db := store.New(env.Store.Dir())
	env.cleanups = append(env.cleanups, db.Close)
	return db
}

// Go runs a loop until stop is called or the test ends. Stop waits for it.
func (env *Env) Go(loop func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { loop(ctx) })
	stop = func() {
		cancel()
		running.Wait()
	}
	env.cleanups = append(env.cleanups, stop)
	return stop
}

// Post publishes an event, and ends the test if the relay refuses it.
func (env *Env) Post(author *nostr.SecretKey, e nostr.Event) nostr.Event {
	env.T.Helper()
	e, err := env.Relay.Post(author, e)
	check.NoError(env.T, err)
	return e
}

// Say posts a message in the channel: in the thread of root or, if that is "", at the top level.
func (env *Env) Say(author *nostr.SecretKey, root nostr.ID, text string, tags ...nostr.Tag) nostr.Event {
	env.T.Helper()
	place := message.Place{Channel: env.Channel, Thread: nostr.Thread{Root: root, Parent: root}}
	return env.Post(author, place.Event(text, append(tags, message.NonceTag())...))
}

// Ask is [Env.Say] with a mention of the agent.
func (env *Env) Ask(author *nostr.SecretKey, root nostr.ID, text string) nostr.Event {
	env.T.Helper()
	return env.Say(author, root, text, nostr.Tag{"p", string(env.Self())})
}

// Request returns e as a request in a channel.
func Request(e nostr.Event) message.Request {
	return message.Request{ID: e.ID, PostedAt: e.CreatedAt, Event: e, Place: message.ReplyPlace(&e, false)}
}

// Posted returns the agent's events of one kind that are on the relay, in order of arrival.
func (env *Env) Posted(kind nostr.Kind) []nostr.Event {
	return env.Relay.Events(nostr.Filter{Kinds: []nostr.Kind{kind}, Authors: []nostr.PubKey{env.Self()}})
}

// Texts returns the contents of [Env.Posted].
func (env *Env) Texts(kind nostr.Kind) (texts []string) {
	for _, e := range env.Posted(kind) {
		texts = append(texts, e.Content)
	}
	return texts
}

// Answers returns the texts of the agent's answers to a message.
func (env *Env) Answers(to nostr.Event) (texts []string) {
	for _, e := range env.Posted(nostr.KindMessage) {
		if e.Tags.Has("trigger", string(to.ID)) {
			texts = append(texts, e.Content)
		}
	}
	return texts
}

// Write runs a transaction, and ends the test if it fails.
func (env *Env) Write(fn func(*store.Tx)) {
	env.T.Helper()
	check.NoError(env.T, env.Store.Write(fn))
}

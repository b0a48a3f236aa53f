// Package activitytest is the owner's side of the activity view, for tests and benchmarks. It uses only
// the wire, so the relay and the sender of the frames may be real.
package activitytest

import (
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/tidwall/gjson"

	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay"
)

// View collects the frames that an owner is sent by one agent.
type View struct {
	t      check.T
	owner  *nostr.SecretKey
	agent  nostr.PubKey
	socket *relay.Socket

	mu     sync.Mutex
	events []nostr.Event
}

// Open subscribes on the owner's client. The view ends when that is closed.
func Open(t check.T, client *relay.Client, owner *nostr.SecretKey, agent nostr.PubKey) *View {
	t.Helper()
	ctx := context.Background()
	socket, err := client.Connect(ctx)
	check.NoError(t, err)
	sub, err := socket.Subscribe(ctx, nostr.Filter{Kinds: []nostr.Kind{nostr.KindActivity}, Mentions: []nostr.PubKey{owner.Public()}, Authors: []nostr.PubKey{agent}})
	check.NoError(t, err)
	_, err = sub.ReadStored(ctx)
	check.NoError(t, err)
	v := &View{t: t, owner: owner, agent: agent, socket: socket}
	go func() {
		for e := range sub.Events() {
			v.mu.Lock()
			v.events = append(v.events, e)
			v.mu.Unlock()
		}
	}()
	return v
}

// Events returns the frames so far, as they arrived.
func (v *View) Events() []nostr.Event {
	v.mu.Lock()
	defer v.mu.Unlock()
	return slices.Clone(v.events)
}

// Frames returns the decrypted frames.
func (v *View) Frames() Entries {
	v.t.Helper()
	return Decrypt(v.t, v.owner, v.Events())
}

// Entries returns what the frames hold, with batches unpacked.
func (v *View) Entries() Entries {
	v.t.Helper()
	return v.Frames().Unpack()
}

// Decrypt returns the frames that one agent has sent its owner.
func Decrypt(t check.T, owner *nostr.SecretKey, events []nostr.Event) (frames Entries) {
	t.Helper()
	if len(events) == 0 {
		return nil
	}
	key := check.Must(owner.ConversationKey(events[0].PubKey))
	for _, e := range events {
		text, err := key.Decrypt(e.Content)
		check.NoError(t, err)
		check.Equal(t, "the frame is JSON", gjson.ValidBytes(text), true)
		frames = append(frames, gjson.ParseBytes(text))
	}
	return frames
}

// Await returns the entries of a kind, once there are at least n.
func (v *View) Await(kind string, n int) (found Entries) {
	v.t.Helper()
	check.Eventually(v.t, "activity of the kind "+kind, func() bool {
		found = v.Entries().Where("kind", kind)
		return len(found) >= n
	})
	return found
}

// Command sends the agent a command, given as JSON, and returns its event.
func (v *View) Command(json string) nostr.Event {
	v.t.Helper()
	return v.Send(v.owner.Sign(Control(v.owner, v.agent, json)))
}

// Send publishes a signed event on the owner's socket.
func (v *View) Send(e nostr.Event) nostr.Event {
	v.t.Helper()
	check.NoError(v.t, v.socket.Publish(context.Background(), e))
	return e
}

// Control returns an unsigned control frame.
func Control(from *nostr.SecretKey, agent nostr.PubKey, json string) nostr.Event {
	content := check.Must(check.Must(from.ConversationKey(agent)).Encrypt([]byte(json)))
	return nostr.Event{Kind: nostr.KindActivity, Content: content, Tags: nostr.Tags{{"p", string(agent)}, {"agent", string(agent)}, {"frame", "control"}}}
}

// Entries are JSON objects. Their methods take gjson's paths.
type Entries []gjson.Result

// Unpack returns frames with each batch replaced by its entries.
func (entries Entries) Unpack() (unpacked Entries) {
	for _, frame := range entries {
		if frame.Get("kind").Str == "batch" {
			unpacked = append(unpacked, frame.Get("payload.events").Array()...)
		} else {
			unpacked = append(unpacked, frame)
		}
	}
	return unpacked
}

// Where returns the entries that have a value at a path.
func (entries Entries) Where(path, value string) Entries {
	return slices.DeleteFunc(slices.Clone(entries), func(e gjson.Result) bool { return e.Get(path).String() != value })
}

// Values returns what the entries have at a path, leaving out those with nothing there.
func (entries Entries) Values(path string) (values []string) {
	for _, e := range entries {
		if value := e.Get(path); value.Exists() {
			values = append(values, value.String())
		}
	}
	return values
}

// Updates returns the session updates of one kind, such as tool_call.
func (entries Entries) Updates(kind string) (updates Entries) {
	for _, e := range entries.Where("payload.params.update.sessionUpdate", kind) {
		updates = append(updates, e.Get("payload.params.update"))
	}
	return updates
}

// Text returns all that the agent has said.
func (entries Entries) Text() string {
	return strings.Join(entries.Updates("agent_message_chunk").Values("content.text"), "")
}

// String returns the JSON of the entries, one on each line.
func (entries Entries) String() string { return strings.Join(entries.Values("@this"), "\n") }

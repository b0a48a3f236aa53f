// Package relaytest runs a Buzz relay in memory, as strict as the real one, with controls for
// tests, demos and benchmarks. The conformance tests of package relay hold both to the same cases.
package relaytest

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"time"

	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay"
)

const defaultWindow = 900 * time.Second

// Options choose what kind of relay runs. The zero value is an open Buzz relay without quotas.
type Options struct {
	// Plain makes it a NIP-29 relay: no bridge, media or invites, any group id, few kinds, no thread
	// rules, pages of 500, and live events for every subscription that matches.
	Plain bool
	// NoChallenge leaves sockets anonymous, and lets them read every channel.
	NoChallenge bool
	// LateChallenge sends the challenge only after refusing a request for lack of authentication.
	LateChallenge bool
	// RateLimits turns on the real relay's default quotas.
	RateLimits bool
	// Closed admits only keys given to [Relay.Admit], their agents, and those who claim an invite.
	Closed bool
	// JoinPolicy makes an invite need a person's agreement.
	JoinPolicy bool
	// Window is how far from the relay's clock an event may be dated; 900 s if zero.
	Window time.Duration
}

// Relay is a running relay. Its methods are safe for concurrent use.
type Relay struct {
	opts    Options
	key     *nostr.SecretKey
	server  *httptest.Server
	host    string
	life    context.Context
	end     context.CancelFunc
	serving sync.WaitGroup // sockets, which the server forgets once they are upgraded

	fault                atomic.Pointer[func(Call) Fault]
	offset               atomic.Int64 // of the clock, in nanoseconds
	calls, limited, busy atomic.Int64

	mu       sync.Mutex
	store    store
	changed  chan struct{} // closed and replaced on every event
	channels map[nostr.ChannelID]*channel
	people   map[nostr.PubKey]*person
	blobs    map[string]blob
	invites  map[string]bool
	spent    map[nostr.ID]bool // NIP-98 events already used
	windows  map[windowKey]*window
	conns    map[*conn]struct{}
}

// person is what the relay knows of a key.
type person struct {
	admitted, banned bool
	owner            nostr.PubKey
	mutedUntil       nostr.Timestamp
}

// Start runs a relay on a loopback port.
func Start(opts Options) *Relay {
	opts.Window = cmp.Or(opts.Window, defaultWindow)
	r := &Relay{
		opts: opts, key: nostr.GenerateKey(), store: newStore(), changed: make(chan struct{}),
		channels: map[nostr.ChannelID]*channel{}, people: map[nostr.PubKey]*person{}, blobs: map[string]blob{},
		invites: map[string]bool{}, spent: map[nostr.ID]bool{}, windows: map[windowKey]*window{}, conns: map[*conn]struct{}{},
	}
	r.life, r.end = context.WithCancel(context.Background())
	r.server = httptest.NewUnstartedServer(r.routes())
	r.host = r.server.Listener.Addr().String()
	r.server.Start()
	return r
}

// Close stops the relay and drops its connections. It may be called twice.
func (r *Relay) Close() {
	r.end()
	r.server.CloseClientConnections()
	r.server.Close()
	r.serving.Wait()
}

// URL returns the relay's ws:// address, already normalised.
func (r *Relay) URL() string { return "ws://" + r.host }

// Key returns the key that signs the relay's own events.
func (r *Relay) Key() *nostr.SecretKey { return r.key }

// Client returns an unpaced client that acts as key. The caller closes it.
func (r *Relay) Client(key *nostr.SecretKey) *relay.Client {
	return relay.New(relay.Options{URL: r.URL(), Key: key, Unpaced: true})
}

// Calls counts the requests to the HTTP bridge so far, whatever became of them.
func (r *Relay) Calls() int { return int(r.calls.Load()) }

// RateLimited counts the requests refused for being over a quota.
func (r *Relay) RateLimited() int { return int(r.limited.Load()) }

// Busy sums the time spent serving the HTTP bridge, for a benchmark to leave out.
func (r *Relay) Busy() time.Duration { return time.Duration(r.busy.Load()) }

// SetClockOffset puts the relay's clock ahead of the real one by d.
func (r *Relay) SetClockOffset(d time.Duration) { r.offset.Store(int64(d)) }

func (r *Relay) clock() time.Time { return time.Now().Add(time.Duration(r.offset.Load())) }

func (r *Relay) now() nostr.Timestamp { return nostr.Timestamp(r.clock().Unix()) }

func (r *Relay) within(t nostr.Timestamp, tolerance time.Duration) bool {
	return r.now().Time().Sub(t.Time()).Abs() <= tolerance
}

// Seed stores events and sends them to subscribers with no check at all, not even of signatures.
func (r *Relay) Seed(events ...nostr.Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, e := range events {
		r.commit(e)
	}
}

// Replace gives a stored event's id another body and sends that to subscribers, as when a forgery
// and the genuine event share an id. Its author, kind, date and tags must be the same.
func (r *Relay) Replace(e nostr.Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.store.byID[e.ID].Event = e
	r.commit(e)
}

// Post signs e and submits it as key would, under every rule for events. Faults, quotas and a
// closed relay's door do not apply.
func (r *Relay) Post(key *nostr.SecretKey, e nostr.Event) (nostr.Event, error) {
	e.CreatedAt = cmp.Or(e.CreatedAt, r.now())
	e = key.Sign(e)
	if v := r.ingestVerified(e); !v.accepted {
		return e, fmt.Errorf("the relay refused kind %d: %s", e.Kind, v.message)
	}
	return e, nil
}

// Delete removes an event, as a moderator would.
func (r *Relay) Delete(id nostr.ID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.store.remove(id)
}

// Events returns all that match f and were not deleted or replaced, in order of arrival. Limit is
// ignored. Ephemeral events are included if f names their kind.
func (r *Relay) Events(f nostr.Filter) []nostr.Event {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.store.inspect(f, false)
}

// History is [Relay.Events] with the deleted and replaced events too.
func (r *Relay) History(f nostr.Filter) []nostr.Event {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.store.inspect(f, true)
}

// Await returns [Relay.Events] as soon as there are at least n. If ctx ends first, it returns
// those there are and an error.
func (r *Relay) Await(ctx context.Context, f nostr.Filter, n int) ([]nostr.Event, error) {
	for {
		r.mu.Lock()
		events, changed := r.store.inspect(f, false), r.changed
		r.mu.Unlock()
		if len(events) >= n {
			return events, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return events, fmt.Errorf("%d of %d events match %+v: %w", len(events), n, f, ctx.Err())
		}
	}
}

// Admit makes keys members of a closed relay.
func (r *Relay) Admit(keys ...nostr.PubKey) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, key := range keys {
		r.person(key).admitted = true
	}
}

// Ban shuts out a key and its agents.
func (r *Relay) Ban(key nostr.PubKey) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.person(key).banned = true
}

// TimeOut stops a key from posting for d.
func (r *Relay) TimeOut(key nostr.PubKey, d time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.person(key).mutedUntil = nostr.Timestamp(r.clock().Add(d).Unix())
}

// Invite returns a new invite code. Its link is the relay's http address, /invite/ and the code.
func (r *Relay) Invite() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	code := "v2." + rand.Text()
	r.invites[code] = true
	return code
}

// person needs r.mu.
func (r *Relay) person(key nostr.PubKey) *person {
	if r.people[key] == nil {
		r.people[key] = &person{}
	}
	return r.people[key]
}

// enter reports whether a key may use the relay, and records its owner, which may be "".
func (r *Relay) enter(key, owner nostr.PubKey) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	p := r.person(key)
	if r.opts.Closed && !p.admitted && !r.person(owner).admitted {
		return false
	}
	p.owner = cmp.Or(p.owner, owner)
	return true
}

// isBanned needs r.mu.
func (r *Relay) isBanned(key nostr.PubKey) bool {
	p := r.person(key)
	return p.banned || r.person(p.owner).banned
}

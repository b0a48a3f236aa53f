// Package relaytest runs a Buzz relay in memory, as strict as the real one, with controls for
// tests, demos and benchmarks. The conformance tests of package relay hold both to the same cases.
package relaytest

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"time"

	"buzz-hermes-acp/runtime/memnet"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay"
)

const defaultWindow = 900 * time.Second

// Options choose what kind of relay runs. The zero value is an open Buzz relay without quotas.
type Options struct {
	// Plain makes it a NIP-29 relay: no bridge, media or invites, any group id, few kinds, no thread
	// rules, pages of 500, and live events for every subscription that matches.
	Plain bool
	// Later makes it relay 0.3, as its sources read, in place of the August relay 0.2.1. It then has private
	// media, quotas by owner, guests who may not post, labels on channels, a limit on a message's mentions,
	// typing over HTTP, and WorkflowMentions.
	Later bool
	// August pins a test to the August relay, whatever [GenerationVariable] says.
	August bool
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
	// WorkflowMentions makes it a relay that tags the agents whom a workflow's stored text names.
	WorkflowMentions bool
	// Federation, if set, makes it require federated identity.
	Federation *Federation
	// Window is how far from the relay's clock an event may be dated; 900 s if zero.
	Window time.Duration
}

// Relay is a running relay. Its methods are safe for concurrent use.
type Relay struct {
	state    *state
	server   *server
	listener *httptest.Server
	client   *http.Client // nil for a relay on a port
}

// state is what the relay stores, and the rules by which that changes.
type state struct {
	opts    Options
	key     *nostr.SecretKey
	host    string
	offset  atomic.Int64 // of the clock, in nanoseconds
	limited atomic.Int64 // requests refused for being over a quota

	mu       sync.Mutex
	store    store
	changed  chan struct{} // closed and replaced on every event
	channels map[nostr.ChannelID]*channel
	accounts map[nostr.PubKey]*account
	blobs    map[string]blob
	uploads  map[upload]bool
	invites  map[string]bool
	usedAuth map[nostr.ID]bool // NIP-98 events, each of which is good for one request
	windows  map[windowKey]*window
	conns    map[*conn]struct{}
}

// account is what the relay knows of a key.
type account struct {
	admitted, banned bool
	owner            nostr.PubKey
	mutedUntil       nostr.Timestamp
}

// Start runs a relay on a loopback port.
func Start(opts Options) *Relay { return start(opts, nil) }

// StartInMemory runs a relay that only [Relay.Client] reaches. It uses no socket, so it works under
// testing/synctest.
func StartInMemory(opts Options) *Relay { return start(opts, memnet.Listen()) }

func start(opts Options, pipes *memnet.Listener) *Relay {
	opts.Window = cmp.Or(opts.Window, defaultWindow)
	opts.WorkflowMentions = opts.WorkflowMentions || opts.Later
	st := &state{
		opts: opts, key: nostr.GenerateKey(), store: newStore(), changed: make(chan struct{}),
		channels: map[nostr.ChannelID]*channel{}, accounts: map[nostr.PubKey]*account{}, blobs: map[string]blob{}, uploads: map[upload]bool{},
		invites: map[string]bool{}, usedAuth: map[nostr.ID]bool{}, windows: map[windowKey]*window{}, conns: map[*conn]struct{}{},
	}
	s := &server{state: st}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	var client *http.Client
	var listener *httptest.Server
	if pipes == nil {
		listener = httptest.NewUnstartedServer(s.routes())
	} else {
		listener = &httptest.Server{Listener: pipes, Config: &http.Server{Handler: s.routes()}}
		client = &http.Client{Transport: &http.Transport{DialContext: pipes.Dial}}
	}
	st.host = listener.Listener.Addr().String()
	listener.Start()
	return &Relay{st, s, listener, client}
}

// Close stops the relay and drops its connections. It may be called twice.
func (r *Relay) Close() {
	r.server.cancel()
	r.listener.CloseClientConnections()
	r.listener.Close()
	r.server.serving.Wait()
}

// URL returns the relay's ws:// address, already normalised.
func (r *Relay) URL() string { return "ws://" + r.state.host }

// Key returns the key that signs the relay's own events.
func (r *Relay) Key() *nostr.SecretKey { return r.state.key }

// Client returns an unpaced client that acts as key. The caller closes it.
func (r *Relay) Client(key *nostr.SecretKey) *relay.Client {
	return r.ClientWith(relay.Options{Key: key, Unpaced: true})
}

// ClientWith is [Relay.Client] with the caller's options, to which it adds how to reach the relay.
func (r *Relay) ClientWith(opts relay.Options) *relay.Client {
	opts.URL, opts.HTTP = r.URL(), r.client
	return relay.New(opts)
}

// PacedClient is [Relay.Client] for a client that keeps within the default quotas.
func (r *Relay) PacedClient(key *nostr.SecretKey) *relay.Client {
	return r.ClientWith(relay.Options{Key: key})
}

// Calls counts the requests to the HTTP bridge so far, whatever became of them.
func (r *Relay) Calls() int { return int(r.server.calls.Load()) }

// RateLimited counts the requests refused for being over a quota.
func (r *Relay) RateLimited() int { return int(r.state.limited.Load()) }

// Busy sums the time spent serving the HTTP bridge, for a benchmark to leave out.
func (r *Relay) Busy() time.Duration { return time.Duration(r.server.busy.Load()) }

// SetClockOffset puts the relay's clock ahead of the real one by d.
func (r *Relay) SetClockOffset(d time.Duration) { r.state.offset.Store(int64(d)) }

func (st *state) httpURL() string { return "http://" + st.host }

func (st *state) clock() time.Time { return time.Now().Add(time.Duration(st.offset.Load())) }

func (st *state) now() nostr.Timestamp { return nostr.Timestamp(st.clock().Unix()) }

func (st *state) within(t nostr.Timestamp, tolerance time.Duration) bool {
	return st.now().Time().Sub(t.Time()).Abs() <= tolerance
}

// Seed stores events and sends them to subscribers with no check at all, not even of signatures.
func (r *Relay) Seed(events ...nostr.Event) {
	r.state.mu.Lock()
	defer r.state.mu.Unlock()
	for _, e := range events {
		r.state.commit(e)
	}
}

// Replace gives a stored event's id another body and sends that to subscribers, as when a forgery
// and the genuine event share an id. Its author, kind, date and tags must be the same.
func (r *Relay) Replace(e nostr.Event) {
	r.state.mu.Lock()
	defer r.state.mu.Unlock()
	r.state.store.byID[e.ID].Event = e
	r.state.commit(e)
}

// Post signs e and submits it as key would, under every rule for events. Faults, quotas and a
// closed relay's list of members do not apply.
func (r *Relay) Post(key *nostr.SecretKey, e nostr.Event) (nostr.Event, error) {
	e.CreatedAt = cmp.Or(e.CreatedAt, r.state.now())
	e = key.Sign(e)
	if res := r.state.ingestVerified(e); !res.accepted {
		return e, fmt.Errorf("the relay refused kind %d: %s", e.Kind, res.message)
	}
	return e, nil
}

// Delete removes an event, as a moderator would.
func (r *Relay) Delete(id nostr.ID) {
	r.state.mu.Lock()
	defer r.state.mu.Unlock()
	r.state.store.remove(id)
}

// Events returns all that match f and were not deleted or replaced, in order of arrival. Limit is
// ignored. Ephemeral events are included if f names their kind.
func (r *Relay) Events(f nostr.Filter) []nostr.Event {
	r.state.mu.Lock()
	defer r.state.mu.Unlock()
	return r.state.store.inspect(f, false)
}

// History is [Relay.Events] with the deleted and replaced events too.
func (r *Relay) History(f nostr.Filter) []nostr.Event {
	r.state.mu.Lock()
	defer r.state.mu.Unlock()
	return r.state.store.inspect(f, true)
}

// Await returns [Relay.Events] as soon as there are at least n. If ctx ends first, it returns
// those there are and an error.
func (r *Relay) Await(ctx context.Context, f nostr.Filter, n int) ([]nostr.Event, error) {
	for {
		r.state.mu.Lock()
		events, changed := r.state.store.inspect(f, false), r.state.changed
		r.state.mu.Unlock()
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
	r.state.mu.Lock()
	defer r.state.mu.Unlock()
	for _, key := range keys {
		r.state.account(key).admitted = true
	}
}

// Ban shuts out a key and its agents.
func (r *Relay) Ban(key nostr.PubKey) {
	r.state.mu.Lock()
	defer r.state.mu.Unlock()
	r.state.account(key).banned = true
}

// TimeOut stops a key from posting for d.
func (r *Relay) TimeOut(key nostr.PubKey, d time.Duration) {
	r.state.mu.Lock()
	defer r.state.mu.Unlock()
	r.state.account(key).mutedUntil = nostr.Timestamp(r.state.clock().Add(d).Unix())
}

// Invite returns a new invite code. Its link is the relay's http address, /invite/ and the code.
func (r *Relay) Invite() string {
	r.state.mu.Lock()
	defer r.state.mu.Unlock()
	code := "v2." + rand.Text()
	r.state.invites[code] = true
	return code
}

// account needs st.mu.
func (st *state) account(key nostr.PubKey) *account {
	if st.accounts[key] == nil {
		st.accounts[key] = &account{}
	}
	return st.accounts[key]
}

// authorizeKey reports whether a key may use the relay, and records its owner, which may be "".
func (st *state) authorizeKey(key, owner nostr.PubKey) bool {
	st.mu.Lock()
	defer st.mu.Unlock()
	acct := st.account(key)
	if st.opts.Closed && !acct.admitted && !st.account(owner).admitted {
		return false
	}
	acct.owner = cmp.Or(acct.owner, owner)
	return true
}

// isBanned needs st.mu.
func (st *state) isBanned(key nostr.PubKey) bool {
	acct := st.account(key)
	return acct.banned || st.account(acct.owner).banned
}

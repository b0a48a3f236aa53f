package relaytest

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"

	"buzz-hermes-acp/runtime/nostr"
)

const (
	maxFrame         = 512 << 10
	maxFilters       = 10
	maxSubscriptions = 1024
	authDeadline     = 5 * time.Second
)

// conn is one client's socket.
type conn struct {
	relay     *Relay
	life      context.Context
	cut       context.CancelFunc
	challenge string
	frozen    atomic.Bool

	// Guarded by the relay's mutex. Only the connection's own goroutine writes the first three.
	key       nostr.PubKey // "" until authenticated
	hasOwner  bool
	triedAuth bool
	subs      map[string]subscription

	mu     sync.Mutex
	outbox [][]byte // unbounded, so that sending never blocks the relay
	wake   chan struct{}
}

type subscription struct {
	filters []nostr.Filter
	channel nostr.ChannelID // the one channel that all filters name, or ""
}

func (r *Relay) serveSocket(w http.ResponseWriter, req *http.Request) {
	r.serving.Add(1)
	defer r.serving.Done()
	c := &conn{relay: r, challenge: rand.Text(), subs: map[string]subscription{}, wake: make(chan struct{}, 1)}
	c.life, c.cut = context.WithCancel(r.life)
	defer c.cut()
	r.mu.Lock()
	r.conns[c] = struct{}{}
	r.mu.Unlock()
	defer func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.conns, c)
	}()
	r.date(w)
	ws, err := websocket.Accept(w, req, &websocket.AcceptOptions{
		OnPingReceived: func(context.Context, []byte) bool { return !c.frozen.Load() },
	})
	if err != nil {
		return
	}
	defer ws.CloseNow() //nolint:errcheck // the client may have closed it first
	ws.SetReadLimit(maxFrame)
	r.serving.Go(func() { c.write(ws) })
	if !r.opts.NoChallenge && !r.opts.LateChallenge {
		c.send("AUTH", c.challenge)
		defer time.AfterFunc(authDeadline, c.cutIfAnonymous).Stop()
	}
	for {
		_, data, err := ws.Read(c.life)
		if err != nil {
			return
		}
		if !c.frozen.Load() {
			c.handle(data)
		}
	}
}

func (c *conn) cutIfAnonymous() {
	c.relay.mu.Lock()
	defer c.relay.mu.Unlock()
	if c.key == "" {
		c.cut()
	}
}

func (c *conn) send(frame ...any) {
	if c.frozen.Load() {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.outbox = append(c.outbox, mustJSON(frame))
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

func (c *conn) write(ws *websocket.Conn) {
	for {
		select {
		case <-c.life.Done():
			return
		case <-c.wake:
		}
		c.mu.Lock()
		frames := c.outbox
		c.outbox = nil
		c.mu.Unlock()
		for _, frame := range frames {
			if ws.Write(c.life, websocket.MessageText, frame) != nil {
				return
			}
		}
	}
}

func (c *conn) handle(data []byte) {
	var frame []json.RawMessage
	var verb, id string
	var e nostr.Event
	switch {
	case json.Unmarshal(data, &frame) != nil || len(frame) < 2 || json.Unmarshal(frame[0], &verb) != nil:
		c.send("NOTICE", "invalid message")
	case verb == "AUTH" && json.Unmarshal(frame[1], &e) == nil:
		refusal := c.authenticate(&e)
		c.send("OK", e.ID, refusal == "", refusal)
	case verb == "EVENT" && json.Unmarshal(frame[1], &e) == nil && e.Tags != nil:
		c.publish(e)
	case verb == "REQ" && json.Unmarshal(frame[1], &id) == nil:
		filters := make([]nostr.Filter, len(frame)-2)
		for i := range filters {
			if json.Unmarshal(frame[i+2], &filters[i]) != nil {
				c.send("NOTICE", "invalid message: invalid filter")
				return
			}
		}
		c.subscribe(id, filters)
	case verb == "CLOSE" && json.Unmarshal(frame[1], &id) == nil:
		c.relay.mu.Lock()
		defer c.relay.mu.Unlock()
		delete(c.subs, id)
		c.send("CLOSED", id, "")
	default:
		c.send("NOTICE", "invalid message")
	}
}

// authenticate applies NIP-42, and returns the words of a refusal or "".
func (c *conn) authenticate(e *nostr.Event) string {
	r, first := c.relay, !c.triedAuth
	c.triedAuth = true
	if !first || e.Kind != nostr.KindSocketAuth || e.Verify() != nil || !r.within(e.CreatedAt, authWindow) ||
		e.Tags.Value("challenge") != c.challenge || strings.TrimSuffix(e.Tags.Value("relay"), "/") != r.URL() {
		return "auth-required: verification failed"
	}
	owner := e.Owner()
	if !r.enter(e.PubKey, owner) {
		return "restricted: not a relay member"
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.isBanned(e.PubKey) {
		return "blocked: you are banned from this community"
	}
	c.key, c.hasOwner = e.PubKey, owner != ""
	return ""
}

// serve applies what EVENT and REQ have in common: authentication, faults and quotas.
func (c *conn) serve(call Call, quotas []quota, refuse func(words string), handle func()) {
	r := c.relay
	if c.key == "" && !r.opts.NoChallenge {
		refuse("auth-required: not authenticated")
		if r.opts.LateChallenge {
			c.send("AUTH", c.challenge)
		}
		return
	}
	fault := r.faultFor(c.life, call)
	words := fault.Refuse
	switch {
	case fault.Drop:
		c.cut()
		return
	case words == "" && fault.Status == http.StatusTooManyRequests:
		words = "rate-limited: too many concurrent requests"
	case words == "" && fault.Status != 0:
		words = "error: " + http.StatusText(fault.Status)
	}
	for _, q := range quotas {
		if words == "" {
			words = r.spend(q, c.key)
		}
	}
	if words != "" {
		refuse(words)
		return
	}
	if fault.DropAck {
		c.frozen.Store(true)
		defer c.cut()
	}
	handle()
}

func (c *conn) publish(e nostr.Event) {
	perMinute := eventQuota
	if c.hasOwner {
		perMinute = agentEventQuota
	}
	refuse := func(words string) {
		if strings.HasPrefix(words, "rate-limited") {
			c.send("NOTICE", words)
		} else {
			c.send("OK", e.ID, false, words)
		}
	}
	c.serve(Call{Path: "EVENT", Event: &e}, []quota{frameQuota, perMinute}, refuse, func() {
		v := c.relay.ingest(e, c.key)
		c.send("OK", e.ID, v.accepted, v.message)
	})
}

func (c *conn) subscribe(id string, filters []nostr.Filter) {
	r, refuse := c.relay, func(words string) { c.send("CLOSED", id, words) }
	c.serve(Call{Path: "REQ", Filters: filters}, []quota{frameQuota}, refuse, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		sub := subscription{filters, soleChannel(filters)}
		if words := c.checkSubscription(sub); words != "" {
			refuse(words)
			return
		}
		sent := map[nostr.ID]bool{}
		for _, f := range filters {
			for _, e := range r.query([]filter{{Filter: f}}, c.key) {
				if !sent[e.ID] {
					sent[e.ID] = true
					c.send("EVENT", id, e)
				}
			}
		}
		c.send("EOSE", id)
		if countSearches(filters) == 0 {
			c.subs[id] = sub
		}
	})
}

// checkSubscription needs the relay's mutex.
func (c *conn) checkSubscription(sub subscription) string {
	switch r, searches := c.relay, countSearches(sub.filters); {
	case len(sub.filters) > maxFilters:
		return "error: too many filters"
	case len(c.subs) >= maxSubscriptions:
		return "error: too many subscriptions"
	case searches > 0 && searches < len(sub.filters):
		return "error: mixed search and non-search filters not supported"
	case c.key == "":
		return ""
	case sub.channel != "" && !r.channels[sub.channel].admits(c.key):
		return "restricted: not a channel member"
	case sub.channel == "" && !r.opts.Plain && pries(sub.filters, c.key):
		return "restricted: p-gated events require #p matching your pubkey"
	}
	return ""
}

func soleChannel(filters []nostr.Filter) nostr.ChannelID {
	if len(filters) == 0 || slices.ContainsFunc(filters, func(f nostr.Filter) bool {
		return len(f.Channels) != 1 || !slices.Equal(f.Channels, filters[0].Channels)
	}) {
		return ""
	}
	return filters[0].Channels[0]
}

// fanOut needs r.mu. On Buzz, a subscription hears either one channel or the global events.
func (r *Relay) fanOut(rec *record) {
	for c := range r.conns {
		for id, sub := range c.subs {
			if (r.opts.Plain || sub.channel == rec.channel) && slices.ContainsFunc(sub.filters, rec.matches) && r.readable(rec, c.key) {
				c.send("EVENT", id, rec.Event)
			}
		}
	}
}

// revoke needs r.mu.
func (r *Relay) revoke(ch *channel, key nostr.PubKey) {
	for c := range r.conns {
		for id, sub := range c.subs {
			if c.key == key && sub.channel == ch.id && !ch.open {
				delete(c.subs, id)
				c.send("CLOSED", id, "restricted: channel access revoked")
			}
		}
	}
}

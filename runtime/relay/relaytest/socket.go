package relaytest

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"

	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/wait"
)

const (
	maxFrame          = 512 << 10
	maxFilters        = 10
	maxSubscriptions  = 1024
	maxSubscriptionID = 256 // bytes
	authDeadline      = 5 * time.Second
)

// conn is one client's socket.
type conn struct {
	server    *server
	state     *state
	ctx       context.Context
	cut       context.CancelFunc
	challenge string
	asserted  nostr.PubKey // the key of its federated identity, or ""
	frozen    atomic.Bool

	// Guarded by the state's mutex. Only the connection's own goroutine writes the first three.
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

func (s *server) serveSocket(w http.ResponseWriter, req *http.Request) {
	s.serving.Add(1)
	defer s.serving.Done()
	c := &conn{server: s, state: s.state, challenge: rand.Text(), subs: map[string]subscription{}, wake: make(chan struct{}, 1)}
	c.ctx, c.cut = context.WithCancel(s.ctx)
	defer c.cut()
	defer s.state.opts.Federation.bind(c, req)()
	s.state.mu.Lock()
	s.state.conns[c] = struct{}{}
	s.state.mu.Unlock()
	defer func() {
		s.state.mu.Lock()
		defer s.state.mu.Unlock()
		delete(s.state.conns, c)
	}()
	s.setDate(w)
	ws, err := websocket.Accept(w, req, &websocket.AcceptOptions{
		OnPingReceived: func(context.Context, []byte) bool { return !c.frozen.Load() },
	})
	if err != nil {
		return
	}
	defer ws.CloseNow() //nolint:errcheck // the client may have closed it first
	ws.SetReadLimit(maxFrame)
	s.serving.Go(func() { c.write(ws) })
	if !s.state.opts.NoChallenge && !s.state.opts.LateChallenge {
		c.send("AUTH", c.challenge)
		defer time.AfterFunc(authDeadline, c.cutIfAnonymous).Stop()
	}
	for {
		_, data, err := ws.Read(c.ctx)
		if err != nil {
			return
		}
		if !c.frozen.Load() {
			c.handle(data)
		}
	}
}

func (c *conn) cutIfAnonymous() {
	c.state.mu.Lock()
	defer c.state.mu.Unlock()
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
	wait.Nudge(c.wake)
}

func (c *conn) write(ws *websocket.Conn) {
	for {
		select {
		case <-c.ctx.Done():
			return
		case <-c.wake:
		}
		c.mu.Lock()
		frames := c.outbox
		c.outbox = nil
		c.mu.Unlock()
		for _, frame := range frames {
			if ws.Write(c.ctx, websocket.MessageText, frame) != nil {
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
	case verb == "EVENT" && json.Unmarshal(frame[1], &e) == nil && hasWellFormedTags(&e):
		c.publish(e)
	case verb == "REQ" && json.Unmarshal(frame[1], &id) == nil:
		filters, problem := parseRequest(id, frame[2:])
		if problem != "" {
			c.send("NOTICE", "invalid message: "+problem)
			return
		}
		c.subscribe(id, filters)
	case verb == "CLOSE" && json.Unmarshal(frame[1], &id) == nil:
		c.state.mu.Lock()
		defer c.state.mu.Unlock()
		delete(c.subs, id)
		c.send("CLOSED", id, "")
	default:
		c.send("NOTICE", "invalid message")
	}
}

// parseRequest returns the filters of a REQ frame, or what is wrong with the frame. The relay then sends
// only a NOTICE, so a client that waits for CLOSED or EOSE hears nothing.
func parseRequest(id string, raw []json.RawMessage) (filters []nostr.Filter, problem string) {
	switch {
	case id == "" || len(id) > maxSubscriptionID:
		return nil, fmt.Sprintf("REQ sub_id must have 1 to %d bytes", maxSubscriptionID)
	case len(raw) > maxFilters:
		return nil, fmt.Sprintf("REQ contains %d filters, maximum is %d", len(raw), maxFilters)
	}
	filters = make([]nostr.Filter, len(raw))
	for i := range filters {
		if json.Unmarshal(raw[i], &filters[i]) != nil {
			return nil, "invalid filter"
		}
	}
	return filters, ""
}

// authenticate applies NIP-42, and returns the reason for a refusal or "".
func (c *conn) authenticate(e *nostr.Event) string {
	st, first := c.state, !c.triedAuth
	c.triedAuth = true
	if !first || e.Kind != nostr.KindSocketAuth || e.Verify() != nil || !st.within(e.CreatedAt, authWindow) ||
		e.Tags.Value("challenge") != c.challenge || strings.TrimSuffix(e.Tags.Value("relay"), "/") != "ws://"+st.host {
		return "auth-required: verification failed"
	}
	if c.asserted != "" && c.asserted != e.PubKey {
		return "restricted: authorization denied"
	}
	owner := e.Owner()
	if !st.authorizeKey(e.PubKey, owner) {
		return "restricted: not a relay member"
	}
	st.mu.Lock()
	defer st.mu.Unlock()
	if st.isBanned(e.PubKey) {
		return "blocked: you are banned from this community"
	}
	c.key, c.hasOwner = e.PubKey, owner != ""
	return ""
}

// serve applies what EVENT and REQ have in common: authentication, faults and quotas.
func (c *conn) serve(call Call, quotas []quota, refuse func(reason string), handle func(Fault)) {
	st := c.state
	if c.key == "" && !st.opts.NoChallenge {
		refuse("auth-required: not authenticated")
		if st.opts.LateChallenge {
			c.send("AUTH", c.challenge)
		}
		return
	}
	fault := c.server.faultFor(c.ctx, call)
	reason := fault.Refuse
	switch {
	case fault.Ignore:
		return
	case fault.Drop:
		c.cut()
		return
	case reason == "" && fault.Status == http.StatusTooManyRequests:
		reason = "rate-limited: too many concurrent requests"
	case reason == "" && fault.Status != 0:
		reason = "error: " + http.StatusText(fault.Status)
	}
	for _, q := range quotas {
		if reason == "" {
			reason = st.useQuota(q, c.key)
		}
	}
	if reason != "" {
		refuse(reason)
		return
	}
	if fault.DropAck {
		c.frozen.Store(true)
		defer c.cut()
	}
	handle(fault)
}

func (c *conn) publish(e nostr.Event) {
	quotas := []quota{frameQuota, eventQuota}
	switch {
	case c.state.opts.Later:
		quotas = []quota{frameQuota}
	case c.hasOwner:
		quotas = []quota{frameQuota, agentEventQuota}
	}
	refuse := func(reason string) {
		if strings.HasPrefix(reason, "rate-limited") && !c.state.opts.Later {
			c.send("NOTICE", reason)
		} else {
			c.send("OK", e.ID, false, reason)
		}
	}
	c.serve(Call{Path: "EVENT", Event: &e}, quotas, refuse, func(Fault) {
		if reason := c.state.later().useEventQuotas(&e, c.key); reason != "" {
			refuse(reason)
			return
		}
		res := c.state.ingest(e, c.key)
		c.send("OK", e.ID, res.accepted, res.message)
	})
}

func (c *conn) subscribe(id string, filters []nostr.Filter) {
	st, refuse := c.state, func(reason string) { c.send("CLOSED", id, reason) }
	c.serve(Call{Path: "REQ", Filters: filters}, []quota{frameQuota}, refuse, func(fault Fault) {
		st.mu.Lock()
		defer st.mu.Unlock()
		sub := subscription{filters, onlyChannel(filters)}
		if reason := c.checkSubscription(sub); reason != "" {
			refuse(reason)
			return
		}
		sent := map[nostr.ID]bool{}
		for _, f := range filters {
			for _, e := range st.query([]filter{{Filter: f}}, c.key) {
				if !sent[e.ID] {
					sent[e.ID] = true
					c.send("EVENT", id, e)
				}
			}
		}
		if !fault.NoEOSE {
			c.send("EOSE", id)
		}
		if countSearches(filters) == 0 {
			c.subs[id] = sub
		}
	})
}

// checkSubscription needs the state's mutex.
func (c *conn) checkSubscription(sub subscription) string {
	switch st, searches := c.state, countSearches(sub.filters); {
	case !st.opts.Plain && namesTooManyChannels(sub.filters):
		return "restricted: " + tooManyChannels
	case len(c.subs) >= maxSubscriptions:
		return "error: too many subscriptions"
	case searches > 0 && searches < len(sub.filters):
		return "error: mixed search and non-search filters not supported"
	case c.key == "":
		return ""
	case sub.channel != "" && !st.channels[sub.channel].admits(c.key):
		return "restricted: not a channel member"
	case sub.channel == "" && !st.opts.Plain && readsOthersPrivate(sub.filters, c.key):
		return "restricted: p-gated events require #p matching your pubkey"
	}
	return ""
}

func onlyChannel(filters []nostr.Filter) nostr.ChannelID {
	if len(filters) == 0 || slices.ContainsFunc(filters, func(f nostr.Filter) bool {
		return len(f.Channels) != 1 || !slices.Equal(f.Channels, filters[0].Channels)
	}) {
		return ""
	}
	return filters[0].Channels[0]
}

// broadcast needs st.mu. On Buzz, a subscription hears either one channel or the global events.
func (st *state) broadcast(rec *record) {
	for c := range st.conns {
		for id, sub := range c.subs {
			if (st.opts.Plain || sub.channel == rec.channel) && slices.ContainsFunc(sub.filters, rec.matches) && st.readable(rec, c.key) {
				c.send("EVENT", id, rec.Event)
			}
		}
	}
}

// closeSubscriptions needs st.mu.
func (st *state) closeSubscriptions(ch *channel, key nostr.PubKey) {
	for c := range st.conns {
		for id, sub := range c.subs {
			if c.key == key && sub.channel == ch.id && !ch.open {
				delete(c.subs, id)
				c.send("CLOSED", id, "restricted: channel access revoked")
			}
		}
	}
}

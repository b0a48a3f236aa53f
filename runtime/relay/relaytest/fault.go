package relaytest

import (
	"context"
	"fmt"
	"time"

	"buzz-hermes-acp/runtime/nostr"
)

// Call is a request that is about to be served.
type Call struct {
	// Path is an HTTP path such as "/events", "/query", "/upload" or "/" (NIP-11 and the WebSocket
	// handshake), or "EVENT" or "REQ" for a frame.
	Path string
	// Event is what is being published, or nil.
	Event *nostr.Event
	// Filters are what is being asked for.
	Filters []nostr.Filter
}

// Fault is what goes wrong with a call. The zero value is nothing.
type Fault struct {
	// Delay comes first, and combines with the rest.
	Delay time.Duration
	// Drop cuts the connection before anything is stored.
	Drop bool
	// DropAck serves the call, storing its event, and cuts the connection in place of the answer.
	DropAck bool
	// Status fails an HTTP call, with Refuse as its words if set. A frame gets the matching words.
	Status int
	// Refuse turns the call down with these words: as HTTP 400 unless Status is set, as OK or CLOSED,
	// or for a rate-limited EVENT as a NOTICE alone.
	Refuse string
}

// SetFault has decide choose the fate of every call; nil ends that. It runs concurrently, and may
// block or use the relay's controls.
func (r *Relay) SetFault(decide func(Call) Fault) { r.fault.Store(&decide) }

// OnPath returns a function for [Relay.SetFault] that gives the fault to every call to one path.
func OnPath(path string, fault Fault) func(Call) Fault {
	return func(c Call) Fault {
		if c.Path == path {
			return fault
		}
		return Fault{}
	}
}

// faultFor returns the call's fault, having served its delay.
func (r *Relay) faultFor(ctx context.Context, call Call) Fault {
	decide := r.fault.Load()
	if decide == nil || *decide == nil {
		return Fault{}
	}
	fault := (*decide)(call)
	if fault.Delay > 0 {
		select {
		case <-time.After(fault.Delay):
		case <-ctx.Done():
		case <-r.life.Done():
		}
	}
	return fault
}

// CutSockets drops every open socket without a closing handshake.
func (r *Relay) CutSockets() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for c := range r.conns {
		c.cut()
		delete(r.conns, c)
	}
}

// FreezeSockets leaves every open socket connected but deaf and mute for good, as a dead route
// does. New sockets work.
func (r *Relay) FreezeSockets() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for c := range r.conns {
		c.frozen.Store(true)
	}
}

// Subscriptions counts the live subscriptions of sockets that are not frozen.
func (r *Relay) Subscriptions() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	n := 0
	for c := range r.conns {
		if !c.frozen.Load() {
			n += len(c.subs)
		}
	}
	return n
}

// quota is a number of requests in a fixed window that opens with the first of them.
type quota struct {
	name   string
	limit  int
	length time.Duration
}

var (
	callQuota       = quota{"calls", 300, time.Minute}
	frameQuota      = quota{"frames", 50, 5 * time.Second}
	eventQuota      = quota{"events", 60, time.Minute}
	agentEventQuota = quota{"events", 120, time.Minute}
	uploadQuota     = quota{"uploads", 30, time.Minute}
)

type windowKey struct {
	quota string
	key   nostr.PubKey
}

type window struct {
	ends time.Time
	used int
}

// spend counts one request, and returns the words that refuse it or "".
func (r *Relay) spend(q quota, key nostr.PubKey) string {
	if !r.opts.RateLimits {
		return ""
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	now, id := r.clock(), windowKey{q.name, key}
	if w := r.windows[id]; w == nil || !now.Before(w.ends) {
		r.windows[id] = &window{ends: now.Add(q.length)}
	}
	w := r.windows[id]
	if w.used++; w.used <= q.limit {
		return ""
	}
	r.limited.Add(1)
	return fmt.Sprintf("rate-limited: quota exceeded; retry in %.0fs", w.ends.Sub(now).Seconds())
}

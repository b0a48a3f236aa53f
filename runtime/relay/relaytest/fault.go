package relaytest

import (
	"context"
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
	// CutBody serves an HTTP call, and cuts the connection before the last byte of the answer.
	CutBody bool
	// Status fails an HTTP call, with Refuse as the reason if that is set. A frame is refused with
	// the reason that the relay gives for that status.
	Status int
	// Refuse is the reason with which the relay refuses the call: as HTTP 400 unless Status is set,
	// as OK or CLOSED, or on the August relay for a rate-limited EVENT as a NOTICE alone.
	Refuse string
	// ProxyStatus answers an HTTP call or a WebSocket handshake with a proxy's HTML error page. The
	// relay never sees the call. It does not apply to frames, which a proxy passes on unread.
	ProxyStatus int
	// Ignore discards a frame without any answer, and leaves its socket working.
	Ignore bool
	// NoEOSE serves a REQ, stored and live events alike, but never says where the stored ones end.
	NoEOSE bool
}

// SetFault calls decide before every call, to choose its fault; nil ends that. Decide runs
// concurrently, and may block or use the relay's controls.
func (r *Relay) SetFault(decide func(Call) Fault) { r.server.fault.Store(&decide) }

// OnPath returns a function for [Relay.SetFault] that gives the fault to every call to one path.
func OnPath(path string, fault Fault) func(Call) Fault {
	return func(c Call) Fault {
		if c.Path == path {
			return fault
		}
		return Fault{}
	}
}

// faultFor returns the call's fault, after waiting for its delay.
func (s *server) faultFor(ctx context.Context, call Call) Fault {
	decide := s.fault.Load()
	if decide == nil || *decide == nil {
		return Fault{}
	}
	fault := (*decide)(call)
	if fault.Delay > 0 {
		select {
		case <-time.After(fault.Delay):
		case <-ctx.Done():
		case <-s.ctx.Done():
		}
	}
	return fault
}

// CutSockets drops every open socket without a closing handshake.
func (r *Relay) CutSockets() {
	r.state.mu.Lock()
	defer r.state.mu.Unlock()
	for c := range r.state.conns {
		c.cut()
		delete(r.state.conns, c)
	}
}

// FreezeSockets leaves every open socket connected, but nothing passes in either direction any more,
// as on a dead route. New sockets work.
func (r *Relay) FreezeSockets() {
	r.state.mu.Lock()
	defer r.state.mu.Unlock()
	for c := range r.state.conns {
		c.frozen.Store(true)
	}
}

// Subscriptions counts the live subscriptions of sockets that are not frozen.
func (r *Relay) Subscriptions() int {
	r.state.mu.Lock()
	defer r.state.mu.Unlock()
	n := 0
	for c := range r.state.conns {
		if !c.frozen.Load() {
			n += len(c.subs)
		}
	}
	return n
}

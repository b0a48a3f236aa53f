package relay

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/retry"
	"buzz-hermes-acp/runtime/wait"
)

// A relay closes a connection when its assertion expires. A socket therefore moves to a new one before
// that, and its users notice nothing:
//
//  1. The new link takes over all sending, and every subscription is requested again on it. What it gets
//     for those is dropped, since the old link still delivers the same.
//  2. Once all are live on the new link, that stops reading, and the old one is read to its end.
//  3. The old link is closed, and the new one goes on, leaving out what the old one has delivered.
//
// If either link fails meanwhile, the socket ends, and its user catches up as after any lost connection.

const (
	// fanOutTime is how long the relay may take to pass one event to both links.
	fanOutTime = 100 * time.Millisecond
	// endMarker is the id of the subscription whose answer shows that the old link has been read to its end.
	endMarker = "end"
)

var errReplaced = errors.New("the connection to the relay was replaced by a newer one")

// Renewed receives after the socket has moved to a new connection. It is for one reader.
func (s *Socket) Renewed() <-chan struct{} { return s.renewed }

// renew replaces the link whenever its assertion is due. While no new link can be had, the old one serves.
func (s *Socket) renew() {
	for old := s.current(); wait.For(s.connected, time.Until(old.assertion.RenewAt)); old = s.current() {
		next, err := retry.Do(s.connected, retry.Policy{First: 100 * time.Millisecond, Longest: 10 * time.Second}, func() (*link, error) {
			if _, err := s.client.opts.Identity.Renew(s.connected, old.assertion); err != nil {
				return nil, err
			}
			return s.dial(s.connected)
		})
		if err != nil || s.moveTo(next) != nil {
			return // the socket has ended
		}
		wait.Nudge(s.renewed)
	}
}

// moveTo takes the three steps above, or ends the socket.
func (s *Socket) moveTo(next *link) (err error) {
	s.mu.Lock()
	old, subs := s.link, maps.Clone(s.subs)
	h := &handover{
		old: old, next: next, subs: subs, answers: make(chan struct{}, 1), done: make(chan struct{}),
		unanswered: map[string]bool{}, delivered: map[delivery]bool{},
	}
	s.handover.Store(h)
	s.link = next
	s.mu.Unlock()
	s.dependOn(next)
	defer func() {
		if err != nil {
			s.lost(err)
		}
		close(h.done)
	}()

	for _, id := range slices.Sorted(maps.Keys(subs)) {
		if err := h.request(next, id, subs[id].filters); err != nil {
			return err
		}
	}
	if err := h.awaitAnswers(); err != nil {
		return err
	}
	h.pauseNext()
	wait.For(s.connected, fanOutTime)
	ownProfile := nostr.Filter{Kinds: []nostr.Kind{nostr.KindProfile}, Authors: []nostr.PubKey{s.client.opts.Key.Public()}}
	if err := h.request(old, endMarker, []nostr.Filter{ownProfile}); err != nil {
		return err
	}
	if err := h.awaitAnswers(); err != nil {
		return err
	}
	old.fail(errReplaced)
	<-old.readerDone
	if err := old.err(); !errors.Is(err, errReplaced) {
		return err
	}
	for _, sub := range subs {
		sub.endIfIncomplete()
	}
	return nil
}

// endIfIncomplete ends a subscription whose stored events had not all come on a link that is closed.
func (sub *Subscription) endIfIncomplete() {
	sub.mu.Lock()
	complete := sub.caughtUp
	sub.mu.Unlock()
	if !complete {
		sub.finish(errReplaced)
		sub.unsubscribe()
	}
}

// handover is the move of a socket's subscriptions from one link to the next.
type handover struct {
	old, next *link
	subs      map[string]*Subscription // those that move, by their id on both links
	answers   chan struct{}            // nudged when a request is answered
	done      chan struct{}            // closed when the next link may deliver

	mu         sync.Mutex
	unanswered map[string]bool   // the ids of the handover's own requests
	paused     bool              // step 1 is over
	delivered  map[delivery]bool // by the old link, since the handover began
}

// delivery is an event in a subscription. It is known by its bytes, since a forgery can bear another's id.
type delivery struct {
	subscription string
	event        [sha256.Size]byte
}

// request subscribes to live events, with as few stored ones as a filter can ask for.
func (h *handover) request(on *link, id string, filters []nostr.Filter) error {
	s := on.socket
	if err := s.client.budget.frames.take(s.connected, forAnswers); err != nil {
		return err
	}
	h.mu.Lock()
	h.unanswered[id] = true
	h.mu.Unlock()
	frame := []any{"REQ", id}
	for _, f := range filters {
		f.Limit = 1
		frame = append(frame, f)
	}
	return on.send(frame...)
}

func (h *handover) awaitAnswers() error {
	s, timeout := h.next.socket, time.After(callTimeout)
	for {
		h.mu.Lock()
		left := len(h.unanswered)
		h.mu.Unlock()
		if left == 0 {
			return s.Err()
		}
		select {
		case <-h.answers:
		case <-s.Done():
			return s.Err()
		case <-timeout:
			return fmt.Errorf("the relay did not confirm %d subscriptions: %w", left, context.DeadlineExceeded)
		}
	}
}

func (h *handover) pauseNext() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.paused = true
}

// admits reports whether a frame goes on to the socket. In step 2 it holds up the next link's reader.
func (h *handover) admits(from *link, f frame) bool {
	verb, id := f.text(0), f.text(1)
	moves := h.subs[id] != nil
	switch {
	case verb == "EVENT" && moves && len(f) > 2:
		return h.admitsEvent(from, id, f[2])
	case verb != "EOSE" && verb != "CLOSED":
		return true
	case from == h.next && moves, from == h.old && id == endMarker:
		h.mu.Lock()
		defer h.mu.Unlock()
		delete(h.unanswered, id)
		wait.Nudge(h.answers)
		return verb == "CLOSED"
	}
	return true
}

func (h *handover) admitsEvent(from *link, id string, event json.RawMessage) bool {
	d := delivery{id, sha256.Sum256(event)}
	h.mu.Lock()
	paused := h.paused
	if from == h.old {
		h.delivered[d] = true
	}
	h.mu.Unlock()
	if from == h.old || !paused {
		return from == h.old
	}
	<-h.done
	// After a failed handover, to deliver this event could move a consumer past one that was missed.
	return from.socket.Err() == nil && !h.delivered[d]
}

package relay

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"sync"

	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/panics"
)

const (
	// maxBacklog bounds the bytes that wait for one consumer: several pages of ordinary messages.
	maxBacklog = 8 << 20
	// maxQueued is more of the shortest signed events than fit in maxBacklog.
	maxQueued = 32_768
	// maxSocketBacklog bounds those of all consumers, however many subscriptions there are.
	maxSocketBacklog = 3 * maxBacklog
)

// ErrOverflow ends a subscription whose consumer fell too far behind. Later events were not
// delivered, so subscribe again and catch up.
var ErrOverflow = errors.New("events arrived faster than they were read")

// Subscription is a stream of stored and then live events. An idle one has no goroutine or buffer.
type Subscription struct {
	socket  *Socket
	filters []nostr.Filter
	accept  func(*nostr.Event) bool
	events  chan nostr.Event
	stored  chan struct{}   // closed once the last stored event has been taken from events
	life    context.Context // ends when either the subscription or its socket is closed
	end     context.CancelFunc
	id      string // on the wire, "" while there is none; guarded by socket.mu

	mu       sync.Mutex
	queue    []json.RawMessage // nil stands for the end of the stored events
	backlog  int               // bytes in queue
	pumping  bool              // a goroutine is draining queue, or has closed events
	caughtUp bool              // the end of the stored events was queued
	retried  bool              // it was asked for again after authentication
	err      error             // set once nothing more will be queued
}

// Subscribe asks for the events that match up to ten filters. It returns once the request is sent;
// the subscription outlives ctx. On Buzz, only filters that all name the same single channel get
// that channel's live events.
func (s *Socket) Subscribe(ctx context.Context, filters ...nostr.Filter) (*Subscription, error) {
	return s.subscribe(ctx, filters, func(e *nostr.Event) bool {
		return matchesAny(filters, e) && s.client.verifier.valid(e)
	})
}

func (s *Socket) subscribe(ctx context.Context, filters []nostr.Filter, accept func(*nostr.Event) bool) (*Subscription, error) {
	if len(filters) == 0 || len(filters) > maxFilters {
		return nil, fmt.Errorf("a subscription takes 1 to %d filters, not %d", maxFilters, len(filters))
	}
	sub := &Subscription{socket: s, filters: filters, accept: accept, events: make(chan nostr.Event), stored: make(chan struct{})}
	sub.life, sub.end = context.WithCancel(s.life)
	if err := sub.request(ctx); err != nil {
		sub.Close()
		return nil, err
	}
	return sub, nil
}

// Events yields verified events that match the filters, in the relay's order. Whatever ends the
// subscription, except a Close, it is closed only after everything received was delivered.
func (sub *Subscription) Events() <-chan nostr.Event { return sub.events }

// Each passes the events to handle, one at a time. It returns why it stopped: the end of ctx or of the subscription, or handle's error.
func (sub *Subscription) Each(ctx context.Context, handle func(*nostr.Event) error) error {
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case e, open := <-sub.events:
			if !open {
				return sub.Err()
			}
			if err := handle(&e); err != nil {
				return err
			}
		}
	}
}

// Err says why Events was closed: a [*Refusal], [ErrOverflow], [ErrClosed] or the socket's failure.
func (sub *Subscription) Err() error {
	sub.mu.Lock()
	defer sub.mu.Unlock()
	return sub.err
}

// Close ends the subscription and drops what was not yet read. It may be called twice.
func (sub *Subscription) Close() {
	sub.end()
	sub.finish(ErrClosed)
	sub.unsubscribe()
}

// request sends REQ under a new id, since some relays stay silent on one that was used before.
func (sub *Subscription) request(ctx context.Context) error {
	s := sub.socket
	if err := s.Err(); err != nil {
		return err
	}
	if err := s.client.budget.frames.take(ctx, forReads); err != nil {
		return err
	}
	s.mu.Lock()
	if s.subs == nil || sub.life.Err() != nil {
		s.mu.Unlock()
		return errors.Join(s.Err(), sub.life.Err())
	}
	s.lastSub++
	id, l := "s"+strconv.Itoa(s.lastSub), s.link
	sub.id, s.subs[id] = id, sub
	s.mu.Unlock()
	frame := []any{"REQ", id}
	for _, f := range sub.filters {
		frame = append(frame, f)
	}
	return l.send(frame...)
}

// detach stops routing frames to the subscription, and returns the id it had.
func (sub *Subscription) detach() string {
	sub.socket.mu.Lock()
	defer sub.socket.mu.Unlock()
	id := sub.id
	sub.id = ""
	delete(sub.socket.subs, id)
	return id
}

func (sub *Subscription) unsubscribe() {
	if id := sub.detach(); id != "" {
		_ = sub.socket.current().send("CLOSE", id) // a failure ends the socket, and the subscription with it
	}
}

func (s *Socket) subscription(id string) *Subscription {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.subs[id]
}

// refused handles CLOSED.
func (sub *Subscription) refused(refusal *Refusal) {
	s := sub.socket
	sub.detach()
	s.client.budget.frames.pauseFor(refusal)
	sub.mu.Lock()
	retry := refusal.Cause == Unauthenticated && !sub.retried
	sub.retried = sub.retried || retry
	sub.mu.Unlock()
	if !retry {
		sub.finish(refusal)
		return
	}
	s.start(func() {
		if err := s.retryAuthenticated(sub.life, refusal, func() error { return sub.request(sub.life) }); err != nil {
			sub.finish(err)
		}
	})
}

func (sub *Subscription) enqueue(event json.RawMessage) {
	sub.mu.Lock()
	defer sub.mu.Unlock()
	switch s := sub.socket; {
	case sub.err != nil, event == nil && sub.caughtUp:
		return
	case len(sub.queue) > maxQueued, sub.backlog+len(event) > maxBacklog, s.backlog.Load()+int64(len(event)) > maxSocketBacklog:
		sub.err = ErrOverflow
		s.start(sub.unsubscribe)
	default:
		sub.queue = append(sub.queue, event)
		sub.caughtUp = sub.caughtUp || event == nil
		sub.backlog += len(event)
		s.backlog.Add(int64(len(event)))
	}
	sub.wake()
}

// finish ends the stream behind what is queued. The first cause stands.
func (sub *Subscription) finish(cause error) {
	sub.mu.Lock()
	defer sub.mu.Unlock()
	if sub.err == nil {
		sub.err = cause
	}
	sub.wake()
}

// wake needs sub.mu.
func (sub *Subscription) wake() {
	if !sub.pumping {
		sub.pumping = true
		go sub.pump()
	}
}

// pump verifies and delivers until the queue is empty. After a Close it only empties the queue.
func (sub *Subscription) pump() {
	for raw, ok := sub.next(); ok; raw, ok = sub.next() {
		switch {
		case sub.life.Err() != nil:
		case raw == nil:
			close(sub.stored)
		default:
			sub.deliver(raw)
		}
	}
}

func (sub *Subscription) deliver(raw json.RawMessage) {
	defer panics.Recover(sub.socket.lost)
	e, err := decodeEvent(raw)
	if err != nil || !sub.accept(&e) {
		return
	}
	select {
	case sub.events <- e:
	case <-sub.life.Done():
	}
}

func (sub *Subscription) next() (raw json.RawMessage, ok bool) {
	sub.mu.Lock()
	defer sub.mu.Unlock()
	if len(sub.queue) == 0 {
		sub.queue, sub.pumping = nil, sub.err != nil
		if sub.err != nil {
			close(sub.events)
			sub.end()
		}
		return nil, false
	}
	raw, sub.queue[0] = sub.queue[0], nil
	sub.queue = sub.queue[1:]
	sub.backlog -= len(raw)
	sub.socket.backlog.Add(-int64(len(raw)))
	return raw, true
}

// stored is a query over the socket. Its result is unchecked, since paging must see a page whole.
func (s *Socket) stored(ctx context.Context, filters []nostr.Filter) ([]nostr.Event, error) {
	sub, err := s.subscribe(ctx, filters, func(*nostr.Event) bool { return true })
	if err != nil {
		return nil, err
	}
	defer sub.Close()
	return sub.ReadStored(ctx)
}

// ReadStored returns the events that a new subscription gets before its live ones, in the relay's
// order. It fails if the relay takes more than 15 seconds to say that it has sent them all.
func (sub *Subscription) ReadStored(ctx context.Context) ([]nostr.Event, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	var found result
	for {
		select {
		case e, ok := <-sub.events:
			if ok {
				if err := found.add(e); err != nil {
					return nil, err
				}
				continue
			}
			select {
			case <-sub.stored: // some relays close a subscription that can yield nothing more
				return found.events, nil
			default:
				return nil, sub.Err()
			}
		case <-sub.stored:
			return found.events, nil
		case <-ctx.Done():
			return nil, fmt.Errorf("the relay did not finish its answer: %w", ctx.Err())
		}
	}
}

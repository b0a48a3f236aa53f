package relay

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"buzz-hermes-acp/runtime/panics"
)

// Socket is a WebSocket connection to the relay. It is safe for concurrent use, and does not reconnect
// after a failure. With an [Identity] it replaces its connection before that expires: see socket_renew.go.
type Socket struct {
	client *Client

	// life ends with Close. connected ends then too, or earlier with the connection's failure as its cause.
	life, connected context.Context
	end             context.CancelFunc
	fail            context.CancelCauseFunc
	workers         sync.WaitGroup

	backlog  atomic.Int64             // bytes queued in all subscriptions
	handover atomic.Pointer[handover] // the latest, or nil
	renewed  chan struct{}

	mu      sync.Mutex
	link    *link                    // the one to send on
	subs    map[string]*Subscription // by their id on the wire
	lastSub int
	waiting map[*pending]struct{}
}

// Connect opens a socket and answers the relay's challenge, also one that comes later. The socket
// outlives ctx, and serves [Client.PublishBestEffort] until it ends.
func (c *Client) Connect(ctx context.Context) (*Socket, error) {
	if c.life.Err() != nil {
		return nil, ErrClosed
	}
	s := &Socket{client: c, renewed: make(chan struct{}, 1), subs: map[string]*Subscription{}, waiting: map[*pending]struct{}{}}
	s.life, s.end = context.WithCancel(c.life)
	s.connected, s.fail = context.WithCancelCause(s.life)
	l, err := s.dial(ctx)
	if err != nil {
		s.Close()
		return nil, err
	}
	s.link = l
	s.dependOn(l)
	if c.opts.Identity != nil {
		s.start(s.renew)
	}
	c.sockets.add(s)
	return s, nil
}

// dependOn ends the socket and its subscriptions when a link ends, unless that was replaced.
func (s *Socket) dependOn(l *link) {
	s.start(func() {
		<-l.open.Done()
		if errors.Is(l.err(), errReplaced) {
			return
		}
		s.fail(context.Cause(l.open))
		<-l.readerDone
		s.mu.Lock()
		subs := s.subs
		s.subs = nil
		s.mu.Unlock()
		for _, sub := range subs {
			sub.finish(s.Err())
		}
	})
}

func (s *Socket) current() *link {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.link
}

// start runs a worker of the socket. A panic in it costs only the connection.
func (s *Socket) start(worker func()) {
	s.workers.Go(func() {
		defer panics.Recover(s.lost)
		worker()
	})
}

// Done is closed when the socket has ended.
func (s *Socket) Done() <-chan struct{} { return s.connected.Done() }

// Err returns why the socket ended, or nil while it has not.
func (s *Socket) Err() error {
	if err := causeOfEnd(s.connected); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.link.err() // it takes a moment for this to end the socket
}

func causeOfEnd(connection context.Context) error {
	err := context.Cause(connection)
	if errors.Is(err, context.Canceled) {
		return ErrClosed
	}
	return err
}

// Close ends the socket and its subscriptions, without waiting for a relay that may be gone.
// Call it after a failure too. It may be called twice.
func (s *Socket) Close() {
	s.end()
	s.workers.Wait()
}

func (s *Socket) lost(err error) { s.fail(lostSocket(err)) }

func lostSocket(err error) error { return fmt.Errorf("lost the socket to the relay: %w", err) }

func (s *Socket) dispatch(from *link, f frame) {
	switch f.text(0) {
	case "EVENT":
		if sub := s.subscription(f.text(1)); sub != nil && len(f) > 2 {
			sub.enqueue(f[2])
		}
	case "EOSE":
		if sub := s.subscription(f.text(1)); sub != nil {
			sub.enqueue(nil)
		}
	case "CLOSED":
		if sub := s.subscription(f.text(1)); sub != nil {
			sub.refused(newRefusal(0, f.text(2)))
		}
	case "OK":
		s.acknowledge(f.text(1), ackError(len(f) > 2 && string(f[2]) == "true", f.text(3)))
	case "NOTICE":
		s.notice(f.text(1))
	case "AUTH":
		select {
		case from.challenges <- f.text(1):
		default: // one is already waiting for its answer
		}
	}
}

// frame is a message from the relay.
type frame []json.RawMessage

// text returns the string at index i, or "" if there is none.
func (f frame) text(i int) (s string) {
	if i >= len(f) || json.Unmarshal(f[i], &s) != nil {
		return ""
	}
	return s
}

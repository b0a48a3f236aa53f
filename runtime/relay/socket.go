package relay

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"

	"buzz-hermes-acp/runtime/panics"
	"buzz-hermes-acp/runtime/textutil"
)

// maxFrame is twice the largest event that the relay takes in, which is over HTTP. A stored event
// that did not fit would end every socket that asks for it.
const maxFrame = 2 << 20

// Socket is one WebSocket connection. It is safe for concurrent use, and does not reconnect.
type Socket struct {
	client *Client
	conn   *websocket.Conn

	// life ends with Close. connected ends then too, or earlier with the connection's failure as its cause.
	life, connected context.Context
	end             context.CancelFunc
	fail            context.CancelCauseFunc
	workers         sync.WaitGroup

	challenges    chan string   // from the reader to the authenticator
	challenged    chan struct{} // closed on the first challenge
	authenticated chan struct{} // closed when the relay has accepted an answer

	backlog atomic.Int64 // bytes queued in all subscriptions

	mu      sync.Mutex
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
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	conn, resp, err := websocket.Dial(ctx, c.opts.URL, &websocket.DialOptions{HTTPClient: c.opts.HTTP}) //nolint:bodyclose // Dial closes it
	if err != nil {
		if resp != nil && resp.StatusCode >= http.StatusMultipleChoices {
			return nil, failure(resp).refusal()
		}
		return nil, fmt.Errorf("no answer from the relay: %w", err)
	}
	conn.SetReadLimit(maxFrame)
	s := &Socket{
		client: c, conn: conn,
		challenges: make(chan string, 1), challenged: make(chan struct{}), authenticated: make(chan struct{}),
		subs: map[string]*Subscription{}, waiting: map[*pending]struct{}{},
	}
	s.life, s.end = context.WithCancel(c.life)
	s.connected, s.fail = context.WithCancelCause(s.life)
	s.start(s.read)
	s.start(s.ping)
	s.start(s.answerChallenges)
	if err := s.awaitAuth(ctx, openingChallengeWait); err != nil && !errors.Is(err, errNoChallenge) {
		s.Close()
		if refusal, ok := errors.AsType[*Refusal](err); ok {
			err = refusal.withClockHint(resp.Header)
		}
		return nil, err
	}
	c.adopt(s)
	return s, nil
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
	err := context.Cause(s.connected)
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

// send writes under the socket's own deadline: an abandoned write closes the connection, which one
// caller's cancellation must not do to the others.
func (s *Socket) send(frame ...any) error {
	data, err := textutil.JSON(frame) // with <, > and & escaped, a message could outgrow the relay's frame
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(s.connected, callTimeout)
	defer cancel()
	if err := s.conn.Write(ctx, websocket.MessageText, data); err != nil {
		s.lost(err)
		return s.Err()
	}
	return nil
}

func (s *Socket) lost(err error) { s.fail(fmt.Errorf("lost the socket to the relay: %w", err)) }

func (s *Socket) ping() {
	interval := s.client.opts.PingInterval
	for {
		select {
		case <-s.connected.Done():
			return
		case <-time.After(interval):
		}
		ctx, cancel := context.WithTimeout(s.connected, interval)
		if s.conn.Ping(ctx) != nil {
			s.lost(fmt.Errorf("no pong within %s", interval))
		}
		cancel()
	}
}

// read never waits for a consumer, so pongs and acknowledgements always get through.
func (s *Socket) read() {
	for {
		_, data, err := s.conn.Read(s.connected)
		if err != nil {
			s.lost(err)
			break
		}
		if !s.client.withinLimits(data) {
			continue
		}
		var f frame
		if json.Unmarshal(data, &f) != nil {
			s.client.opts.Log.Debug("ignored a malformed frame from the relay", "bytes", len(data))
			continue
		}
		s.dispatch(f)
	}
	_ = s.conn.CloseNow() // the cause is already recorded
	s.mu.Lock()
	subs := s.subs
	s.subs = nil
	s.mu.Unlock()
	for _, sub := range subs {
		sub.finish(s.Err())
	}
}

func (s *Socket) dispatch(f frame) {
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
		case s.challenges <- f.text(1):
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

package relay

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/coder/websocket"

	"buzz-hermes-acp/runtime/textutil"
)

// maxFrame is twice the largest event that the relay takes in, which is over HTTP. A stored event
// that did not fit would end every socket that asks for it.
const maxFrame = 2 << 20

// link is one WebSocket connection of a [Socket].
type link struct {
	socket    *Socket
	conn      *websocket.Conn
	assertion Assertion // with which it was opened

	// open ends with the socket, or earlier with the link's own failure as its cause.
	open       context.Context
	fail       context.CancelCauseFunc
	readerDone chan struct{}

	challenges    chan string   // from the reader to the authenticator
	challenged    chan struct{} // closed on the first challenge
	authenticated chan struct{} // closed when the relay has accepted an answer
}

// dial opens a link and answers the relay's challenge, also one that comes later. The link outlives ctx.
func (s *Socket) dial(ctx context.Context) (l *link, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	err = s.client.endpoint.withAssertion(ctx, func(a Assertion) (err error) {
		l, err = s.dialWith(ctx, a)
		return err
	})
	return l, err
}

func (s *Socket) dialWith(ctx context.Context, a Assertion) (*link, error) {
	opts := s.client.opts
	conn, resp, err := websocket.Dial(ctx, opts.URL, &websocket.DialOptions{HTTPClient: opts.HTTP, HTTPHeader: a.addTo(http.Header{})}) //nolint:bodyclose // Dial closes it
	if err != nil {
		if resp != nil && resp.StatusCode >= http.StatusMultipleChoices {
			return nil, failure(resp).refusal()
		}
		return nil, &noAnswerError{opts.URL, err}
	}
	conn.SetReadLimit(maxFrame)
	l := &link{
		socket: s, conn: conn, assertion: a, readerDone: make(chan struct{}),
		challenges: make(chan string, 1), challenged: make(chan struct{}), authenticated: make(chan struct{}),
	}
	l.open, l.fail = context.WithCancelCause(s.connected)
	s.start(l.read)
	s.start(l.ping)
	s.start(l.answerChallenges)
	if err := l.awaitAuth(ctx, openingChallengeWait); err != nil && !errors.Is(err, errNoChallenge) {
		l.fail(err)
		if refusal, ok := errors.AsType[*Refusal](err); ok {
			err = refusal.withClockHint(resp.Header)
		}
		return nil, err
	}
	return l, nil
}

// err returns why the link ended, or nil while it has not.
func (l *link) err() error { return causeOfEnd(l.open) }

func (l *link) lost(err error) { l.fail(lostSocket(err)) }

// send writes under the link's own deadline: an abandoned write closes the connection, which one
// caller's cancellation must not do to the others.
func (l *link) send(frame ...any) error {
	data, err := textutil.JSON(frame) // with <, > and & escaped, a message could outgrow the relay's frame
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(l.open, callTimeout)
	defer cancel()
	if err := l.conn.Write(ctx, websocket.MessageText, data); err != nil {
		l.lost(err)
		return l.err()
	}
	return nil
}

func (l *link) ping() {
	interval := l.socket.client.opts.PingInterval
	for {
		select {
		case <-l.open.Done():
			return
		case <-time.After(interval):
		}
		ctx, cancel := context.WithTimeout(l.open, interval)
		if l.conn.Ping(ctx) != nil {
			l.lost(fmt.Errorf("no pong within %s", interval))
		}
		cancel()
	}
}

// read never waits for a consumer, so pongs and acknowledgements always get through.
func (l *link) read() {
	defer close(l.readerDone)
	defer l.conn.CloseNow() //nolint:errcheck // the cause is already recorded
	s := l.socket
	for {
		_, data, err := l.conn.Read(l.open)
		if err != nil {
			l.lost(err)
			return
		}
		if !withinLimits(data, s.client.opts.Log) {
			continue
		}
		var f frame
		if json.Unmarshal(data, &f) != nil {
			s.client.opts.Log.Debug("ignored a malformed frame from the relay", "bytes", len(data))
			continue
		}
		if h := s.handover.Load(); h == nil || h.admits(l, f) {
			s.dispatch(l, f)
		}
	}
}

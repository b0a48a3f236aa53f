package link

import (
	"context"
	"encoding/json"
	"errors"
	"sync"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"buzz-hermes-acp/runtime/transport"
)

// yieldTimeout is how long a machine may take to answer a request to yield. After that it counts as lost.
const yieldTimeout = 10 * time.Second

var errMayHaveRun = errors.New("the link to the user's machine was lost during this call, which may or may not have taken effect. " +
	"It has not been repeated. Check its effect before you try it again")

// peer is the hub's end of one socket.
type peer struct {
	ctx      context.Context // ends with the socket
	accepted chan struct{}   // closed when conn is set
	conn     *websocket.Conn

	mu      sync.Mutex
	lastID  int
	waiting map[int]chan reply
}

func newPeer(ctx context.Context) *peer {
	return &peer{ctx: ctx, accepted: make(chan struct{}), waiting: map[int]chan reply{}}
}

// serve hands out replies until the socket fails.
func (p *peer) serve(conn *websocket.Conn) {
	defer conn.CloseNow() //nolint:errcheck // it may be closed already
	conn.SetReadLimit(maxFrame)
	p.conn = conn
	close(p.accepted)
	go transport.KeepAlive(p.ctx, conn, pingInterval)
	for {
		var r reply
		if wsjson.Read(p.ctx, conn, &r) != nil {
			return
		}
		p.mu.Lock()
		if replied := p.waiting[r.ID]; replied != nil {
			replied <- r
			delete(p.waiting, r.ID)
		}
		p.mu.Unlock()
	}
}

// call is a [Handler].
func (p *peer) call(ctx context.Context, tool string, args json.RawMessage) (string, error) {
	select {
	case <-p.accepted:
	case <-p.ctx.Done():
		return "", errNoLoan
	}
	replied := make(chan reply, 1)
	p.mu.Lock()
	p.lastID++
	id := p.lastID
	p.waiting[id] = replied
	p.mu.Unlock()

	if send(p.ctx, p.conn, request{ID: id, Tool: tool, Args: args}) != nil {
		return "", errMayHaveRun
	}
	var tooLate <-chan time.Time
	for yield := ctx.Done(); ; {
		select {
		case r := <-replied:
			if r.Failed {
				return "", errors.New(r.Text)
			}
			return r.Text, nil
		case <-yield:
			yield, tooLate = nil, time.After(yieldTimeout)
			_ = send(p.ctx, p.conn, request{ID: id, Yield: true}) // if the socket has failed, p.ctx ends
		case <-tooLate:
			_ = p.conn.CloseNow() // so that the other side stops the work
		case <-p.ctx.Done():
			if len(replied) == 0 {
				return "", errMayHaveRun
			}
		}
	}
}

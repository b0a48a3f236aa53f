package link

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/coder/websocket"
)

// Hermes makes one call at a time to each MCP server, for all of its conversations together. A call that waits
// for a person or for a long command would hold up everyone else's, so it is asked to yield.
const (
	// busyHold is how long a call may take while another turn is running.
	busyHold = 15 * time.Second
	// maxHold is how long it may take otherwise. It is within the timeouts of Hermes and of our HTTP server.
	maxHold = 100 * time.Second
)

// maxLoans bounds the sockets, which count among the HTTP server's connections.
const maxLoans = 64

var (
	errNoLoan = errors.New("no project is open for this token. The project's tools work only during a turn of the editor or terminal " +
		"session that was given the token, and only while its machine is connected")
	errFull = errors.New("too many turns are lending a project at once")
)

// Hub passes each call to the session that its token names. The zero value is ready for use.
type Hub struct {
	// Busy, if set, reports whether a turn without a project may want a tool of the same MCP server.
	Busy func() bool

	mu    sync.Mutex
	loans map[Token]*Handler
}

// Lend implements [Lender]. A later loan replaces an earlier one with the same token, whose socket may be dead.
func (h *Hub) Lend(ctx context.Context, token Token, handle Handler) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.loans[token] == nil && len(h.loans) >= maxLoans {
		return errFull
	}
	if h.loans == nil {
		h.loans = map[Token]*Handler{}
	}
	h.loans[token] = &handle
	context.AfterFunc(ctx, func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		if h.loans[token] == &handle {
			delete(h.loans, token)
		}
	})
	return nil
}

// ServeHTTP accepts the socket of a [Client]. The caller must have checked its bearer token.
func (h *Hub) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	token := Token(r.Header.Get(tokenHeader))
	if token == "" {
		http.Error(w, "the header "+tokenHeader+" is missing", http.StatusBadRequest)
		return
	}
	ctx, end := context.WithCancel(r.Context())
	defer end()
	// The loan comes first, since the client starts its turn as soon as the socket is accepted.
	p := newPeer(ctx)
	if err := h.Lend(ctx, token, p.call); err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	if conn, err := websocket.Accept(w, r, nil); err == nil {
		p.serve(conn)
	}
}

// Call makes one call, and never repeats it.
func (h *Hub) Call(ctx context.Context, token Token, tool string, args json.RawMessage) (string, error) {
	h.mu.Lock()
	handle := h.loans[token]
	h.mu.Unlock()
	if handle == nil {
		return "", errNoLoan
	}
	call, yield := context.WithCancelCause(context.WithoutCancel(ctx))
	defer yield(nil)
	go func() {
		h.hold(ctx, call.Done())
		yield(ErrYield)
	}()
	return (*handle)(call, tool, args)
}

// hold returns when a call has to yield, or is done.
func (h *Hub) hold(ctx context.Context, done <-chan struct{}) {
	for check, limit := time.Tick(busyHold), time.After(maxHold); ; {
		select {
		case <-check:
			if !h.othersMayWait() {
				continue
			}
		case <-limit:
		case <-ctx.Done():
		case <-done:
		}
		return
	}
}

func (h *Hub) othersMayWait() bool {
	h.mu.Lock()
	loans := len(h.loans)
	h.mu.Unlock()
	return loans > 1 || h.Busy != nil && h.Busy()
}

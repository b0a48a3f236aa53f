package relay

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync/atomic"
)

// router sends each query and event over the HTTP bridge or over a socket, as the relay allows.
// It is safe for concurrent use.
type router struct {
	endpoint *endpoint
	sockets  *socketPool
	calls    *quota
	log      *slog.Logger

	// hasBridge and lacksBridge record what the first successful call found out.
	hasBridge, lacksBridge atomic.Bool
}

// bridgeCall is one call to the HTTP bridge, with the way to do the same on a socket.
type bridgeCall struct {
	path     string
	payload  any
	limit    int64
	priority priority
	read     func(response) error
	onSocket func(*Socket) error
	// pause, if set, reports whether it has put a refusal down to another quota than that of calls.
	pause func(error) bool
}

// call uses the HTTP bridge, or a socket on a relay that has none. A proxy whose relay is down can
// look like such a relay, so the bridge counts as missing only if a socket works when it did not,
// and never after it has answered once.
func (r *router) call(ctx context.Context, b bridgeCall) error {
	if r.lacksBridge.Load() {
		return r.sockets.with(ctx, b.onSocket)
	}
	if err := r.calls.take(ctx, b.priority); err != nil {
		return err
	}
	resp, err := r.endpoint.post(ctx, b.path, b.payload, b.limit)
	if err != nil {
		return err
	}
	err = b.read(resp)
	if err == nil {
		r.hasBridge.Store(true)
		return nil
	}
	if b.pause == nil || !b.pause(err) {
		r.calls.pauseFor(err)
	}
	if r.hasBridge.Load() || !errors.Is(err, errUnexpected) && !resp.lacksRoute() {
		return err
	}
	s, err := r.sockets.get(ctx)
	if err != nil {
		return fmt.Errorf("no HTTP bridge (HTTP %d) and no socket: %w", resp.status, err)
	}
	if !r.lacksBridge.Swap(true) {
		r.log.Info("the relay has no HTTP bridge; using its socket instead")
	}
	return b.onSocket(s)
}

// lacksRoute reports whether the response is that of a server which only speaks WebSocket.
func (r response) lacksRoute() bool {
	switch r.status {
	case http.StatusNotFound:
		return !strings.Contains(string(r.body), "no community is configured")
	case http.StatusBadRequest:
		return r.relayError() == ""
	default:
		return r.status == http.StatusMethodNotAllowed || r.status == http.StatusUpgradeRequired ||
			r.status == http.StatusNotImplemented
	}
}

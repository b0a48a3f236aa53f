package relay

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
)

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
func (c *Client) call(ctx context.Context, b bridgeCall) error {
	if c.lacksBridge.Load() {
		return c.withSocket(ctx, b.onSocket)
	}
	if err := c.budget.calls.take(ctx, b.priority); err != nil {
		return err
	}
	resp, err := c.post(ctx, b.path, b.payload, b.limit)
	if err != nil {
		return err
	}
	if err = b.read(resp); err == nil {
		c.hasBridge.Store(true)
		return nil
	}
	if b.pause == nil || !b.pause(err) {
		c.budget.calls.pauseFor(err)
	}
	if c.hasBridge.Load() || !errors.Is(err, errUnexpected) && !resp.lacksRoute() {
		return err
	}
	s, err := c.socket(ctx)
	if err != nil {
		return fmt.Errorf("no HTTP bridge (HTTP %d) and no socket: %w", resp.status, err)
	}
	if !c.lacksBridge.Swap(true) {
		c.opts.Log.Info("the relay has no HTTP bridge; using its socket instead")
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

func (c *Client) withSocket(ctx context.Context, use func(*Socket) error) error {
	s, err := c.socket(ctx)
	if err != nil {
		return err
	}
	return use(s)
}

// socket returns the live socket, dialling one if there is none.
func (c *Client) socket(ctx context.Context) (*Socket, error) {
	select {
	case c.dialing <- struct{}{}:
		defer func() { <-c.dialing }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if s := c.liveSocket(); s != nil {
		return s, nil
	}
	return c.Connect(ctx)
}

// liveSocket returns the newest socket that has not ended, or nil.
func (c *Client) liveSocket() *Socket {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.sockets = slices.DeleteFunc(c.sockets, func(s *Socket) bool { return s.Err() != nil })
	if len(c.sockets) == 0 {
		return nil
	}
	return c.sockets[len(c.sockets)-1]
}

func (c *Client) adopt(s *Socket) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.sockets = append(slices.DeleteFunc(c.sockets, func(s *Socket) bool { return s.Err() != nil }), s)
}

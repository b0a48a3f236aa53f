package link

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"buzz-hermes-acp/runtime/panics"
	"buzz-hermes-acp/runtime/retry"
	"buzz-hermes-acp/runtime/transport"
)

// dialTimeout bounds how long a turn is delayed by a host that does not answer.
const dialTimeout = 5 * time.Second

// Client dials a [Hub] on another machine.
type Client struct {
	URL  string // of the serve command, without [Path]
	Key  string // its bearer token
	HTTP *http.Client
	Log  *slog.Logger
}

// Lend implements [Lender]. If the socket is lost, the calls in progress end with [ErrLost], and it dials again.
// Its error is a clause for the user.
func (c Client) Lend(ctx context.Context, token Token, handle Handler) error {
	conn, err := c.dial(ctx, token)
	if err != nil {
		return err
	}
	serve := func() (err error) {
		if conn == nil {
			if conn, err = c.dial(ctx, token); err != nil {
				return err
			}
		}
		defer func() { conn = nil }()
		return answerCalls(ctx, conn, handle)
	}
	go panics.Contained(ctx, func() {
		retry.Reconnect(ctx, retry.Policy{First: 100 * time.Millisecond, Longest: 3 * time.Second}, serve, func(err error, _ time.Duration) {
			c.Log.Debug("the project's link is down", "err", err)
		})
	})()
	return nil
}

func (c Client) dial(ctx context.Context, token Token) (*websocket.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	header := http.Header{"Authorization": {"Bearer " + c.Key}, tokenHeader: {string(token)}}
	conn, response, err := websocket.Dial(ctx, c.URL+Path, &websocket.DialOptions{HTTPClient: c.HTTP, HTTPHeader: header}) //nolint:bodyclose // Dial does
	switch {
	case err == nil:
		return conn, nil
	case response == nil:
		return nil, fmt.Errorf("the serve command at %s does not answer (%s)", c.URL, cmp.Or(transport.Cause(err), err.Error()))
	case response.StatusCode == http.StatusUnauthorized:
		return nil, fmt.Errorf("the serve command at %s has another BUZZ_HERMES_ACP_TOKEN", c.URL)
	case response.StatusCode == http.StatusNotFound:
		return nil, fmt.Errorf("%s is not offered: serve needs BUZZ_HERMES_ACP_TOKEN and BUZZ_HERMES_MCP_TOKEN, and a proxy must pass that path on", c.URL+Path)
	}
	return nil, fmt.Errorf("%s answered with status %d in place of a WebSocket", c.URL+Path, response.StatusCode)
}

// answerCalls serves one socket until it fails or ctx ends, and returns when its calls have ended.
func answerCalls(ctx context.Context, conn *websocket.Conn, handle Handler) error {
	var calls sync.WaitGroup
	defer calls.Wait()
	defer conn.CloseNow() //nolint:errcheck // it may be closed already
	ctx, end := context.WithCancelCause(ctx)
	defer end(ErrLost)
	conn.SetReadLimit(maxFrame)
	go transport.KeepAlive(ctx, conn, pingInterval)

	var yields sync.Map // from a call's id to the function that ends its context
	for {
		var r request
		if err := wsjson.Read(ctx, conn, &r); err != nil {
			return err
		}
		if r.Yield {
			if yield, ok := yields.Load(r.ID); ok {
				yield.(context.CancelCauseFunc)(ErrYield)
			}
			continue
		}
		call, yield := context.WithCancelCause(ctx)
		yields.Store(r.ID, yield)
		calls.Go(panics.Contained(ctx, func() {
			defer yields.Delete(r.ID)
			defer yield(nil)
			text, err := handle(call, r.Tool, r.Args)
			if err != nil {
				text = err.Error()
			}
			_ = send(ctx, conn, reply{ID: r.ID, Text: text, Failed: err != nil}) // if the socket has failed, so does the next read
		}))
	}
}

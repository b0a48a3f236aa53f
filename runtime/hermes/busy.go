package hermes

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/http/httptrace"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/llmapi"
	"buzz-hermes-acp/runtime/panics"
	"buzz-hermes-acp/runtime/wait"
)

// Hermes serves /api/sessions from the threads that run its turns. While they are all taken, a
// request there hangs without an error, and only /health shows that Hermes is alive.

// errBusy means that Hermes is alive, and has left a request waiting behind other work.
var errBusy = runtime.Failf(nil, "Hermes is busy with other work. Try again later.")

// timedOut reports whether we, or a proxy, gave up waiting for a reply.
func timedOut(err error) bool {
	return errors.Is(err, context.DeadlineExceeded) || llmapi.Status(err) == http.StatusGatewayTimeout
}

func (c *client) checkHealth(ctx context.Context) error {
	_, err := c.health(ctx)
	return err
}

// isUp reports whether /health answers promptly.
func (c *client) isUp(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, min(c.timeout, connectTimeout))
	defer cancel()
	return c.checkHealth(ctx) == nil
}

// callSessions is [call] for a request to /api/sessions, which it repeats for as long as Hermes is busy.
func callSessions[Reply any](ctx context.Context, c *client, method, path string) (Reply, error) {
	nextPause := pollPauses(maxPause)
	for {
		reply, err := call[Reply](ctx, c, method, path, nil)
		if !timedOut(err) || !c.isUp(ctx) || !wait.For(ctx, nextPause()) {
			return reply, err
		}
	}
}

// unlessQueued gives a read up with [errBusy] if no reply has begun within the connection's queueTimeout, though
// /health answers. If that is silent too, the read goes on, unless the caller can try again later.
func unlessQueued[T any](ctx context.Context, conn *connection, canWait bool, read func(context.Context) (T, error)) (T, error) {
	limited, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	unanswered, answered := context.WithCancel(limited)
	defer answered()
	timer := time.AfterFunc(conn.queueTimeout, func() {
		defer panics.Contain(ctx)
		if cause := conn.reasonToGiveUp(unanswered, canWait); cause != nil {
			giveUp(cause)
		}
	})
	defer timer.Stop()
	result, err := read(httptrace.WithClientTrace(limited, &httptrace.ClientTrace{GotFirstResponseByte: answered}))
	if err != nil && ctx.Err() == nil {
		err = cmp.Or(context.Cause(limited), err)
	}
	return result, err
}

// reasonToGiveUp returns why a read that has had no reply should be given up, or nil once ctx has ended.
func (conn *connection) reasonToGiveUp(ctx context.Context, canWait bool) error {
	for {
		up := conn.client.isUp(ctx)
		// A Hermes that was blocked, as it is in its first turn, answers the read just after /health.
		switch {
		case !wait.For(ctx, conn.queueTimeout/10):
			return nil
		case up:
			return errBusy
		case canWait:
			return context.DeadlineExceeded
		}
	}
}

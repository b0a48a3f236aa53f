package hermes

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptrace"
	"time"

	"buzz-hermes-acp/runtime/llmapi"
	"buzz-hermes-acp/runtime/wait"
)

// Hermes serves /api/sessions from the threads that run its turns. While they are all taken, a
// request there hangs without an error, and only /health shows that Hermes is alive.

// errBusy means that Hermes is alive, and has left a request waiting behind other work.
var errBusy = errors.New("the request is waiting behind other turns")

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

// fetch makes a read on which the turn depends. It retries brief faults, and emits keepalives while
// a busy Hermes keeps it waiting. A caller that can wait gets the turn back instead.
func fetch[T any](ctx context.Context, e *execution, read func(context.Context) (T, error)) (T, error) {
	defer e.keepAlive(ctx)()
	return retryWithKeepalive(ctx, e, idempotentTimeout, func() (T, error) {
		if e.req.CanWait {
			return unlessQueued(ctx, e.backend, read)
		}
		return read(ctx)
	})
}

// keepAlive emits keepalives for as long as /health answers, until stop is called.
func (e *execution) keepAlive(ctx context.Context) (stop func()) {
	e.liveness.markAlive()
	_, stop = e.liveness.watch(ctx, e.client.checkHealth)
	return stop
}

// unlessQueued gives a read up if no reply has begun within the backend's queueTimeout.
func unlessQueued[T any](ctx context.Context, b *Backend, read func(context.Context) (T, error)) (T, error) {
	limited, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	timer := time.AfterFunc(b.queueTimeout, func() { cancel(errBusy) })
	defer timer.Stop()
	result, err := read(httptrace.WithClientTrace(limited, &httptrace.ClientTrace{GotFirstResponseByte: func() { timer.Stop() }}))
	switch {
	case err == nil || !errors.Is(context.Cause(limited), errBusy):
		return result, err
	case b.client.isUp(ctx):
		return result, errBusy
	}
	return result, context.DeadlineExceeded
}

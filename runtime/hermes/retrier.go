package hermes

import (
	"context"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/retry"
)

// retrier repeats the requests on which a turn depends, and emits keepalives meanwhile.
type retrier struct {
	conn         *connection
	obs          runtime.Observer
	liveness     *liveness
	canWait      bool // as [runtime.Request.CanWait]
	mayBeRunning bool // Hermes may be working for the turn
}

// retrier returns the retrier for the turn as it stands now.
func (e *execution) retrier() retrier {
	return retrier{conn: e.backend.connection, obs: e.obs, liveness: e.liveness, canWait: e.req.CanWait, mayBeRunning: e.mayBeRunning}
}

// canHandBack reports whether the caller will try the turn again after err.
func (r retrier) canHandBack(err error) bool { return r.canWait && (isDown(err) || isBusy(err)) }

// policy is [retryFor], cut short if the caller can wait for Hermes itself.
func (r retrier) policy(timeout func(error) time.Duration) retry.Policy {
	return retryFor(func(err error) time.Duration {
		if r.canHandBack(err) {
			return min(timeout(err), handBackTimeout)
		}
		return timeout(err)
	})
}

// keepAlive emits keepalives for as long as /health answers, until stop is called.
func (r retrier) keepAlive(ctx context.Context) (stop func()) {
	r.liveness.markAlive()
	_, stop = r.liveness.watch(ctx, r.conn.client.checkHealth)
	return stop
}

// retryWithKeepalive is [retry.Do] for the steps before and after a run. While Hermes says that it is busy,
// it tells the observer that the turn is still alive.
func retryWithKeepalive[T any](ctx context.Context, r retrier, timeout func(error) time.Duration, op func() (T, error)) (T, error) {
	return retry.Do(ctx, r.policy(timeout), func() (T, error) {
		result, err := op()
		if rejectedTimeout(err) > transientTimeout {
			r.obs.Emit(runtime.Alive{})
		}
		return result, err
	})
}

// fetch makes a read on which the turn depends. It retries brief faults, and fails if Hermes is busy. Only
// a turn that Hermes may have, and whose caller cannot come back to it, goes on waiting and emits keepalives.
func fetch[T any](ctx context.Context, r retrier, read func(context.Context) (T, error)) (T, error) {
	defer r.keepAlive(ctx)()
	return retryWithKeepalive(ctx, r, idempotentTimeout, func() (T, error) {
		if r.canWait || !r.mayBeRunning {
			return unlessQueued(ctx, r.conn, r.canWait, read)
		}
		return read(ctx)
	})
}

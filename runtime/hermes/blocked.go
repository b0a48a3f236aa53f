package hermes

import (
	"context"
	"errors"
	"net/http"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/retry"
)

// A server with durable sessions runs nothing in a session while it has an orphan: a run that a restart
// cut off. Only that run's id can unblock it, and no route lists runs. If we do not have the id,
// because the state was lost or another client began the run, the conversation moves to a copy of the session.

// errBlocked means that a run is queued behind an orphan whose id we do not have, and so would never start.
var errBlocked = errors.New("the run is queued behind one that a restart cut off")

// cutOffNote is added to the input of the first turn in a copy, which ends with the orphan's request.
const cutOffNote = "The request before this one was cut off by a restart, and may be partly done. Do not take it up unless you are asked to."

// leaveBlockedSession withdraws the queued run and moves the conversation to a copy of its session.
// It then returns [errNeverStarted], so that the request is sent again.
func (e *execution) leaveBlockedSession(ctx context.Context) (runtime.Result, error) {
	// The stop is sent only once: a repeat would also call a run cancelled that had begun.
	stopped, err := call[runStatus](ctx, e.client, http.MethodPost, runPath(e.run)+"/stop", nil)
	switch {
	case err != nil:
		return runtime.Result{}, err
	case stopped.State != stateCancelled: // it was unblocked at the last moment
		return e.follow(ctx, false)
	}
	e.mayBeRunning = false
	blocked := e.session
	if err := e.adoptNewSession(); err != nil {
		return runtime.Result{}, err
	}
	if err := e.client.copySession(ctx, blocked, e.session); err != nil {
		e.client.log.Warn("cannot copy a blocked session", "session", blocked, "err", err)
		e.obs.Emit(runtime.Notice("Hermes's restart left this conversation stuck, and I could not copy its memory, so it starts afresh from here."))
	} else {
		e.req.Checkpoint.Copied = true
	}
	return runtime.Result{}, errNeverStarted
}

// copySession makes a new session with the rows that another has now.
func (c *client) copySession(ctx context.Context, from, to runtime.SessionID) error {
	return retry.Run(ctx, retryIdempotent, func() error {
		current, err := c.currentID(ctx, from)
		if err == nil {
			err = c.send(ctx, http.MethodPost, sessionPath(current)+"/fork", encode(forkRequest{ID: to}))
		}
		if hasCode(err, codeSessionExists) { // an earlier attempt made it
			return nil
		}
		return err
	})
}

package hermes

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"unicode/utf8"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/llmapi"
	"buzz-hermes-acp/runtime/panics"
	"buzz-hermes-acp/runtime/retry"
	"buzz-hermes-acp/runtime/wait"
)

// maxSteer is where Hermes cuts a steer, in characters and without saying so.
const maxSteer = 65_536

func (s runStatus) finished() bool {
	return slices.Contains([]runState{stateCompleted, stateFailed, stateCancelled, stateInterrupted, stateOrphaned, stateNotFound}, s.State)
}

// awaitsApproval reports whether the last thing that the run did was to ask for an approval, as far
// as the status shows. The state alone does not tell, as it stays the same after a request times out.
func (s runStatus) awaitsApproval() bool {
	return s.State == stateWaiting && (s.LastEvent == "" || s.LastEvent == eventApprovalRequest)
}

// requests returns what the run is waiting for. listed is false if the status does not say.
func (s runStatus) requests() (requests []inputRequest, listed bool) {
	switch {
	case s.Pending.present:
		return s.Pending.requests, true
	case s.Approval.id() == "":
		return nil, false
	case s.awaitsApproval():
		return []inputRequest{s.Approval}, true
	}
	return nil, true
}

func (c *client) status(ctx context.Context, run runtime.RunID) (runStatus, error) {
	status, err := get[runStatus](ctx, c, runPath(run))
	switch {
	case isNotFound(err):
		return runStatus{State: stateNotFound}, nil
	case err == nil && status.State == "":
		err = llmapi.ErrNotAPI
	}
	return status, err
}

// Stop implements [runtime.Backend]. It also unblocks the session of a run that a restart cut off.
func (b *Backend) Stop(ctx context.Context, run runtime.RunID) error {
	running, err := b.client.requestStop(ctx, run)
	if running {
		err = b.client.awaitEnd(ctx, run)
	}
	return b.endpoint.Explain(err)
}

// requestStop asks Hermes to stop a run, and reports whether there is one to wait for.
func (c *client) requestStop(ctx context.Context, run runtime.RunID) (bool, error) {
	err := retry.Run(ctx, retryIdempotent, func() error { return c.send(ctx, http.MethodPost, runPath(run)+"/stop", nil) })
	switch {
	case isNotFound(err), isMissingRoute(err):
		return false, nil
	case llmapi.Status(err) == http.StatusConflict: // it is not being executed; its status says why
		return true, nil
	}
	return err == nil, err
}

// stopCancelled is [client.requestStop] for a turn whose context has ended. It logs a failure.
func (c *client) stopCancelled(run runtime.RunID) (bool, error) {
	ctx, cancel := context.WithTimeout(context.Background(), cleanupTimeout)
	defer cancel()
	running, err := c.requestStop(ctx, run)
	if err != nil {
		c.log.Warn("could not stop a cancelled run", "run", run, "err", err)
	}
	return running, err
}

// stopWithin asks Hermes to stop a run, and reports whether it has ended by the end of ctx.
// A request to stop that takes longer goes on in the background.
func (c *client) stopWithin(ctx context.Context, run runtime.RunID) bool {
	type reply struct {
		running bool
		err     error
	}
	replied := make(chan reply, 1)
	go func() {
		defer panics.Contain(ctx)
		running, err := c.stopCancelled(run)
		replied <- reply{running, err}
	}()
	select {
	case r := <-replied:
		return r.err == nil && (!r.running || c.awaitEnd(ctx, run) == nil)
	case <-ctx.Done():
		return false
	}
}

// awaitEnd polls until the run has finished, and then unblocks its session if that is needed.
func (c *client) awaitEnd(ctx context.Context, run runtime.RunID) error {
	nextPause := pollPauses(maxPause / 10)
	for {
		status, err := retry.Do(ctx, retryIdempotent, func() (runStatus, error) { return c.status(ctx, run) })
		if err != nil && ctx.Err() == nil {
			return err
		}
		if status.finished() {
			return c.unblock(ctx, run, status)
		}
		if !wait.For(ctx, nextPause()) {
			return runtime.Failf(ctx.Err(), "Hermes has not stopped the run yet.")
		}
	}
}

// unblock lets the session of an orphaned run go on. The run itself is not repeated.
func (c *client) unblock(ctx context.Context, run runtime.RunID, status runStatus) error {
	if status.State != stateOrphaned {
		return nil
	}
	err := retry.Run(ctx, retryIdempotent, func() error {
		return c.send(ctx, http.MethodPost, runPath(run)+"/resolve-unknown", encode(status.admission))
	})
	if llmapi.Status(err) == http.StatusConflict || isNotFound(err) || isMissingRoute(err) {
		return nil // another process did it first, or this server has no way to do it
	}
	return err
}

// Steer implements [runtime.Backend]. It is tried once, as a repeat could deliver the text twice.
func (b *Backend) Steer(ctx context.Context, run runtime.RunID, text string) error {
	caps, err := b.capabilities(ctx)
	switch {
	case err != nil:
		return errors.Join(runtime.ErrCannotSteer, b.endpoint.Explain(err))
	case !caps.steering || utf8.RuneCountInString(text) > maxSteer:
		return runtime.ErrCannotSteer
	}
	err = b.client.send(ctx, http.MethodPost, runPath(run)+"/steer", encode(steerRequest{Input: text}))
	if err != nil && !mayHaveArrived(err) && llmapi.Status(err) != http.StatusInternalServerError {
		return fmt.Errorf("%w: %w", runtime.ErrCannotSteer, err)
	}
	return b.endpoint.Explain(err)
}

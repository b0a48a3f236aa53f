package runtime

import (
	"context"
	"errors"
	"sync"
	"time"

	"buzz-hermes-acp/runtime/panics"
	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/runtime/wait"
)

const (
	// stopPoll is how soon a turn notices a stop that another process asked for.
	stopPoll = 250 * time.Millisecond
	// stopTimeout bounds the wait for a run to end. One that takes longer is left to linger.
	stopTimeout = 3 * time.Second
)

// errStopped is the cause of a turn that somebody asked to stop.
var errStopped = errors.New("the turn was stopped")

// interruption is the one place that decides what becomes of a run. It returns the cause with which
// to end the backend's context, or nil to leave the run alone. CallerGone is why the context given
// to [Lease.Run] has ended, or nil; which error it is plays no part.
func interruption(stop store.StopReason, callerGone error, recoverable bool) error {
	switch {
	case stop != store.NoStop:
		return errStopped
	case callerGone == nil:
		return nil
	case recoverable:
		return ErrDetached // the run goes on, and the next holder of the lease collects its answer
	default:
		return callerGone // the run is stopped, since nobody could ever see its answer
	}
}

// supervise returns the context of a turn's work, which ends as [interruption] says, and the
// function to call when the work is over.
func (l *Lease) supervise(caller context.Context, o *observer) (running context.Context, finish func()) {
	running, end := context.WithCancelCause(context.WithoutCancel(caller))
	check := func() {
		turn, callerGone := l.openTurn(), context.Cause(caller)
		if turn.IsPausing() {
			o.pause(pauseCause(turn.Pause))
		}
		if cause := interruption(turn.Stop, callerGone, o.opts.Recoverable); cause != nil {
			end(cause)
		}
	}
	check()
	var watcher sync.WaitGroup
	watcher.Go(func() {
		defer panics.Contain(running)
		for running.Err() == nil {
			select {
			case <-running.Done():
				return
			case <-caller.Done():
			case <-o.stopRequested:
			case <-time.After(stopPoll):
			}
			check()
		}
	})
	return running, func() {
		end(nil)
		watcher.Wait()
	}
}

// openTurn returns the open turn's row. If the store cannot say, nobody has asked the turn to end.
func (l *Lease) openTurn() store.Turn {
	turn, _ := l.rt.openTurn(l.id)
	return turn
}

// A Withdrawal gives up the requests that a stop covers, in the transaction that records the stop.
// It returns the conversations whose open turns must end, and whether it gave up any request.
type Withdrawal func(*store.Tx) (conversations []ConversationID, withdrew bool)

// WholeTurns is the withdrawal of a front end that keeps no requests in the store.
func WholeTurns(ids ...ConversationID) Withdrawal {
	return func(*store.Tx) ([]ConversationID, bool) { return ids, false }
}

// Stop ends turns, whichever process has them, and reports whether it stopped or withdrew anything.
// Every /stop, cancel and shutdown goes through it.
func (rt *Runtime) Stop(ctx context.Context, why store.StopReason, withdraw Withdrawal) (bool, error) {
	var turns []store.Turn
	var withdrew bool
	err := rt.opts.Store.Write(func(tx *store.Tx) {
		var ids []ConversationID
		ids, withdrew = withdraw(tx)
		for _, id := range ids {
			if turn, open := store.TurnsIn(tx).Get(id); open {
				store.TurnsIn(tx).RequestStop(id, why)
				turns = append(turns, turn)
			}
		}
	})
	if err != nil {
		return false, err
	}
	var stopping sync.WaitGroup
	for _, turn := range turns {
		if o := rt.live.Get(turn.Conversation); o != nil {
			wait.Nudge(o.stopRequested)
		} else {
			// The holder may be dead, so the run is not left to it. If this fails, the holder tries too.
			stopping.Go(panics.Contained(ctx, func() { rt.stopRun(ctx, turn.Run) }))
		}
	}
	stopping.Wait()
	return withdrew || len(turns) > 0, nil
}

// stopRun reports whether a run is known to be over.
func (rt *Runtime) stopRun(ctx context.Context, run RunID) bool {
	if run == "" {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, stopTimeout)
	defer cancel()
	err := rt.opts.Backend.Stop(ctx, run)
	if err != nil {
		rt.opts.Log.Warn("a run has not confirmed that it stopped", "run", run, "err", err)
	}
	return err == nil
}

// StopLingering ends runs whose turns are closed. One that does not confirm its end goes on lingering.
func (rt *Runtime) StopLingering(ctx context.Context, runs []RunID) {
	var stopping sync.WaitGroup
	for _, run := range runs {
		stopping.Go(func() {
			defer panics.Contain(ctx)
			if rt.stopRun(ctx, run) {
				_ = rt.opts.Store.Write(func(tx *store.Tx) { store.LingeringRunsIn(tx).Forget(run) }) // stopping it again is harmless
			}
		})
	}
	stopping.Wait()
}

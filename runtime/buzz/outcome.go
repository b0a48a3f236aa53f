package buzz

import (
	"errors"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/store"
)

// outcome is how a turn ends.
type outcome int

const (
	answered    outcome = iota // its answer, or the model's silence, settles the requests
	failed                     // a notice settles them, since work may have been done
	rejected                   // a notice is posted; no work was done, so an edit may ask again
	shutDown                   // a notice says that we were shut down in mid-run
	stopped                    // nothing is posted; whoever stopped it has dealt with its requests
	duplicate                  // nothing is posted, since the relay has an answer
	hopLimit                   // the channel is told, once, that agents must wait for a person
	mayNotPost                 // nothing was run, since the relay would refuse the answer; an edit may ask again
	requeued                   // nothing was sent, or only a request for copies, so its requests wait for the next turn
	paused                     // a correction has come, and the next turn answers it together with these requests
	postponed                  // the backend did not take it, so its requests wait for the backend
	unreachable                // the backend may have it and cannot be asked, so the turn stays open and waits
	leftOpen                   // the turn stays open, and the next holder of the lease goes on with it
)

// ending is all that decides a turn's outcome.
type ending struct {
	turn      store.Turn // its row, as it is now
	stop      runtime.StopReason
	err       error
	lingering bool // as [runtime.Result.Lingering]
	overdue   bool // its oldest request has waited for the backend for as long as it may
	takeover  bool // another process submitted it
	usedTools bool
	forCopies bool // it asks for copies of the files of a held answer
	corrected bool // a correction waits that its answer would not cover
	exiting   bool // the worker has been told to leave its turn
}

// outcome is a pure function. The first case that applies decides.
func (e ending) outcome() outcome {
	cutShort, unsent := e.stop == runtime.Cancelled, e.turn.Phase == store.Opened
	storeFailed := isStoreError(e.err)
	switch {
	case e.turn.Stop == store.StopCancel || e.turn.Stop == store.StopCommand:
		return stopped
	case e.stop == runtime.Paused, e.corrected && e.err == nil && !cutShort:
		return paused
	case unsent && (cutShort || storeFailed), e.forCopies && cutShort && e.turn.Stop == store.StopShutdown:
		return requeued
	case cutShort && e.turn.Stop == store.StopShutdown:
		return shutDown
	case cutShort, storeFailed && (e.takeover || e.turn.Phase == store.Started):
		return leftOpen
	case errors.Is(e.err, runtime.ErrUnavailable) && !e.lingering && e.turn.Run == "":
		return postponed
	case errors.Is(e.err, runtime.ErrUnavailable) && !e.overdue:
		return unreachable
	case errors.Is(e.err, errAnswered):
		return duplicate
	case errors.Is(e.err, errMayNotPost):
		return mayNotPost
	case errors.Is(e.err, errHopLimit):
		return hopLimit
	case e.err != nil && e.turn.Run == "" && !e.usedTools && (unsent || !e.lingering) && !errors.Is(e.err, runtime.ErrInterrupted):
		return rejected
	case e.err != nil:
		return failed
	case e.exiting && e.turn.Run != "":
		return leftOpen // its uploads may have been cut off, and the next holder reads the same result
	default:
		return answered
	}
}

// claimState returns what becomes of the requests that the turn holds.
func (o outcome) claimState() store.ClaimState {
	switch o {
	case rejected, mayNotPost:
		return store.Failed
	case requeued:
		return store.Queued
	default:
		return store.Settled
	}
}

func isStoreError(err error) bool {
	_, ok := errors.AsType[*store.Error](err)
	return ok
}

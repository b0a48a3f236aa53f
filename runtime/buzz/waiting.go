package buzz

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz/hops"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/panics"
	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/runtime/wait"
)

// A request that the backend turns away stays in the queue, where it holds no worker, survives a
// restart and can be stopped. The scheduler tries again, one conversation at a time: see outage.go.

const (
	// showWaitingAfter is how long a request waits before its thread is told.
	showWaitingAfter = 15 * time.Second
	// announceEvery is how often, during an outage, threads are looked for that have not been told.
	announceEvery = time.Second
	// slowestBusyRetry bounds the pause before a conversation that a busy backend turned away is tried
	// again. Each such try costs a call to the relay.
	slowestBusyRetry = 15 * time.Second
)

// waiter keeps one tier's requests waiting for the backend, tells their threads why, and gives up after maxWait.
type waiter struct {
	db      *store.Store
	sink    sink
	outage  *outage
	maxWait time.Duration // as [Options.MaxWait]
	// owns is [parts.owns].
	owns func(runtime.ConversationID) bool
	// backendTook is [scheduler.backendTook].
	backendTook func(runtime.ConversationID)
	log         *slog.Logger
}

// overdue returns the open turn's claims that have waited for the backend for as long as they may.
// Time in the queue counts only if the backend was unavailable meanwhile.
func (w *waiter) overdue(tx *store.Tx, id runtime.ConversationID) []store.Claim {
	longOutage := w.outage.state().lastedFor(w.maxWait)
	return slices.DeleteFunc(store.ClaimsIn(tx).Held(id), func(c store.Claim) bool {
		return time.Since(c.QueuedAt.Time()) < w.maxWait || c.RetryAt == 0 && !longOutage
	})
}

// postpone puts the requests of a turn that the backend did not take back in the queue, and gives
// those that are overdue a notice instead.
func (w *waiter) postpone(tx *store.Tx, t *activeTurn, cause error) {
	id := t.Conversation
	if t.countedHop {
		hops.Refund(tx, t.Place().Channel)
	}
	if late := w.overdue(tx, id); len(late) > 0 {
		w.log.Error("gave up waiting for the backend", "channel", t.channel(), "conversation", id, "err", cause)
		postTurnFailure(tx, w.sink, t, rejected, late, fmt.Sprintf("%s I waited for %s, and nothing was run. Please ask again.", runtime.Explain(cause), inWords(w.maxWait)))
		releaseRequests(tx, id, func(request nostr.ID) store.ClaimState {
			if slices.ContainsFunc(late, func(c store.Claim) bool { return c.ID == request }) {
				return store.Failed
			}
			return store.Taken
		})
		tx.OnCommit(w.outage.probeNow) // the next conversation may be overdue too
	}
	postponeRequests(tx, id, t.outageBegan, retryTime(tx, t), store.Queued)
}

// explain gives the notice for a turn that failed, which may be one whose run stayed out of reach for the whole wait.
func (w *waiter) explain(failure error) string {
	if !errors.Is(failure, runtime.ErrUnavailable) {
		return runtime.Explain(failure)
	}
	return fmt.Sprintf("%s I waited for %s, and cannot tell how much of the work was done. I have not repeated it.",
		runtime.Explain(failure), inWords(w.maxWait))
}

// started ends the wait of a turn that the backend has.
func (w *waiter) started(tx *store.Tx, t *activeTurn) {
	endWait(tx, t.Conversation)
	w.sink.clearWaiting(tx, t.Conversation, t.Place())
	tx.OnCommit(func() { w.backendTook(t.Conversation) })
}

// endWaitLater ends the wait of a turn that is taken over, unless stop is called first. No event says that
// the backend is serving such a turn again, but one that it cannot serve comes back sooner than this.
func (w *waiter) endWaitLater(ctx context.Context, t *activeTurn) (stop func()) {
	return panics.Start(ctx, func(ctx context.Context) {
		if wait.For(ctx, showWaitingAfter) {
			_ = w.db.Write(func(tx *store.Tx) { w.started(tx, t) }) // otherwise the wait ends with the turn
		}
	})
}

// retryTime returns when a conversation that was turned away may be tried again. A backend that is down
// is tried with the same request each time, which keeps the order. One that answers may be refusing
// only this conversation, so the others get their turn meanwhile.
func retryTime(tx *store.Tx, t *activeTurn) time.Time {
	held := store.ClaimsIn(tx).Held(t.Conversation)
	if len(held) == 0 || held[0].RetryAt == 0 || t.backendDown {
		return time.Now()
	}
	return time.Now().Add(min(time.Since(held[0].QueuedAt.Time())/2, slowestBusyRetry))
}

// announceWaits tells each thread that has waited for a while why it does, until ctx ends.
func (w *waiter) announceWaits(ctx context.Context) {
	wait.Loop(ctx, w.outage.begun, func() time.Duration {
		down := w.outage.state()
		if down.cause == nil {
			return idlePoll
		}
		text := fmt.Sprintf("%s I am waiting for it, for up to %s, so there is no need to ask again. `/stop` cancels.",
			runtime.Explain(down.cause), inWords(w.maxWait))
		var untold []store.Claim
		_ = w.db.Read(func(tx *store.Tx) { // the scheduler reports a store that fails
			untold = store.BacklogIn(tx).WaitingClaims(store.MillisOf(time.Now().Add(-showWaitingAfter)))
		})
		for _, c := range slices.DeleteFunc(untold, func(c store.Claim) bool { return !w.owns(c.Conversation) }) {
			if err := w.sink.showWaiting(ctx, c.Conversation, requestOf(c).Place, text); err != nil {
				w.log.Debug("cannot say that a request waits", "err", err)
				return showWaitingAfter
			}
		}
		return announceEvery
	})
}

// inWords writes a duration without its zero parts, as in "1h" or "1m30s".
func inWords(d time.Duration) string {
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(d.String())
}

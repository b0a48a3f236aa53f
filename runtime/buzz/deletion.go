package buzz

import (
	"context"
	"slices"
	"sync"
	"time"

	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/runtime/wait"
)

// Deleting a request stops it, as /stop would. The listener submits deletions as they happen. The
// harness forwards none, and a socket can miss one, so turns also look for them: before they start,
// while they run, and before they post.

const (
	// The pause between two looks during a turn doubles between these, to spare the relay's quota.
	firstDeletionPoll, slowestDeletionPoll = 2 * time.Second, 10 * time.Second
	// freshCheck is how recent a look must be for an answer to need no other.
	freshCheck = 250 * time.Millisecond
	// deletionTimeout bounds a look that a turn waits for.
	deletionTimeout = 2 * time.Second
)

// handleDeletion stops the open request that an event deletes, if it does.
func (in *intake) handleDeletion(ctx context.Context, e nostr.Event) error {
	if !message.IsDeletion(&e) {
		return nil
	}
	var claims []store.Claim
	if err := in.db.Read(func(tx *store.Tx) { claims = openClaimsOn(tx, message.Target(&e)) }); err != nil {
		return err
	}
	return in.stopDeleted(ctx, message.Requests(claims), []nostr.Event{e})
}

// stopDeleted stops those of the requests that the deletions have removed. Anyone can sign a deletion,
// so one by somebody other than the author counts only if the relay has acted on it.
func (p *parts) stopDeleted(ctx context.Context, requests []message.Request, deletions []nostr.Event) error {
	deleted := slices.DeleteFunc(slices.Clone(requests), func(r message.Request) bool {
		return !slices.ContainsFunc(deletions, func(d nostr.Event) bool {
			return message.Target(&d) == r.MessageID() && (d.PubKey == r.Event.PubKey || p.isGone(ctx, r))
		})
	})
	if len(deleted) == 0 {
		return nil
	}
	p.log.Info("stopping a request that was deleted", "channel", deleted[0].Place.Channel, "message", deleted[0].MessageID())
	return p.stop(ctx, store.StopCommand, deleted)
}

func (p *parts) isGone(ctx context.Context, r message.Request) bool {
	e, err := p.dir.FetchEvent(ctx, r.Place.Channel, r.MessageID())
	return e == nil && err == nil
}

// lookForDeletions asks the relay whether a request that the turn holds has been deleted. If it
// does not answer, the turn goes on.
func (r *runner) lookForDeletions(ctx context.Context, t *activeTurn) {
	var requests []message.Request
	err := r.db.Read(func(tx *store.Tx) { requests = message.Requests(tx.HeldClaims(t.Conversation)) })
	if err != nil || len(requests) == 0 || r.dir.Offline() {
		return
	}
	deletions, err := r.dir.Query(ctx, message.DeletionFilter(requests))
	if err == nil {
		err = r.stopDeleted(ctx, requests, deletions)
	}
	if err != nil {
		r.log.Debug("cannot tell whether a request was deleted", "err", err)
	}
}

// lookBriefly is [runner.lookForDeletions] for a turn that waits for the result.
func (r *runner) lookBriefly(ctx context.Context, t *activeTurn) {
	ctx, cancel := context.WithTimeout(ctx, deletionTimeout)
	defer cancel()
	r.lookForDeletions(ctx, t)
}

// watchDeletions looks for deletions until stop is called. A process that hears them looks only
// once, at a takeover, for those that it may have missed.
func (r *runner) watchDeletions(ctx context.Context, t *activeTurn) (stop func()) {
	if t.isTakeover() { // before the request is submitted again, or a yes is passed on
		r.lookBriefly(ctx, t)
	}
	var watching sync.WaitGroup
	ctx, cancel := context.WithCancel(ctx)
	watching.Go(func() {
		for pause := firstDeletionPoll; !r.hearsDeletions && wait.For(ctx, pause); pause = min(2*pause, slowestDeletionPoll) {
			r.lookForDeletions(ctx, t)
		}
	})
	return func() {
		cancel()
		watching.Wait()
	}
}

// checkDeletedBeforePosting keeps the answer to a deleted message off the relay. An answer to nothing
// but a thread's root needs no such call: the relay refuses it, and the outbox then drops it.
func (r *runner) checkDeletedBeforePosting(ctx context.Context, t *activeTurn) {
	if time.Since(t.checkedAt) <= freshCheck {
		return
	}
	var held []store.Claim
	_ = r.db.Read(func(tx *store.Tx) { held = tx.HeldClaims(t.Conversation) }) // the caller's next read reports a failure
	if slices.ContainsFunc(held, func(c store.Claim) bool { return c.ID != c.Thread }) {
		r.lookBriefly(ctx, t)
	}
}

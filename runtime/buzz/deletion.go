package buzz

import (
	"context"
	"slices"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/runtime/wait"
)

// Deleting a request stops it, as /stop would. The listener submits deletions as they happen. The
// harness forwards none, and a socket can miss one, so turns also look for them: before they start,
// while they run, and before they post.

const (
	// The pause between two checks during a turn doubles between these, to spare the relay's quota.
	firstDeletionPoll, slowestDeletionPoll = 2 * time.Second, 10 * time.Second
	// freshCheck is how recent a check must be for an answer to need no other.
	freshCheck = 250 * time.Millisecond
	// deletionTimeout bounds a check that a turn waits for.
	deletionTimeout = 2 * time.Second
)

// handleDeletion stops the open request that an event deletes, if it does.
func (ro *router) handleDeletion(ctx context.Context, e nostr.Event) error {
	if !message.IsDeletion(&e) {
		return nil
	}
	var claims []store.Claim
	if err := ro.db.Read(func(tx *store.Tx) { claims = openClaimsOn(tx, message.Target(&e)) }); err != nil || len(claims) == 0 {
		return err
	}
	requests := message.Requests(claims)
	if in := ro.intakeAt(requests[0].Place); in != nil {
		return in.stopDeleted(ctx, requests, []nostr.Event{e})
	}
	return nil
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

// deletionWatch looks for deletions of the requests that one turn holds.
type deletionWatch struct {
	*parts
	conversation runtime.ConversationID
	checkedAt    time.Time // when the turn's context showed that none was deleted
}

// check asks the relay whether a request has been deleted. If it does not answer, the turn goes on.
func (w *deletionWatch) check(ctx context.Context) {
	var requests []message.Request
	err := w.db.Read(func(tx *store.Tx) { requests = message.Requests(store.ClaimsIn(tx).Held(w.conversation)) })
	if err != nil || len(requests) == 0 || w.dir.Offline() {
		return
	}
	deletions, err := w.dir.Query(ctx, message.DeletionFilter(requests))
	if err == nil {
		err = w.stopDeleted(ctx, requests, deletions)
	}
	if err != nil {
		w.log.Debug("cannot tell whether a request was deleted", "err", err)
	}
}

// checkBriefly is [deletionWatch.check] for a turn that waits for the result.
func (w *deletionWatch) checkBriefly(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, deletionTimeout)
	defer cancel()
	w.check(ctx)
}

// poll checks for deletions until ctx ends.
func (w *deletionWatch) poll(ctx context.Context) {
	for pause := firstDeletionPoll; wait.For(ctx, pause); pause = min(2*pause, slowestDeletionPoll) {
		w.check(ctx)
	}
}

// checkBeforePosting keeps the answer to a deleted message off the relay. An answer to nothing
// but a thread's root needs no such call: the relay refuses it, and the outbox then drops it.
func (w *deletionWatch) checkBeforePosting(ctx context.Context) {
	if time.Since(w.checkedAt) <= freshCheck {
		return
	}
	var held []store.Claim
	_ = w.db.Read(func(tx *store.Tx) { held = store.ClaimsIn(tx).Held(w.conversation) }) // the caller's next read reports a failure
	if slices.ContainsFunc(held, func(c store.Claim) bool { return c.ID != c.Thread }) {
		w.checkBriefly(ctx)
	}
}

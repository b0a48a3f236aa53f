package outbox

import (
	"fmt"
	"slices"

	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/store"
)

// removed stands for an item that has left the outbox.
const removed store.ItemState = 0

// legalMoves is an item's lifecycle. An item that has to wait stays in its state, with a later retry time.
var legalMoves = map[store.ItemState][]store.ItemState{
	store.NeedsDedup: {
		store.NeedsDedup,
		store.Ready, // the relay has no earlier answer
		removed,     // it has one
	},
	store.NeedsTarget: {
		store.NeedsTarget,
		store.Ready, // the target has arrived, or will not any more
		removed,     // the target was never sent
	},
	store.Ready: {
		store.Ready,   // perhaps with a new event: dated anew, or moved to the top level
		store.Refused, // a message that the relay will not take
		removed,       // the relay has it, or refused an edit or deletion
	},
	store.Refused: {
		store.Ready, // the operator asked for another try
		removed,     // or discarded it
	},
}

// move changes an item, which was read in the same transaction, and fails that if the move is not legal.
func move(tx *store.Tx, item store.OutboxItem, to store.ItemState) {
	switch {
	case !slices.Contains(legalMoves[item.State], to):
		tx.Fail(fmt.Errorf("%w: outbox item %d from %d to %d", store.ErrIllegalMove, item.Seq, item.State, to))
	case to == removed:
		store.OutboxIn(tx).Delete(item.Seq)
	default:
		item.State = to
		store.OutboxIn(tx).Update(item)
	}
}

// record stores what an attempt on an item led to. If another process has changed the item since it
// was read, that process's result stands, so only one replacement of an event is ever sent.
func record(tx *store.Tx, was store.OutboxItem, r attempt) {
	item, found := store.OutboxIn(tx).Get(was.Seq)
	changed := item.State != was.State || item.Event != was.Event
	if !found || changed && !r.delivered {
		return
	}
	if r.problem != nil {
		item.Attempts, item.Problem = item.Attempts+1, r.problem.Error()
	}
	item.RetryAt = r.retryAt
	if r.replacement != nil {
		item.Event, item.Body, item.MinDate = r.replacement.Event.ID, message.Encode(r.replacement), 0
		keepOrder(tx, item, r.replacement.Event.CreatedAt)
	}
	move(tx, item, r.next)
	for i := range r.laterParts {
		Discard(tx, item.Seq+1+int64(i))
	}
}

// keepOrder makes the next item follow one that has got a later date, since clients sort by date.
// When that one is dated anew, it does the same for its own successor.
func keepOrder(tx *store.Tx, item store.OutboxItem, date nostr.Timestamp) {
	if next, found := store.OutboxIn(tx).Next(item.Queue, item.Seq); found {
		next.MinDate = date
		move(tx, next, next.State)
	}
}

// ResolveTarget tells the cleanups that wait for a status post whether it has reached the relay.
func (o *Outbox) ResolveTarget(tx *store.Tx, id store.ConversationID, target nostr.ID, arrived bool) {
	for _, item := range store.OutboxIn(tx).Awaiting(id, target) {
		item.RetryAt = 0
		if arrived {
			move(tx, item, store.Ready)
		} else {
			move(tx, item, removed)
		}
		tx.OnCommit(o.wake)
	}
}

// RetryAll makes every item due now, refused ones included.
func RetryAll(tx *store.Tx) {
	for _, item := range store.OutboxIn(tx).All() {
		item.RetryAt = 0
		if item.State == store.Refused {
			move(tx, item, store.Ready)
		} else {
			move(tx, item, item.State)
		}
	}
}

// Discard deletes an item without sending it.
func Discard(tx *store.Tx, number int64) {
	if item, found := store.OutboxIn(tx).Get(number); found {
		move(tx, item, removed)
	}
}

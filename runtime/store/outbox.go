package store

import "buzz-hermes-acp/runtime/nostr"

// ItemState is what an outbox item waits for. The numbers are part of the file's format: those
// below 10 are in a queue. The legal moves are in runtime/buzz/outbox/lifecycle.go.
type ItemState int

// The states of an outbox item.
const (
	NeedsDedup  ItemState = 1  // the relay must first be asked whether its messages have an answer
	NeedsTarget ItemState = 2  // the event that it edits or deletes may not have reached the relay yet
	Ready       ItemState = 3  // it is published when its turn comes
	Refused     ItemState = 10 // the relay said no for good; it is kept, and blocks nothing
)

// ItemKind is how much an outbox item matters. The numbers are part of the file's format.
type ItemKind int

// The kinds of outbox item. Only a Message is kept when the relay refuses it.
const (
	Message    ItemKind = 1 // an answer, a notice, or anything else that people would miss
	Revision   ItemKind = 2 // an edit of a Message, which waits behind it
	Cleanup    ItemKind = 3 // an edit or deletion of a status post
	BestEffort ItemKind = 4 // a Cleanup that is sent only when the quota has room to spare
)

// Queue is a line of outbox items that go out in order. A conversation has two, so that cleaning up
// never holds up an answer.
type Queue struct {
	Conversation ConversationID
	Cleanup      bool
}

// OutboxItem is a signed event that the relay has not confirmed.
type OutboxItem struct {
	Seq int64
	Queue
	Kind      ItemKind
	State     ItemState
	Event     nostr.ID
	Target    nostr.ID        // what it waits for in the state NeedsTarget
	MinDate   nostr.Timestamp // an event dated before this must be dated anew, to keep the queue's order
	Problem   string          // why the last attempt failed
	Attempts  int
	RetryAt   Millis
	CreatedAt Millis
	Body      []byte
}

const (
	itemColumns = `conversation, cleanup, kind, state, event, target, min_date, problem, attempts, retry_at, created_at, body`
	selectItems = `SELECT seq, ` + itemColumns + ` FROM outbox `
)

func (i *OutboxItem) columns() []any {
	return []any{
		&i.Seq, &i.Conversation, &i.Cleanup, &i.Kind, &i.State, &i.Event, &i.Target, &i.MinDate,
		&i.Problem, &i.Attempts, &i.RetryAt, &i.CreatedAt, &i.Body,
	}
}

// Outbox is the table of outbox items.
type Outbox struct{ tx *Tx }

// OutboxIn returns the [Outbox] of a transaction.
func OutboxIn(tx *Tx) Outbox { return Outbox{tx} }

// Add puts an item at the end of its queue, and returns its number.
func (t Outbox) Add(item OutboxItem) int64 {
	item.CreatedAt = now()
	return value[int64](t.tx, `INSERT INTO outbox (`+itemColumns+`) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING seq`, item.columns()[1:]...)
}

// Get returns an item by its number, unless it has been delivered.
func (t Outbox) Get(seq int64) (OutboxItem, bool) {
	return first(t.tx, (*OutboxItem).columns, selectItems+`WHERE seq = ?`, seq)
}

// Next returns the first item of a queue that has a number above after.
func (t Outbox) Next(q Queue, after int64) (OutboxItem, bool) {
	return first(t.tx, (*OutboxItem).columns, selectItems+`WHERE conversation = ? AND cleanup = ? AND state < 10 AND seq > ? ORDER BY seq LIMIT 1`,
		q.Conversation, q.Cleanup, after)
}

// sendingOrder is the order of a queue. A cleanup that waits for its target (state 2, [NeedsTarget]) lets the others pass, since
// the target may never come and no two cleanups are about the same post.
const sendingOrder = `state = 2, iif(state = 2, retry_at, 0), seq`

// First returns the item of a queue that is to be sent next.
func (t Outbox) First(q Queue) (OutboxItem, bool) {
	return first(t.tx, (*OutboxItem).columns, selectItems+`WHERE conversation = ? AND cleanup = ? AND state < 10 ORDER BY `+sendingOrder+` LIMIT 1`,
		q.Conversation, q.Cleanup)
}

// QueueHead says when a queue's first item is due.
type QueueHead struct {
	Queue
	RetryAt Millis
}

// QueueHeads lists the queues that hold anything: messages before cleanup, and then oldest first.
func (t Outbox) QueueHeads() []QueueHead {
	return all(t.tx, func(h *QueueHead) []any { return []any{&h.Conversation, &h.Cleanup, &h.RetryAt} },
		`SELECT conversation, cleanup, retry_at FROM (
			SELECT conversation, cleanup, retry_at, seq, row_number() OVER (PARTITION BY conversation, cleanup ORDER BY `+sendingOrder+`) AS place
			FROM outbox WHERE state < 10)
		WHERE place = 1 ORDER BY cleanup, seq`)
}

// All returns every item, oldest first.
func (t Outbox) All() []OutboxItem {
	return all(t.tx, (*OutboxItem).columns, selectItems+`ORDER BY seq`)
}

// Awaiting returns a conversation's cleanup items that wait for the given target.
func (t Outbox) Awaiting(id ConversationID, target nostr.ID) []OutboxItem {
	return all(t.tx, (*OutboxItem).columns, selectItems+`WHERE conversation = ? AND cleanup = 1 AND state < 10 AND state = ? AND target = ?`,
		id, NeedsTarget, target)
}

// LastRefusal returns why the relay last refused an item that a conversation queued since the given time, or "".
func (t Outbox) LastRefusal(id ConversationID, since Millis) string {
	return value[string](t.tx, `SELECT problem FROM outbox WHERE conversation = ? AND state = ? AND created_at >= ? ORDER BY seq DESC LIMIT 1`,
		id, Refused, since)
}

// Update saves the fields of an item that can change.
func (t Outbox) Update(i OutboxItem) {
	t.tx.exec(`UPDATE outbox SET state = ?, event = ?, min_date = ?, problem = ?, attempts = ?, retry_at = ?, body = ? WHERE seq = ?`,
		i.State, i.Event, i.MinDate, i.Problem, i.Attempts, i.RetryAt, i.Body, i.Seq)
}

// Delete removes an item.
func (t Outbox) Delete(seq int64) { t.tx.exec(`DELETE FROM outbox WHERE seq = ?`, seq) }

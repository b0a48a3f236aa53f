// Package outbox gets signed events to the relay: each once, in order, and however long that takes.
// An event is stored before it is sent, and deleted when the relay confirms it.
//
// Any number of processes may send from one outbox. A lock on each queue keeps them from spending the
// relay's quota on the same item, and nothing else depends on it: sending a signed event twice is
// harmless, and replacing one is a compare-and-swap that only one process wins.
package outbox

import (
	"log/slog"
	"sync"
	"time"

	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay"
	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/runtime/wait"
)

// landingWindow is how long after its date an event that the relay did not confirm may yet arrive there.
const landingWindow nostr.Timestamp = 60

// Options configure an [Outbox]. All are required.
type Options struct {
	Store  *store.Store
	Relay  *relay.Client
	Signer *message.Signer
	Log    *slog.Logger
}

// Outbox is safe for concurrent use.
type Outbox struct {
	opts Options
	due  chan struct{} // nudged when a queue may have something to send

	mu      sync.Mutex
	sending map[store.Queue]chan struct{} // closed when this process stops sending from that queue
}

// New returns an outbox. It does no I/O.
func New(opts Options) *Outbox {
	return &Outbox{opts: opts, due: make(chan struct{}, 1), sending: map[store.Queue]chan struct{}{}}
}

// body is what an item holds beside its columns. Its JSON is part of the state's format.
type body struct {
	Event nostr.Event   `json:"event"`
	Place message.Place `json:"place"`
	Part  int           `json:"part,omitempty"`  // its index in a split message
	Parts int           `json:"parts,omitempty"` // how many that has; an answer that is dropped takes them along
	// DedupFilters serve the state NeedsDedup.
	DedupFilters []nostr.Filter `json:"witness,omitempty"`
	// Yields says that it waits for an idle quota, up to [yieldTime].
	Yields bool `json:"yields,omitempty"`
	// TargetDeadline is when the state NeedsTarget gives up waiting.
	TargetDeadline nostr.Timestamp `json:"awaits_target_until,omitempty"`
}

// Enqueue queues a message behind the conversation's others, and returns the numbers of its parts.
func (o *Outbox) Enqueue(tx *store.Tx, id store.ConversationID, m message.Signed) []int64 {
	numbers := make([]int64, len(m.Parts))
	for i, e := range m.Parts {
		item := store.OutboxItem{Queue: store.Queue{Conversation: id}, Kind: store.Message, State: store.Ready}
		b := body{Event: e, Place: m.Place, Part: i, Parts: len(m.Parts)}
		if i == 0 && m.DedupFilters != nil {
			item.State, b.DedupFilters = store.NeedsDedup, m.DedupFilters
		}
		numbers[i] = o.add(tx, item, b)
	}
	return numbers
}

// EnqueueRevision queues an edit of one of the conversation's messages. It waits in the same queue,
// since the relay refuses an edit that arrives before its message.
func (o *Outbox) EnqueueRevision(tx *store.Tx, id store.ConversationID, p message.Place, edit nostr.Event) {
	item := store.OutboxItem{Queue: store.Queue{Conversation: id}, Kind: store.Revision, State: store.Ready}
	o.add(tx, item, body{Event: o.opts.Signer.Sign(edit), Place: p})
}

// Cleanup is the last edit or the deletion of a status post.
type Cleanup struct {
	Place  message.Place
	Change nostr.Event // unsigned
	Target *nostr.Event
	// Confirmed says that the relay has the target. If not, the change waits for it to arrive.
	Confirmed bool
	// LastSent is when the target was last sent, if that is after its date.
	LastSent nostr.Timestamp
}

// EnqueueCleanup queues a cleanup, which never holds up an answer.
func (o *Outbox) EnqueueCleanup(tx *store.Tx, id store.ConversationID, c Cleanup) {
	item := store.OutboxItem{Queue: store.Queue{Conversation: id, Cleanup: true}, Kind: store.Cleanup, State: store.Ready}
	b := body{Event: o.opts.Signer.Sign(c.Change), Place: c.Place, Yields: message.IsProgress(*c.Target)}
	if c.Target.Kind == nostr.KindReaction || b.Yields {
		item.Kind = store.BestEffort
	}
	if !c.Confirmed {
		item.State, item.Target, b.TargetDeadline = store.NeedsTarget, c.Target.ID, max(c.Target.CreatedAt, c.LastSent)+landingWindow
	}
	o.add(tx, item, b)
}

// IsDeletingProgress reports whether the deletion of one of a conversation's status messages waits.
func IsDeletingProgress(tx *store.Tx, id store.ConversationID) bool {
	queue := store.Queue{Conversation: id, Cleanup: true}
	for item, found := store.OutboxIn(tx).Next(queue, 0); found; item, found = store.OutboxIn(tx).Next(queue, item.Seq) {
		if message.Decode[body](item.Body).Yields {
			return true
		}
	}
	return false
}

func (o *Outbox) add(tx *store.Tx, item store.OutboxItem, b body) int64 {
	item.Event, item.Body = b.Event.ID, message.Encode(b)
	tx.OnCommit(o.wake)
	return store.OutboxIn(tx).Add(item)
}

func (o *Outbox) wake() { wait.Nudge(o.due) }

// Undelivered is a signed message that the relay has not confirmed.
type Undelivered struct {
	Number  int64         `json:"number"`
	Place   message.Place `json:"place"`
	Text    string        `json:"text"`
	Refused bool          `json:"refused"` // it is not sent again unless somebody asks
	Problem string        `json:"problem,omitempty"`
	Since   time.Time     `json:"since"`
}

// List returns the undelivered messages, oldest first. It leaves out edits and deletions.
func List(tx *store.Tx) []Undelivered {
	list := []Undelivered{}
	for _, item := range store.OutboxIn(tx).All() {
		if item.Kind == store.Message {
			b := message.Decode[body](item.Body)
			list = append(list, Undelivered{
				Number: item.Seq, Place: b.Place, Text: b.Event.Content,
				Refused: item.State == store.Refused, Problem: item.Problem, Since: item.CreatedAt.Time(),
			})
		}
	}
	return list
}

package record

import (
	"cmp"
	"encoding/json"
	"iter"
	"slices"
	"time"

	"buzz-hermes-acp/runtime/store"
)

// pageSize is how many records are read in one transaction. None is open while the reader works, so a
// slow one does not keep the agent's write-ahead log from being emptied.
const pageSize = 500

// Read yields the entries of some stores from a time on, as JSON, oldest first. It holds one page of each
// store at a time, and creates no store. An error is the last thing that it yields.
func Read(stores []*store.Store, since time.Time) iter.Seq2[[]byte, error] {
	from := max(store.MillisOf(since), store.MillisOf(time.Now().Add(-store.RecordLife)))
	return func(yield func([]byte, error) bool) {
		var cursors []*cursor
		for _, db := range stores {
			if !db.Exists() {
				continue
			}
			left, err := abandoned(db, from)
			if err != nil {
				yield(nil, err)
				return
			}
			cursors = append(cursors, &cursor{db: db, last: store.Record{At: from}}, &cursor{page: left})
		}
		for {
			for _, c := range cursors {
				if err := c.fill(); err != nil {
					yield(nil, err)
					return
				}
			}
			cursors = slices.DeleteFunc(cursors, func(c *cursor) bool { return len(c.page) == 0 })
			if len(cursors) == 0 {
				return
			}
			c := slices.MinFunc(cursors, func(a, b *cursor) int { return cmp.Compare(a.page[0].At, b.page[0].At) })
			c.last, c.page = c.page[0], c.page[1:]
			if !yield(c.last.Body, nil) {
				return
			}
		}
	}
}

// cursor is a position in one store's records.
type cursor struct {
	db   *store.Store // nil if page has all that there is
	page []store.Record
	last store.Record
}

func (c *cursor) fill() error {
	if len(c.page) > 0 || c.db == nil {
		return nil
	}
	return c.db.Read(func(tx *store.Tx) { c.page = store.RecordsIn(tx).After(c.last, pageSize) })
}

// abandoned returns the turns of editors and terminals whose process was killed, oldest first. Nobody takes
// such a turn over, so it is stored only if its session has another.
func abandoned(db *store.Store, from store.Millis) (left []store.Record, err error) {
	var open []store.Turn
	if err := db.Read(func(tx *store.Tx) { open = store.TurnsIn(tx).All() }); err != nil {
		return nil, err
	}
	for _, turn := range open {
		e := Entry{Kind: TurnKind, Time: turn.StartedAt.Time().UTC(), TurnID: turn.Key, Conversation: turn.Conversation, Turn: &Turn{Outcome: Interrupted}}
		if err := db.Read(func(tx *store.Tx) { e.Source = SourceOf(tx, turn.Conversation) }); err != nil {
			return nil, err
		}
		if turn.StartedAt < from || e.Front == Buzz || e.Front == "" {
			continue
		}
		held, err := db.TurnsLocked(turn.Conversation)
		if err != nil {
			return nil, err
		}
		var current store.Turn // its holder may have closed it a moment ago
		if err := db.Read(func(tx *store.Tx) { current, _ = store.TurnsIn(tx).Get(turn.Conversation) }); err != nil {
			return nil, err
		}
		if !held && current.Key == turn.Key {
			left = append(left, e.record(string(turn.Key)))
		}
	}
	return left, nil
}

// SourceOf returns who asked for a conversation's open turn. It is empty if that was not kept.
func SourceOf(tx *store.Tx, id store.ConversationID) (source Source) {
	_ = json.Unmarshal(store.RecordsIn(tx).Source(id), &source)
	return source
}

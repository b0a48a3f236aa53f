package store

import "buzz-hermes-acp/runtime/nostr"

// Listener is what the relay listener remembers apart from its cursors. It is zero before the first start.
type Listener struct {
	FirstStart nostr.Timestamp // nothing older is answered
	Listed     nostr.Timestamp // when the agent's channels were last listed
}

// Cursors is how far the relay listener has got.
type Cursors struct{ tx *Tx }

// CursorsIn returns the [Cursors] of a transaction.
func CursorsIn(tx *Tx) Cursors { return Cursors{tx} }

// Listener returns the listener's row.
func (t Cursors) Listener() Listener {
	l, _ := first(t.tx, func(l *Listener) []any { return []any{&l.FirstStart, &l.Listed} }, `SELECT first_start_date, listed_date FROM listener`)
	return l
}

// PutListener saves the listener's row.
func (t Cursors) PutListener(l Listener) {
	t.tx.exec(`INSERT OR REPLACE INTO listener VALUES (1, ?, ?)`, l.FirstStart, l.Listed)
}

// Cursor is how far a channel has been heard.
type Cursor struct {
	Channel nostr.ChannelID
	Heard   nostr.Timestamp // all of the channel up to here has been dealt with
	Floor   nostr.Timestamp // older messages are from before the agent joined; zero after the first catch-up
}

func (c *Cursor) columns() []any { return []any{&c.Channel, &c.Heard, &c.Floor} }

// Get returns a channel's cursor.
func (t Cursors) Get(channel nostr.ChannelID) (Cursor, bool) {
	return first(t.tx, (*Cursor).columns, `SELECT channel, heard_date, floor_date FROM cursors WHERE channel = ?`, channel)
}

// All returns every cursor.
func (t Cursors) All() []Cursor {
	return all(t.tx, (*Cursor).columns, `SELECT channel, heard_date, floor_date FROM cursors`)
}

// Put adds or moves a cursor.
func (t Cursors) Put(c Cursor) {
	t.tx.exec(`INSERT OR REPLACE INTO cursors VALUES (?, ?, ?)`, c.columns()...)
}

// Delete forgets how far a channel was heard.
func (t Cursors) Delete(channel nostr.ChannelID) {
	t.tx.exec(`DELETE FROM cursors WHERE channel = ?`, channel)
}

// HeardEvents is the list of events that the relay listener has dealt with.
type HeardEvents struct{ tx *Tx }

// HeardEventsIn returns the [HeardEvents] of a transaction.
func HeardEventsIn(tx *Tx) HeardEvents { return HeardEvents{tx} }

// Has reports whether the listener has dealt with an event.
func (t HeardEvents) Has(channel nostr.ChannelID, event nostr.ID) bool {
	return value[bool](t.tx, `SELECT 1 FROM heard_events WHERE channel = ? AND event = ?`, channel, event)
}

// Add records that the listener has dealt with an event.
func (t HeardEvents) Add(channel nostr.ChannelID, event nostr.ID, date nostr.Timestamp) {
	t.tx.exec(`INSERT OR IGNORE INTO heard_events VALUES (?, ?, ?)`, channel, event, date)
}

// Forget forgets the events that are too old to be fetched again.
func (t HeardEvents) Forget(channel nostr.ChannelID, before nostr.Timestamp) {
	t.tx.exec(`DELETE FROM heard_events WHERE channel = ? AND date < ?`, channel, before)
}

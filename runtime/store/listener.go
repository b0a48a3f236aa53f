package store

import "buzz-hermes-acp/runtime/nostr"

// Listener is what the relay listener remembers apart from its cursors. It is zero before the first start.
type Listener struct {
	FirstStart nostr.Timestamp // nothing older is answered
	Listed     nostr.Timestamp // when the agent's channels were last listed
}

// Listener returns the listener's row.
func (tx *Tx) Listener() Listener {
	l, _ := first(tx, func(l *Listener) []any { return []any{&l.FirstStart, &l.Listed} }, `SELECT first_start_date, listed_date FROM listener`)
	return l
}

// PutListener saves the listener's row.
func (tx *Tx) PutListener(l Listener) {
	tx.exec(`INSERT OR REPLACE INTO listener VALUES (1, ?, ?)`, l.FirstStart, l.Listed)
}

// Cursor is how far a channel has been heard.
type Cursor struct {
	Channel nostr.ChannelID
	Heard   nostr.Timestamp // all of the channel up to here has been dealt with
	Floor   nostr.Timestamp // older messages are from before the agent joined; zero after the first catch-up
}

func (c *Cursor) columns() []any { return []any{&c.Channel, &c.Heard, &c.Floor} }

// Cursor returns a channel's cursor.
func (tx *Tx) Cursor(channel nostr.ChannelID) (Cursor, bool) {
	return first(tx, (*Cursor).columns, `SELECT channel, heard_date, floor_date FROM cursors WHERE channel = ?`, channel)
}

// Cursors returns every cursor.
func (tx *Tx) Cursors() []Cursor {
	return all(tx, (*Cursor).columns, `SELECT channel, heard_date, floor_date FROM cursors`)
}

// PutCursor adds or moves a cursor.
func (tx *Tx) PutCursor(c Cursor) {
	tx.exec(`INSERT OR REPLACE INTO cursors VALUES (?, ?, ?)`, c.columns()...)
}

// DeleteCursor forgets how far a channel was heard.
func (tx *Tx) DeleteCursor(channel nostr.ChannelID) {
	tx.exec(`DELETE FROM cursors WHERE channel = ?`, channel)
}

// Heard reports whether the listener has dealt with an event.
func (tx *Tx) Heard(channel nostr.ChannelID, event nostr.ID) bool {
	return value[bool](tx, `SELECT 1 FROM heard_events WHERE channel = ? AND event = ?`, channel, event)
}

// MarkHeard records that the listener has dealt with an event.
func (tx *Tx) MarkHeard(channel nostr.ChannelID, event nostr.ID, date nostr.Timestamp) {
	tx.exec(`INSERT OR IGNORE INTO heard_events VALUES (?, ?, ?)`, channel, event, date)
}

// ForgetHeard forgets the events that are too old to be fetched again.
func (tx *Tx) ForgetHeard(channel nostr.ChannelID, before nostr.Timestamp) {
	tx.exec(`DELETE FROM heard_events WHERE channel = ? AND date < ?`, channel, before)
}

// WebhookRequest is somebody's word, not yet checked, that an event may be for the agent.
type WebhookRequest struct {
	Event      nostr.ID
	Channel    nostr.ChannelID
	ReceivedAt Millis
}

// AddWebhookRequest stores a request, unless the same one waits already.
func (tx *Tx) AddWebhookRequest(channel nostr.ChannelID, event nostr.ID) {
	tx.exec(`INSERT OR IGNORE INTO webhook_requests (event, channel, received_at) VALUES (?, ?, ?)`, event, channel, now())
}

// WebhookRequests returns the stored requests in order of arrival.
func (tx *Tx) WebhookRequests() []WebhookRequest {
	return all(tx, func(r *WebhookRequest) []any { return []any{&r.Event, &r.Channel, &r.ReceivedAt} },
		`SELECT event, channel, received_at FROM webhook_requests ORDER BY seq`)
}

// CountWebhookRequests counts the stored requests.
func (tx *Tx) CountWebhookRequests() int {
	return value[int](tx, `SELECT count(*) FROM webhook_requests`)
}

// DeleteWebhookRequest removes a request that has been dealt with.
func (tx *Tx) DeleteWebhookRequest(r WebhookRequest) {
	tx.exec(`DELETE FROM webhook_requests WHERE event = ? AND channel = ?`, r.Event, r.Channel)
}

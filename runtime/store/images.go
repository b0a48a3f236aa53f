package store

import "buzz-hermes-acp/runtime/nostr"

// RecentImages is the list of messages whose images are to be shown again.
type RecentImages struct{ tx *Tx }

// RecentImagesIn returns the [RecentImages] of a transaction.
func RecentImagesIn(tx *Tx) RecentImages { return RecentImages{tx} }

// Since returns the messages whose images a conversation's session was first shown since a
// date, and is to be shown again. The latest come first.
func (t RecentImages) Since(c Conversation, since nostr.Timestamp) []nostr.ID {
	return column[nostr.ID](t.tx, `SELECT event FROM recent_images WHERE conversation = ? AND session = ? AND date >= ?
		ORDER BY turns_left DESC, event`, c.ID, c.Session, since)
}

// Add records that a message's images are to be shown in some more of a session's turns.
func (t RecentImages) Add(c Conversation, event nostr.ID, date nostr.Timestamp, turns int) {
	t.tx.exec(`INSERT OR REPLACE INTO recent_images VALUES (?, ?, ?, ?, ?)`, c.ID, event, c.Session, date, turns)
}

// Age counts one turn against each of a conversation's recent images.
func (t RecentImages) Age(id ConversationID) {
	aged := t.tx.exec(`UPDATE recent_images SET turns_left = turns_left - 1 WHERE conversation = ?`, id)
	if aged > 0 {
		t.tx.exec(`DELETE FROM recent_images WHERE conversation = ? AND turns_left <= 0`, id)
	}
}

// KeptImages are the images that an editor's or a terminal's session is to be shown again.
type KeptImages struct {
	Images    []byte
	TurnsLeft int
	AddedAt   Millis
}

// SessionImages reads and writes one session's [KeptImages].
type SessionImages struct {
	tx      *Tx
	session SessionID
}

// ImagesOf returns a session's images as a transaction sees them.
func ImagesOf(tx *Tx, session SessionID) SessionImages { return SessionImages{tx, session} }

// Load returns the zero value if none are kept.
func (s SessionImages) Load() KeptImages {
	kept, _ := first(s.tx, func(k *KeptImages) []any { return []any{&k.Images, &k.TurnsLeft, &k.AddedAt} },
		`SELECT images, turns_left, added_at FROM session_images WHERE session = ?`, s.session)
	return kept
}

// Save replaces them.
func (s SessionImages) Save(k KeptImages) {
	s.tx.exec(`INSERT OR REPLACE INTO session_images VALUES (?, ?, ?, ?)`, s.session, k.TurnsLeft, k.AddedAt, k.Images)
}

// Delete forgets them.
func (s SessionImages) Delete() { s.tx.exec(`DELETE FROM session_images WHERE session = ?`, s.session) }

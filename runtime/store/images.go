package store

import "buzz-hermes-acp/runtime/nostr"

// RecentImages returns the messages whose images a conversation's session was first shown since a
// date, and is to be shown again. The latest come first.
func (tx *Tx) RecentImages(c Conversation, since nostr.Timestamp) []nostr.ID {
	return column[nostr.ID](tx, `SELECT event FROM recent_images WHERE conversation = ? AND session = ? AND date >= ?
		ORDER BY turns_left DESC, event`, c.ID, c.Session, since)
}

// AddRecentImages records that a message's images are to be shown in some more of a session's turns.
func (tx *Tx) AddRecentImages(c Conversation, event nostr.ID, date nostr.Timestamp, turns int) {
	tx.exec(`INSERT OR REPLACE INTO recent_images VALUES (?, ?, ?, ?, ?)`, c.ID, event, c.Session, date, turns)
}

// AgeRecentImages counts one turn against each of a conversation's recent images.
func (tx *Tx) AgeRecentImages(id ConversationID) {
	if tx.exec(`UPDATE recent_images SET turns_left = turns_left - 1 WHERE conversation = ?`, id) > 0 {
		tx.exec(`DELETE FROM recent_images WHERE conversation = ? AND turns_left <= 0`, id)
	}
}

package store

import "buzz-hermes-acp/runtime/nostr"

// Seen reports whether the backend has been given a message in this conversation.
func (tx *Tx) Seen(id ConversationID, event nostr.ID) bool {
	return value[bool](tx, `SELECT 1 FROM seen_messages WHERE conversation = ? AND event = ?`, id, event)
}

// MarkSeen records that the backend has been given a message.
func (tx *Tx) MarkSeen(id ConversationID, event nostr.ID, date nostr.Timestamp) {
	tx.exec(`INSERT OR IGNORE INTO seen_messages VALUES (?, ?, ?)`, id, event, date)
}

// ForgetSeen forgets the messages that are too old to be fetched again.
func (tx *Tx) ForgetSeen(id ConversationID, before nostr.Timestamp) {
	tx.exec(`DELETE FROM seen_messages WHERE conversation = ? AND date < ?`, id, before)
}

// ThreadRead reports whether a conversation has read a thread from its beginning.
func (tx *Tx) ThreadRead(id ConversationID, root nostr.ID) bool {
	return value[bool](tx, `SELECT 1 FROM read_threads WHERE conversation = ? AND root = ?`, id, root)
}

// MarkThreadRead records that a conversation has read a thread from its beginning.
func (tx *Tx) MarkThreadRead(id ConversationID, root nostr.ID) {
	tx.exec(`INSERT OR IGNORE INTO read_threads VALUES (?, ?)`, id, root)
}

package store

import "buzz-hermes-acp/runtime/nostr"

// SeenMessages is what each conversation's backend has been given.
type SeenMessages struct{ tx *Tx }

// SeenMessagesIn returns the [SeenMessages] of a transaction.
func SeenMessagesIn(tx *Tx) SeenMessages { return SeenMessages{tx} }

// Has reports whether the backend has been given a message in this conversation.
func (t SeenMessages) Has(id ConversationID, event nostr.ID) bool {
	return value[bool](t.tx, `SELECT 1 FROM seen_messages WHERE conversation = ? AND event = ?`, id, event)
}

// Add records that the backend has been given a message.
func (t SeenMessages) Add(id ConversationID, event nostr.ID, date nostr.Timestamp) {
	t.tx.exec(`INSERT OR IGNORE INTO seen_messages VALUES (?, ?, ?)`, id, event, date)
}

// Forget forgets the messages that are too old to be fetched again.
func (t SeenMessages) Forget(id ConversationID, before nostr.Timestamp) {
	t.tx.exec(`DELETE FROM seen_messages WHERE conversation = ? AND date < ?`, id, before)
}

// HasThread reports whether a conversation has read a thread from its beginning.
func (t SeenMessages) HasThread(id ConversationID, root nostr.ID) bool {
	return value[bool](t.tx, `SELECT 1 FROM read_threads WHERE conversation = ? AND root = ?`, id, root)
}

// AddThread records that a conversation has read a thread from its beginning.
func (t SeenMessages) AddThread(id ConversationID, root nostr.ID) {
	t.tx.exec(`INSERT OR IGNORE INTO read_threads VALUES (?, ?)`, id, root)
}

package store

import "time"

type (
	// ConversationID names a series of turns that share memory.
	ConversationID string
	// SessionID names a conversation's memory on the backend.
	SessionID string
	// RunID names one run on the backend.
	RunID string
)

// Millis is a time in Unix milliseconds.
type Millis int64

// Time converts m.
func (m Millis) Time() time.Time { return time.UnixMilli(int64(m)) }

func now() Millis { return Millis(time.Now().UnixMilli()) }

// Conversation is what is remembered between turns.
type Conversation struct {
	ID            ConversationID
	Session       SessionID
	Model, Effort string // what the user chose, if anything
	StaleRun      RunID  // a run that may still be going and must end before the next one starts

	// These describe an editor's or a terminal's session.
	Listed                   bool
	Title, Cwd, Instructions string

	ResetAt int64 // when /new was last used, in Unix seconds
	ReadAt  int64 // when the conversation's messages were last given to the backend, in Unix seconds

	UpdatedAt Millis
}

const conversationColumns = `id, session, model, effort, stale_run, listed, title, cwd, instructions, reset_at, read_at, updated_at`

func (c *Conversation) columns() []any {
	return []any{&c.ID, &c.Session, &c.Model, &c.Effort, &c.StaleRun, &c.Listed, &c.Title, &c.Cwd, &c.Instructions, &c.ResetAt, &c.ReadAt, &c.UpdatedAt}
}

// Conversation returns the stored conversation, or else a new one and false. A new one's session
// is named after it, so that every process, even with other state, reaches the same memory.
func (tx *Tx) Conversation(id ConversationID) (Conversation, bool) {
	c, ok := first(tx, (*Conversation).columns, `SELECT `+conversationColumns+` FROM conversations WHERE id = ?`, id)
	if !ok {
		c = Conversation{ID: id, Session: SessionID("buzz-" + digest(string(id)))}
	}
	return c, ok
}

// UpdateConversation applies change to the conversation, creating it if need be.
func (tx *Tx) UpdateConversation(id ConversationID, change func(*Conversation)) Conversation {
	c, _ := tx.Conversation(id)
	change(&c)
	c.UpdatedAt = now()
	tx.exec(`INSERT OR REPLACE INTO conversations (`+conversationColumns+`) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`, c.columns()...)
	return c
}

// DeleteConversation forgets a conversation.
func (tx *Tx) DeleteConversation(id ConversationID) {
	tx.exec(`DELETE FROM conversations WHERE id = ?`, id)
	tx.exec(`DELETE FROM turns WHERE conversation = ?`, id)
	tx.exec(`DELETE FROM seen WHERE conversation = ?`, id)
}

// Listed returns up to limit listed conversations that have a title, newest first, starting after
// the given position. An empty cwd matches all.
func (tx *Tx) Listed(cwd string, before Millis, beforeID ConversationID, limit int) []Conversation {
	return all(tx, (*Conversation).columns, `SELECT `+conversationColumns+` FROM conversations
		WHERE listed = 1 AND (updated_at, id) < (?, ?) AND title != '' AND ? IN ('', cwd)
		ORDER BY updated_at DESC, id DESC LIMIT ?`, before, beforeID, cwd, limit)
}

// Seen reports whether the backend has been given the event in this conversation.
func (tx *Tx) Seen(id ConversationID, event string) bool {
	return value[bool](tx, `SELECT 1 FROM seen WHERE conversation = ? AND event = ?`, id, event)
}

// MarkSeen records that the backend has an event, dated at in Unix seconds.
func (tx *Tx) MarkSeen(id ConversationID, event string, at int64) {
	tx.exec(`INSERT OR IGNORE INTO seen VALUES (?, ?, ?)`, id, event, at)
}

// ForgetSeen drops the marks of events dated before the given time, which are not fetched again.
func (tx *Tx) ForgetSeen(id ConversationID, before int64) {
	tx.exec(`DELETE FROM seen WHERE conversation = ? AND at < ?`, id, before)
}

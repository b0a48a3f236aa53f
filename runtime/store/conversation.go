package store

import (
	"time"

	"buzz-hermes-acp/runtime/nostr"
)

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

// MillisOf converts t.
func MillisOf(t time.Time) Millis { return Millis(t.UnixMilli()) }

func now() Millis { return MillisOf(time.Now()) }

// Conversation is what is remembered between turns.
type Conversation struct {
	ID            ConversationID
	Session       SessionID
	Model, Effort string // what the user chose, if anything

	// These describe an editor's or a terminal's session.
	Listed                   bool
	Title, Cwd, Instructions string

	ResetDate nostr.Timestamp // when /new was last used
	ReadDate  nostr.Timestamp // when the conversation's messages were last fetched for the backend

	UpdatedAt Millis
}

const conversationColumns = `id, session, model, effort, listed, title, cwd, instructions, reset_date, read_date, updated_at`

func (c *Conversation) columns() []any {
	return []any{&c.ID, &c.Session, &c.Model, &c.Effort, &c.Listed, &c.Title, &c.Cwd, &c.Instructions, &c.ResetDate, &c.ReadDate, &c.UpdatedAt}
}

// Conversations is the table of conversations.
type Conversations struct{ tx *Tx }

// ConversationsIn returns the [Conversations] of a transaction.
func ConversationsIn(tx *Tx) Conversations { return Conversations{tx} }

// Get returns the stored conversation, or else a new one and false. A new one's session
// is named after it, so that every process, even with other state, reaches the same memory.
func (t Conversations) Get(id ConversationID) (Conversation, bool) {
	c, ok := first(t.tx, (*Conversation).columns, `SELECT `+conversationColumns+` FROM conversations WHERE id = ?`, id)
	if !ok {
		c = Conversation{ID: id, Session: SessionNamedAfter(id)}
	}
	return c, ok
}

// SessionNamedAfter returns the session that a new conversation has.
func SessionNamedAfter(id ConversationID) SessionID { return SessionID("buzz-" + digest(string(id))) }

// SetTitle renames a conversation, which does not count as using it.
func (t Conversations) SetTitle(id ConversationID, title string) {
	t.tx.exec(`UPDATE conversations SET title = ? WHERE id = ?`, title, id)
}

// Update applies change to the conversation, creating it if need be.
func (t Conversations) Update(id ConversationID, change func(*Conversation)) Conversation {
	c, _ := t.Get(id)
	change(&c)
	c.UpdatedAt = now()
	t.tx.exec(`INSERT OR REPLACE INTO conversations (`+conversationColumns+`) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`, c.columns()...)
	return c
}

// Delete forgets a conversation that has no open turn.
func (t Conversations) Delete(id ConversationID) {
	t.tx.exec(`DELETE FROM conversations WHERE id = ?`, id)
	t.tx.exec(`DELETE FROM lingering_runs WHERE conversation = ?`, id)
	t.tx.exec(`DELETE FROM follow_ups WHERE conversation = ?`, id)
	t.tx.exec(`DELETE FROM seen_messages WHERE conversation = ?`, id)
	t.tx.exec(`DELETE FROM recent_images WHERE conversation = ?`, id)
	t.tx.exec(`DELETE FROM read_threads WHERE conversation = ?`, id)
}

// Listed returns the listed conversations that have a title, without their instructions.
func (t Conversations) Listed() []Conversation {
	return all(t.tx, func(c *Conversation) []any { return []any{&c.ID, &c.Session, &c.Title, &c.Cwd, &c.UpdatedAt} },
		`SELECT id, session, title, cwd, updated_at FROM conversations WHERE listed = 1 AND title != ''`)
}

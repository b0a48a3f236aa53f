package store

import "crypto/rand"

// Halt is a request, from any process, that a turn should end.
type Halt int

// The reasons to end a turn; a later one overrides an earlier.
const (
	NoHalt Halt = iota
	// HaltCancel is the harness's cancel, after which it may ask for the work to go on.
	HaltCancel
	// HaltStop is a person's /stop, which is final.
	HaltStop
)

// Turn is a conversation's one open turn. It belongs to whoever holds the conversation's lock.
type Turn struct {
	Conversation ConversationID
	Key          string
	Submitted    bool // the backend may have the request
	Run          RunID
	Halt         Halt
	StartedAt    Millis
}

const turnColumns = `conversation, key, request IS NOT NULL, run, halt, started_at`

func (t *Turn) columns() []any {
	return []any{&t.Conversation, &t.Key, &t.Submitted, &t.Run, &t.Halt, &t.StartedAt}
}

// Turn returns the conversation's open turn.
func (tx *Tx) Turn(id ConversationID) (Turn, bool) {
	return first(tx, (*Turn).columns, `SELECT `+turnColumns+` FROM turns WHERE conversation = ?`, id)
}

// Turns returns every open turn, oldest first.
func (tx *Tx) Turns() []Turn {
	return all(tx, (*Turn).columns, `SELECT `+turnColumns+` FROM turns ORDER BY started_at`)
}

// OpenTurn begins a turn in a conversation that has none.
func (tx *Tx) OpenTurn(id ConversationID) Turn {
	t := Turn{Conversation: id, Key: rand.Text(), StartedAt: now()}
	tx.exec(`INSERT INTO turns (conversation, key, started_at) VALUES (?, ?, ?)`, id, t.Key, t.StartedAt)
	return t
}

// SubmitTurn records the request that is about to be sent.
func (tx *Tx) SubmitTurn(id ConversationID, request []byte) {
	tx.exec(`UPDATE turns SET request = coalesce(?, x'') WHERE conversation = ?`, request, id)
}

// TurnRequest returns what [Tx.SubmitTurn] recorded.
func (tx *Tx) TurnRequest(id ConversationID) []byte {
	return value[[]byte](tx, `SELECT request FROM turns WHERE conversation = ?`, id)
}

// StartTurn records the run that the backend started.
func (tx *Tx) StartTurn(id ConversationID, run RunID) {
	tx.exec(`UPDATE turns SET run = ? WHERE conversation = ?`, run, id)
}

// HaltTurn asks the holder of the open turn, now or after a takeover, to end it.
func (tx *Tx) HaltTurn(id ConversationID, why Halt) {
	tx.exec(`UPDATE turns SET halt = max(halt, ?) WHERE conversation = ?`, why, id)
}

// CloseTurn ends the open turn, if any. A run that may linger is left for the next turn to stop.
func (tx *Tx) CloseTurn(id ConversationID, lingering bool) {
	if lingering {
		if t, _ := tx.Turn(id); t.Run != "" {
			tx.UpdateConversation(id, func(c *Conversation) { c.StaleRun = t.Run })
		}
	}
	tx.exec(`DELETE FROM turns WHERE conversation = ?`, id)
}

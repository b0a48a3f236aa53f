package store

// ClaimState is how far a message that asked for work has got. The numbers are part of the
// file's format: those below 10 are unfinished.
type ClaimState int

// The states of a claim.
const (
	Queued    ClaimState = 1  // waits for a turn
	Taken     ClaimState = 2  // the open turn is answering it
	Steering  ClaimState = 3  // is being added to the open turn, which may or may not have it
	Steered   ClaimState = 4  // the open turn's run accepted it
	Cancelled ClaimState = 10 // the harness cancelled it, and may ask for it again
	Failed    ClaimState = 11 // got a notice before any work began, so an edit may ask again
	Settled   ClaimState = 12 // never runs again
)

// Open reports whether the claim still waits for its answer.
func (s ClaimState) Open() bool { return s != 0 && s < Cancelled }

// Claim records that a message is ours to answer, so that it is run at most once.
type Claim struct {
	ID           string // the message's event id
	Conversation ConversationID
	Thread       string // one turn answers the messages of one thread
	State        ClaimState
	Turn         string // the key of the turn that took it
	Body         []byte // what is needed to run it; dropped once it is settled
}

const claimColumns = `id, conversation, thread, state, turn, body`

func (c *Claim) columns() []any {
	return []any{&c.ID, &c.Conversation, &c.Thread, &c.State, &c.Turn, &c.Body}
}

// Claim returns the claim on a message.
func (tx *Tx) Claim(id string) (Claim, bool) {
	return first(tx, (*Claim).columns, `SELECT `+claimColumns+` FROM claims WHERE id = ?`, id)
}

// PutClaim adds or changes a claim. It keeps its place in the queue.
func (tx *Tx) PutClaim(c Claim) {
	if c.State == Settled {
		c.Body = nil
	}
	tx.exec(`INSERT INTO claims (`+claimColumns+`, updated_at) VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE
		SET conversation = excluded.conversation, state = excluded.state, turn = excluded.turn, body = excluded.body, updated_at = excluded.updated_at`,
		append(c.columns(), now())...)
}

// DeleteClaim gives a message up, as if it had never been seen.
func (tx *Tx) DeleteClaim(id string) { tx.exec(`DELETE FROM claims WHERE id = ?`, id) }

// OpenClaims returns a conversation's unfinished claims in order of arrival.
func (tx *Tx) OpenClaims(id ConversationID) []Claim {
	return all(tx, (*Claim).columns, `SELECT `+claimColumns+` FROM claims WHERE conversation = ? AND state < 10 ORDER BY seq`, id)
}

// HasOpenClaims reports whether a conversation has an unfinished claim.
func (tx *Tx) HasOpenClaims(id ConversationID) bool {
	return value[bool](tx, `SELECT 1 FROM claims WHERE conversation = ? AND state < 10 LIMIT 1`, id)
}

// HeldClaims returns those of [Tx.OpenClaims] that the open turn holds.
func (tx *Tx) HeldClaims(id ConversationID) []Claim {
	return all(tx, (*Claim).columns, `SELECT `+claimColumns+` FROM claims WHERE conversation = ? AND state < 10 AND state != ? ORDER BY seq`, id, Queued)
}

// NextClaims returns up to limit of [Tx.OpenClaims]: the oldest, and those in its thread.
func (tx *Tx) NextClaims(id ConversationID, limit int) []Claim {
	return all(tx, (*Claim).columns, `SELECT `+claimColumns+` FROM claims WHERE conversation = ?1 AND state < 10
		AND thread = (SELECT thread FROM claims WHERE conversation = ?1 AND state < 10 ORDER BY seq LIMIT 1) ORDER BY seq LIMIT ?2`, id, limit)
}

// CancelledClaims returns the claims that were cancelled with a turn.
func (tx *Tx) CancelledClaims(turn string) []Claim {
	return all(tx, (*Claim).columns, `SELECT `+claimColumns+` FROM claims WHERE turn = ? AND state = 10 AND turn != ''`, turn)
}

// Unfinished returns the conversations that have an unfinished claim or an open turn, those with
// the oldest claims first.
func (tx *Tx) Unfinished() []ConversationID {
	return column[ConversationID](tx, `SELECT conversation FROM (
		SELECT conversation, seq FROM claims INDEXED BY open_claims WHERE state < 10 UNION ALL SELECT conversation, 0 FROM turns)
		GROUP BY conversation ORDER BY min(seq)`)
}

// Waiting counts the claims that no turn has taken yet.
func (tx *Tx) Waiting() int {
	return value[int](tx, `SELECT count(*) FROM claims INDEXED BY open_claims WHERE state < 10 AND state = ?`, Queued)
}

package store

import (
	"buzz-hermes-acp/runtime/nostr"
)

// ClaimState is how far a message that asked for work has got. The numbers are part of the
// file's format: those from 1 to 9 are open. The legal moves are in runtime/buzz/claims.go.
type ClaimState int

// The states of a claim.
const (
	Unclaimed ClaimState = 0  // there is no row
	Queued    ClaimState = 1  // waits for a turn
	Taken     ClaimState = 2  // the open turn is answering it
	Steering  ClaimState = 3  // is being added to the open turn, which may or may not have it
	Steered   ClaimState = 4  // the open turn's run accepted it
	Cancelled ClaimState = 10 // the harness cancelled it, and may ask for it again
	Failed    ClaimState = 11 // got a notice before any work began, so an edit may ask again
	Settled   ClaimState = 12 // never runs again
)

// Open reports whether the claim still waits for its answer.
func (s ClaimState) Open() bool { return s != Unclaimed && s < Cancelled }

// Held reports whether the claim belongs to the open turn.
func (s ClaimState) Held() bool { return s.Open() && s != Queued }

// Role is what a claimed message is to its conversation. The numbers are part of the file's format.
type Role int

// The roles of a message.
const (
	RequestRole Role = 0 // it asks for work in its own words
	ControlRole Role = 1 // it is a command, or an answer to something that we asked
	ResetRole   Role = 2 // it is the command that started the conversation afresh
	ReportRole  Role = 3 // it is the report of a follow-up
)

// Claim records that a message is ours to answer, so that it is run at most once.
type Claim struct {
	ID           nostr.ID // the message's
	Conversation ConversationID
	Channel      nostr.ChannelID
	Thread       nostr.ID // one turn answers the messages of one thread
	State        ClaimState
	Turn         TurnKey // of the turn that took it
	QueuedAt     Millis  // since when it has waited; zero for a cancelled one whose author has been told
	RetryAt      Millis  // its conversation gets no turn before this; zero unless the backend has turned it away
	Role         Role    // set when the claim is made
	Body         []byte  // what is needed to run it; dropped once it is settled
}

const claimColumns = `id, conversation, channel, thread, state, turn, queued_at, retry_at, body, role`

func (c *Claim) columns() []any {
	return []any{&c.ID, &c.Conversation, &c.Channel, &c.Thread, &c.State, &c.Turn, &c.QueuedAt, &c.RetryAt, &c.Body, &c.Role}
}

// Claims is the table of claims.
type Claims struct{ tx *Tx }

// ClaimsIn returns the [Claims] of a transaction.
func ClaimsIn(tx *Tx) Claims { return Claims{tx} }

// Get returns the claim on a message, whose state is [Unclaimed] if there is none.
func (t Claims) Get(id nostr.ID) Claim {
	c, _ := first(t.tx, (*Claim).columns, `SELECT `+claimColumns+` FROM claims WHERE id = ?`, id)
	return c
}

// State returns the state of the claim on a message.
func (t Claims) State(id nostr.ID) ClaimState {
	return value[ClaimState](t.tx, `SELECT state FROM claims WHERE id = ?`, id)
}

// Outline is [Claims.Get] with only the state and the role, which is much quicker to read.
func (t Claims) Outline(id nostr.ID) Claim {
	c, _ := first(t.tx, func(c *Claim) []any { return []any{&c.State, &c.Role} }, `SELECT state, role FROM claims WHERE id = ?`, id)
	return c
}

// Put adds, changes or, for the state [Unclaimed], deletes a claim. A claim that is changed
// keeps its place in the queue. It does not check the move: see runtime/buzz/claims.go.
func (t Claims) Put(c Claim) {
	switch c.State {
	case Unclaimed:
		t.tx.exec(`DELETE FROM claims WHERE id = ?`, c.ID)
		return
	case Settled:
		c.Body = nil
	}
	t.tx.exec(`INSERT INTO claims (`+claimColumns+`, updated_at) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE
		SET conversation = excluded.conversation, state = excluded.state, turn = excluded.turn, queued_at = excluded.queued_at,
		retry_at = excluded.retry_at, body = excluded.body, updated_at = excluded.updated_at`,
		append(c.columns(), now())...)
}

// Open returns a conversation's open claims in order of arrival.
func (t Claims) Open(id ConversationID) []Claim {
	return all(t.tx, (*Claim).columns, `SELECT `+claimColumns+` FROM claims WHERE conversation = ? AND state < 10 ORDER BY seq`, id)
}

// Latest returns up to limit of a conversation's claims in any state, newest first. It has no index to go by.
func (t Claims) Latest(id ConversationID, limit int) []Claim {
	return all(t.tx, (*Claim).columns, `SELECT `+claimColumns+` FROM claims WHERE conversation = ? ORDER BY seq DESC LIMIT ?`, id, limit)
}

// Conversations returns the conversations of a channel that have had a request. It has no index to go by.
func (t Claims) Conversations(channel nostr.ChannelID) []ConversationID {
	return column[ConversationID](t.tx, `SELECT DISTINCT conversation FROM claims WHERE channel = ? AND role = ?`, channel, RequestRole)
}

// HasOpen reports whether a conversation has an open claim.
func (t Claims) HasOpen(id ConversationID) bool {
	return value[bool](t.tx, `SELECT 1 FROM claims WHERE conversation = ? AND state < 10 LIMIT 1`, id)
}

// HasOpenIn reports whether one of a conversation's threads has an open claim.
func (t Claims) HasOpenIn(id ConversationID, thread nostr.ID) bool {
	return value[bool](t.tx, `SELECT 1 FROM claims WHERE conversation = ? AND state < 10 AND thread = ? LIMIT 1`, id, thread)
}

// Held returns those of [Claims.Open] that the open turn holds.
func (t Claims) Held(id ConversationID) []Claim {
	return all(t.tx, (*Claim).columns, `SELECT `+claimColumns+` FROM claims WHERE conversation = ? AND state < 10 AND state != ? ORDER BY seq`, id, Queued)
}

// Next returns up to limit of [Claims.Open]: the oldest, and those in its thread.
func (t Claims) Next(id ConversationID, limit int) []Claim {
	return all(t.tx, (*Claim).columns, `SELECT `+claimColumns+` FROM claims WHERE conversation = ?1 AND state < 10
		AND thread = (SELECT thread FROM claims WHERE conversation = ?1 AND state < 10 ORDER BY seq LIMIT 1) ORDER BY seq LIMIT ?2`, id, limit)
}

// CancelledWith returns the claims that were cancelled with a turn.
func (t Claims) CancelledWith(turn TurnKey) []Claim {
	return all(t.tx, (*Claim).columns, `SELECT `+claimColumns+` FROM claims WHERE turn = ? AND state = 10 AND turn != ''`, turn)
}

// UntoldCancelled returns the claims that were cancelled between two times, and whose authors have not been told.
func (t Claims) UntoldCancelled(from, to Millis) []Claim {
	return all(t.tx, (*Claim).columns, `SELECT `+claimColumns+` FROM claims INDEXED BY cancelled_claims
		WHERE state = 10 AND queued_at != 0 AND updated_at BETWEEN ? AND ? ORDER BY seq`, from, to)
}

// CountChangedSince counts the claims that were made or moved since a time.
func (t Claims) CountChangedSince(since Millis) int {
	return value[int](t.tx, `SELECT count(*) FROM claims WHERE updated_at >= ?`, since)
}

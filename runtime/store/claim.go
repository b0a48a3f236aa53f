package store

import (
	"slices"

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

// Claim returns the claim on a message, whose state is [Unclaimed] if there is none.
func (tx *Tx) Claim(id nostr.ID) Claim {
	c, _ := first(tx, (*Claim).columns, `SELECT `+claimColumns+` FROM claims WHERE id = ?`, id)
	return c
}

// ClaimState returns the state of the claim on a message.
func (tx *Tx) ClaimState(id nostr.ID) ClaimState {
	return value[ClaimState](tx, `SELECT state FROM claims WHERE id = ?`, id)
}

// ClaimOutline is [Tx.Claim] with only the state and the role, which is much quicker to read.
func (tx *Tx) ClaimOutline(id nostr.ID) Claim {
	c, _ := first(tx, func(c *Claim) []any { return []any{&c.State, &c.Role} }, `SELECT state, role FROM claims WHERE id = ?`, id)
	return c
}

// PutClaim adds, changes or, for the state [Unclaimed], deletes a claim. A claim that is changed
// keeps its place in the queue. It does not check the move: see runtime/buzz/claims.go.
func (tx *Tx) PutClaim(c Claim) {
	switch c.State {
	case Unclaimed:
		tx.exec(`DELETE FROM claims WHERE id = ?`, c.ID)
		return
	case Settled:
		c.Body = nil
	}
	tx.exec(`INSERT INTO claims (`+claimColumns+`, updated_at) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE
		SET conversation = excluded.conversation, state = excluded.state, turn = excluded.turn, queued_at = excluded.queued_at,
		retry_at = excluded.retry_at, body = excluded.body, updated_at = excluded.updated_at`,
		append(c.columns(), now())...)
}

// OpenClaims returns a conversation's open claims in order of arrival.
func (tx *Tx) OpenClaims(id ConversationID) []Claim {
	return all(tx, (*Claim).columns, `SELECT `+claimColumns+` FROM claims WHERE conversation = ? AND state < 10 ORDER BY seq`, id)
}

// LatestClaims returns up to limit of a conversation's claims in any state, newest first. It has no index to go by.
func (tx *Tx) LatestClaims(id ConversationID, limit int) []Claim {
	return all(tx, (*Claim).columns, `SELECT `+claimColumns+` FROM claims WHERE conversation = ? ORDER BY seq DESC LIMIT ?`, id, limit)
}

// ConversationsIn returns the conversations of a channel that have had a request. It has no index to go by.
func ConversationsIn(tx *Tx, channel nostr.ChannelID) []ConversationID {
	return column[ConversationID](tx, `SELECT DISTINCT conversation FROM claims WHERE channel = ? AND role = ?`, channel, RequestRole)
}

// HasOpenClaims reports whether a conversation has an open claim.
func (tx *Tx) HasOpenClaims(id ConversationID) bool {
	return value[bool](tx, `SELECT 1 FROM claims WHERE conversation = ? AND state < 10 LIMIT 1`, id)
}

// HasOpenClaimIn reports whether one of a conversation's threads has an open claim.
func (tx *Tx) HasOpenClaimIn(id ConversationID, thread nostr.ID) bool {
	return value[bool](tx, `SELECT 1 FROM claims WHERE conversation = ? AND state < 10 AND thread = ? LIMIT 1`, id, thread)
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
func (tx *Tx) CancelledClaims(turn TurnKey) []Claim {
	return all(tx, (*Claim).columns, `SELECT `+claimColumns+` FROM claims WHERE turn = ? AND state = 10 AND turn != ''`, turn)
}

// UntoldCancelledClaims returns the claims that were cancelled between two times, and whose authors have not been told.
func (tx *Tx) UntoldCancelledClaims(from, to Millis) []Claim {
	return all(tx, (*Claim).columns, `SELECT `+claimColumns+` FROM claims INDEXED BY cancelled_claims
		WHERE state = 10 AND queued_at != 0 AND updated_at BETWEEN ? AND ? ORDER BY seq`, from, to)
}

// HasClaimAwaitingTurn reports whether a claim has waited since a time in a conversation that has no open turn.
func (tx *Tx) HasClaimAwaitingTurn(since Millis) bool {
	return value[bool](tx, `SELECT 1 FROM claims INDEXED BY open_claims
		WHERE state < 10 AND queued_at <= ? AND conversation NOT IN (SELECT conversation FROM turns) LIMIT 1`, since)
}

// Unfinished is a conversation that has an open claim or an open turn.
type Unfinished struct {
	Conversation ConversationID
	Channel      nostr.ChannelID // "" if it has only a turn
	RetryAt      Millis
}

// Unfinished returns those conversations: the ones with an open turn, and then the ones with the oldest claims.
func (tx *Tx) Unfinished() []Unfinished {
	return all(tx, func(u *Unfinished) []any { return []any{&u.Conversation, &u.Channel, &u.RetryAt} },
		`SELECT conversation, max(channel), max(retry_at) FROM (
			SELECT conversation, channel, retry_at, seq FROM claims INDEXED BY open_claims WHERE state < 10
			UNION ALL SELECT conversation, '', 0, 0 FROM turns)
		GROUP BY conversation ORDER BY min(seq)`)
}

// IsUnderWay reports whether a conversation has a started turn that does not wait for the backend to come back.
func (tx *Tx) IsUnderWay(id ConversationID) bool {
	return value[bool](tx, `SELECT 1 FROM turns WHERE conversation = ?1 AND phase = ?2
		AND NOT EXISTS (SELECT 1 FROM claims WHERE conversation = ?1 AND state < 10 AND state = ?3 AND retry_at != 0)`, id, Started, Taken)
}

// WaitingClaims returns the oldest claim of each thread that has waited since before a time, has
// no turn under way in its conversation, and has no post that says so.
func (tx *Tx) WaitingClaims(before Millis) []Claim {
	claims := all(tx, (*Claim).columns, `SELECT `+claimColumns+` FROM claims c INDEXED BY open_claims WHERE state < 10 AND queued_at <= ?
		AND NOT EXISTS (SELECT 1 FROM status_posts WHERE conversation = c.conversation AND thread = c.thread AND purpose = ?)
		GROUP BY conversation, thread ORDER BY min(seq)`, before, WaitingPost)
	return slices.DeleteFunc(claims, func(c Claim) bool { return tx.IsUnderWay(c.Conversation) })
}

// CountClaimsChangedSince counts the claims that were made or moved since a time.
func (tx *Tx) CountClaimsChangedSince(since Millis) int {
	return value[int](tx, `SELECT count(*) FROM claims WHERE updated_at >= ?`, since)
}

// CountQueued counts the claims that no turn has taken yet.
func (tx *Tx) CountQueued() int {
	return value[int](tx, `SELECT count(*) FROM claims INDEXED BY open_claims WHERE state < 10 AND state = ?`, Queued)
}

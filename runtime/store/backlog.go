package store

import (
	"slices"

	"buzz-hermes-acp/runtime/nostr"
)

// Backlog is the work that waits or runs, over all conversations.
type Backlog struct{ tx *Tx }

// BacklogIn returns the [Backlog] of a transaction.
func BacklogIn(tx *Tx) Backlog { return Backlog{tx} }

// HasClaimAwaitingTurn reports whether a claim has waited since a time in a conversation that has no open turn.
func (t Backlog) HasClaimAwaitingTurn(since Millis) bool {
	return value[bool](t.tx, `SELECT 1 FROM claims INDEXED BY open_claims
		WHERE state < 10 AND queued_at <= ? AND conversation NOT IN (SELECT conversation FROM turns) LIMIT 1`, since)
}

// Unfinished is a conversation that has an open claim or an open turn.
type Unfinished struct {
	Conversation ConversationID
	Channel      nostr.ChannelID // "" if it has only a turn
	RetryAt      Millis
}

// Conversations returns the unfinished conversations: the ones with an open turn, and then the ones with the oldest claims.
func (t Backlog) Conversations() []Unfinished {
	return all(t.tx, func(u *Unfinished) []any { return []any{&u.Conversation, &u.Channel, &u.RetryAt} },
		`SELECT conversation, max(channel), max(retry_at) FROM (
			SELECT conversation, channel, retry_at, seq FROM claims INDEXED BY open_claims WHERE state < 10
			UNION ALL SELECT conversation, '', 0, 0 FROM turns)
		GROUP BY conversation ORDER BY min(seq)`)
}

// IsUnderWay reports whether a conversation has a started turn that does not wait for the backend to come back.
func (t Backlog) IsUnderWay(id ConversationID) bool {
	return value[bool](t.tx, `SELECT 1 FROM turns WHERE conversation = ?1 AND phase = ?2
		AND NOT EXISTS (SELECT 1 FROM claims WHERE conversation = ?1 AND state < 10 AND state = ?3 AND retry_at != 0)`, id, Started, Taken)
}

// WaitingClaims returns the oldest claim of each thread that has waited since before a time, has
// no turn under way in its conversation, and has no post that says so.
func (t Backlog) WaitingClaims(before Millis) []Claim {
	claims := all(t.tx, (*Claim).columns, `SELECT `+claimColumns+` FROM claims c INDEXED BY open_claims WHERE state < 10 AND queued_at <= ?
		AND NOT EXISTS (SELECT 1 FROM status_posts WHERE conversation = c.conversation AND thread = c.thread AND purpose = ?)
		GROUP BY conversation, thread ORDER BY min(seq)`, before, WaitingPost)
	return slices.DeleteFunc(claims, func(c Claim) bool { return t.IsUnderWay(c.Conversation) })
}

// CountQueued counts the claims that no turn has taken yet.
func (t Backlog) CountQueued() int {
	return value[int](t.tx, `SELECT count(*) FROM claims INDEXED BY open_claims WHERE state < 10 AND state = ?`, Queued)
}

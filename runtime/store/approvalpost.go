package store

import (
	"time"

	"buzz-hermes-acp/runtime/nostr"
)

// PostedApproval is a post that asks for approval. Unlike its [StatusPost] it is kept after it has closed,
// so that a late answer is known for what it is.
type PostedApproval struct {
	Event        nostr.ID
	Conversation ConversationID // of the turn that asks
	Channel      nostr.ChannelID
	Thread       nostr.ID // its root
	DM           bool
	Copy         bool   // it repeats a request in a direct message with an approver
	Code         string // a request and its copies share it
	Date         nostr.Timestamp
	ClosedDate   nostr.Timestamp // zero while it is open
	Answered     bool
}

func (p *PostedApproval) columns() []any {
	return []any{&p.Event, &p.Conversation, &p.Channel, &p.Thread, &p.DM, &p.Copy, &p.Code, &p.Date, &p.ClosedDate, &p.Answered}
}

// ApprovalPosts is the table of the posts that ask for approval in Buzz.
type ApprovalPosts struct{ tx *Tx }

// ApprovalPostsIn returns a transaction's posts on approvals.
func ApprovalPostsIn(tx *Tx) ApprovalPosts { return ApprovalPosts{tx} }

// Add stores a post, unless it is known.
func (a ApprovalPosts) Add(p PostedApproval) {
	a.tx.exec(`INSERT OR IGNORE INTO posted_approvals VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`, p.columns()...)
}

// In returns the posts in a channel: the open ones, and then the others from the last to close.
func (a ApprovalPosts) In(channel nostr.ChannelID) []PostedApproval {
	return all(a.tx, (*PostedApproval).columns,
		`SELECT * FROM posted_approvals WHERE channel = ? ORDER BY closed_date != 0, closed_date DESC, rowid DESC`, channel)
}

// MarkAnswered records that an approver has answered the request with a code.
func (a ApprovalPosts) MarkAnswered(id ConversationID, code string) {
	a.tx.exec(`UPDATE posted_approvals SET answered = 1 WHERE conversation = ? AND code = ?`, id, code)
}

// Close records that the request with a code takes no more answers.
func (a ApprovalPosts) Close(id ConversationID, code string) {
	a.tx.exec(`UPDATE posted_approvals SET closed_date = ? WHERE conversation = ? AND code = ? AND closed_date = 0`, nostr.Now(), id, code)
}

func (a ApprovalPosts) prune(before time.Time) {
	a.tx.exec(`DELETE FROM posted_approvals WHERE date < ?1 AND closed_date < ?1
		AND conversation NOT IN (SELECT conversation FROM follow_ups WHERE kind = ?2 AND NOT ended)`, before.Unix(), Hire)
}

// ApprovalHints is the table of the hints that people have been given about answers that did not count.
type ApprovalHints struct{ tx *Tx }

// ApprovalHintsIn returns the [ApprovalHints] of a transaction.
func ApprovalHintsIn(tx *Tx) ApprovalHints { return ApprovalHints{tx} }

// Add records that the hint with a key is given.
func (h ApprovalHints) Add(key string) {
	h.tx.exec(`INSERT OR IGNORE INTO approval_hints VALUES (?, ?)`, key, now())
}

// Has reports whether the hint with a key has been given.
func (h ApprovalHints) Has(key string) bool {
	return value[bool](h.tx, `SELECT 1 FROM approval_hints WHERE key = ?`, key)
}

func (h ApprovalHints) prune(before time.Time) {
	h.tx.exec(`DELETE FROM approval_hints WHERE given_at < ?`, before.UnixMilli())
}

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

// ApprovalPosts reads and writes what a transaction has about the posts on approvals in Buzz.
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

// AddHint records that the hint with a key is given, and reports false if it was given before.
func (a ApprovalPosts) AddHint(key string) bool {
	return a.tx.exec(`INSERT OR IGNORE INTO approval_hints VALUES (?, ?)`, key, now()) > 0
}

// HasHint reports whether the hint with a key has been given.
func (a ApprovalPosts) HasHint(key string) bool {
	return value[bool](a.tx, `SELECT 1 FROM approval_hints WHERE key = ?`, key)
}

// AddCovered keeps a command that a grant covered, until its conversation has been shown it.
func (a ApprovalPosts) AddCovered(id ConversationID, body []byte) {
	a.tx.exec(`INSERT INTO covered_commands (conversation, body) VALUES (?, ?)`, id, body)
}

// TakeCovered removes and returns what [ApprovalPosts.AddCovered] has kept, oldest first.
func (a ApprovalPosts) TakeCovered(id ConversationID) [][]byte {
	bodies := column[[]byte](a.tx, `SELECT body FROM covered_commands WHERE conversation = ? ORDER BY seq`, id)
	a.tx.exec(`DELETE FROM covered_commands WHERE conversation = ?`, id)
	return bodies
}

func (a ApprovalPosts) prune(before time.Time) {
	a.tx.exec(`DELETE FROM posted_approvals WHERE date < ?1 AND closed_date < ?1
		AND conversation NOT IN (SELECT conversation FROM follow_ups WHERE kind = ?2 AND NOT ended)`, before.Unix(), Hire)
	a.tx.exec(`DELETE FROM approval_hints WHERE given_at < ?`, before.UnixMilli())
}

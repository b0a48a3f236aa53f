package store

import "buzz-hermes-acp/runtime/nostr"

// Purpose says what a [StatusPost] shows. The numbers are part of the file's format.
type Purpose int

// The purposes of a status post.
const (
	ProgressPost Purpose = 1
	ApprovalPost Purpose = 2
	FailurePost  Purpose = 3
	ReactionPost Purpose = 4
	WaitingPost  Purpose = 5
	QuestionPost Purpose = 6
	// ApprovalCopyPost repeats an ApprovalPost in a direct message.
	ApprovalCopyPost Purpose = 7
)

// StatusPost is an event of ours that has to be edited or removed later, by whichever process is there.
type StatusPost struct {
	Event        nostr.ID
	Conversation ConversationID
	Thread       nostr.ID // its root
	Purpose      Purpose
	Confirmed    bool // the relay has said that it has the event
	Body         []byte
}

func (p *StatusPost) columns() []any {
	return []any{&p.Event, &p.Conversation, &p.Thread, &p.Purpose, &p.Confirmed, &p.Body}
}

// PutStatusPost adds or changes a status post.
func (tx *Tx) PutStatusPost(p StatusPost) {
	tx.exec(`INSERT OR REPLACE INTO status_posts (event, conversation, thread, purpose, confirmed, body, updated_at) VALUES (?, ?, ?, ?, ?, ?, ?)`,
		append(p.columns(), now())...)
}

// ConfirmStatusPost records that the relay has a status post, if that is still stored.
func (tx *Tx) ConfirmStatusPost(event nostr.ID) {
	tx.exec(`UPDATE status_posts SET confirmed = 1 WHERE event = ?`, event)
}

// StatusPosts returns a conversation's status posts.
func (tx *Tx) StatusPosts(id ConversationID) []StatusPost {
	return all(tx, (*StatusPost).columns, `SELECT event, conversation, thread, purpose, confirmed, body FROM status_posts WHERE conversation = ?`, id)
}

// CountStatusPosts counts the status posts with one purpose, over all conversations.
func (tx *Tx) CountStatusPosts(purpose Purpose) int {
	return value[int](tx, `SELECT count(*) FROM status_posts WHERE purpose = ?`, purpose)
}

// CountPolledPosts counts the requests for approval and the questions, which wait for a person's response.
func (tx *Tx) CountPolledPosts() int {
	return tx.CountStatusPosts(ApprovalPost) + tx.CountStatusPosts(QuestionPost)
}

// OldestStatusPost returns the status post with one purpose that has gone longest without a change, or "".
func (tx *Tx) OldestStatusPost(purpose Purpose) nostr.ID {
	return value[nostr.ID](tx, `SELECT event FROM status_posts WHERE purpose = ? ORDER BY updated_at LIMIT 1`, purpose)
}

// DeleteStatusPost forgets a status post.
func (tx *Tx) DeleteStatusPost(event nostr.ID) {
	tx.exec(`DELETE FROM status_posts WHERE event = ?`, event)
}

// CountProgressPostsIn counts the status messages of the turns in a channel.
func (tx *Tx) CountProgressPostsIn(channel nostr.ChannelID) int {
	return value[int](tx, `SELECT count(*) FROM status_posts WHERE purpose = ? AND CAST(body AS TEXT) ->> '$.place.channel' = ?`, ProgressPost, channel)
}

// StatusDebtEnds returns when the calls that status messages have made will have been paid for by waiting.
func (tx *Tx) StatusDebtEnds() Millis {
	return value[Millis](tx, `SELECT debt_ends_at FROM status_allowance`)
}

// SetStatusDebtEnds changes [Tx.StatusDebtEnds].
func (tx *Tx) SetStatusDebtEnds(at Millis) {
	tx.exec(`INSERT OR REPLACE INTO status_allowance VALUES (1, ?)`, at)
}

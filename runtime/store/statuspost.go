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

// StatusPosts is the table of status posts, and the allowance that status messages share.
type StatusPosts struct{ tx *Tx }

// StatusPostsIn returns the [StatusPosts] of a transaction.
func StatusPostsIn(tx *Tx) StatusPosts { return StatusPosts{tx} }

// Put adds or changes a status post.
func (t StatusPosts) Put(p StatusPost) {
	t.tx.exec(`INSERT OR REPLACE INTO status_posts (event, conversation, thread, purpose, confirmed, body, updated_at) VALUES (?, ?, ?, ?, ?, ?, ?)`,
		append(p.columns(), now())...)
}

// Confirm records that the relay has a status post, if that is still stored.
func (t StatusPosts) Confirm(event nostr.ID) {
	t.tx.exec(`UPDATE status_posts SET confirmed = 1 WHERE event = ?`, event)
}

// OfConversation returns a conversation's status posts.
func (t StatusPosts) OfConversation(id ConversationID) []StatusPost {
	return all(t.tx, (*StatusPost).columns, `SELECT event, conversation, thread, purpose, confirmed, body FROM status_posts WHERE conversation = ?`, id)
}

// Count counts the status posts with one purpose, over all conversations.
func (t StatusPosts) Count(purpose Purpose) int {
	return value[int](t.tx, `SELECT count(*) FROM status_posts WHERE purpose = ?`, purpose)
}

// CountPolled counts the requests for approval and the questions, which wait for a person's response.
func (t StatusPosts) CountPolled() int {
	return t.Count(ApprovalPost) + t.Count(QuestionPost)
}

// Oldest returns the status post with one purpose that has gone longest without a change, or "".
func (t StatusPosts) Oldest(purpose Purpose) nostr.ID {
	return value[nostr.ID](t.tx, `SELECT event FROM status_posts WHERE purpose = ? ORDER BY updated_at LIMIT 1`, purpose)
}

// Delete forgets a status post.
func (t StatusPosts) Delete(event nostr.ID) {
	t.tx.exec(`DELETE FROM status_posts WHERE event = ?`, event)
}

// CountProgressIn counts the status messages of the turns in a channel.
func (t StatusPosts) CountProgressIn(channel nostr.ChannelID) int {
	return value[int](t.tx, `SELECT count(*) FROM status_posts WHERE purpose = ? AND CAST(body AS TEXT) ->> '$.place.channel' = ?`, ProgressPost, channel)
}

// DebtEnds returns when the calls that status messages have made will have been paid for by waiting.
func (t StatusPosts) DebtEnds() Millis {
	return value[Millis](t.tx, `SELECT debt_ends_at FROM status_allowance`)
}

// SetDebtEnds changes [StatusPosts.DebtEnds].
func (t StatusPosts) SetDebtEnds(at Millis) {
	t.tx.exec(`INSERT OR REPLACE INTO status_allowance VALUES (1, ?)`, at)
}

package status

import (
	"fmt"
	"time"

	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/store"
)

// Failure is why some requests get no answer.
type Failure struct {
	Place    message.Place
	Text     string
	Requests int
	Notify   []nostr.PubKey
	Tags     nostr.Tags // for a new notice
	// Attempted is as in [message.Draft]. If an earlier notice is edited, the edit names them.
	Attempted []message.Request
}

// PostFailure queues a failure notice. That has no trigger tag, since it invites another try. If the
// thread has just been told the same, the earlier notice is edited instead. At a channel's top level
// nobody would see that edit.
func (s *Poster) PostFailure(tx *store.Tx, id store.ConversationID, f Failure) {
	text := "⚠️ " + f.Text
	for _, row := range store.StatusPostsIn(tx).OfConversation(id) {
		p := message.Decode[Post](row.Body)
		inSight := p.Place.SameThread(f.Place) && !f.Place.AtChannelTop()
		if row.Purpose == store.FailurePost && p.Text == text && inSight && time.Since(p.Event.CreatedAt.Time()) < message.FoldWindow {
			p.Count += f.Requests
			edit := message.Edit(&p.Event, withCount(text, p.Count))
			edit.Tags = append(edit.Tags, message.AttemptedTags(f.Attempted)...)
			edit.CreatedAt = max(edit.CreatedAt, p.EditedAt+1) // clients show the edit with the latest date
			p.EditedAt = edit.CreatedAt
			save(tx, id, store.FailurePost, p)
			s.opts.Outbox.EnqueueRevision(tx, id, f.Place, edit)
			return
		}
	}
	ForgetFailures(tx, id)
	notice := s.opts.Signer.SignDraft(message.Draft{
		Place: f.Place, Text: withCount(text, f.Requests), Notify: f.Notify, Attempted: f.Attempted,
		Tags: append(nostr.Tags{message.NoticeTag(message.FailureNotice), message.NonceTag()}, f.Tags...),
	})
	s.opts.Outbox.Enqueue(tx, id, notice)
	save(tx, id, store.FailurePost, Post{Event: notice.Parts[0], Place: f.Place, Text: text, Count: f.Requests})
}

func withCount(notice string, requests int) string {
	if requests < 2 {
		return notice
	}
	return fmt.Sprintf("%s\n\nThis applies to the last %d messages to me here.", notice, requests)
}

// ForgetFailures makes the conversation's next failure notice a message of its own.
func ForgetFailures(tx *store.Tx, id store.ConversationID) {
	for _, row := range store.StatusPostsIn(tx).OfConversation(id) {
		if row.Purpose == store.FailurePost {
			store.StatusPostsIn(tx).Delete(row.Event)
		}
	}
}

package status

import (
	"context"
	"slices"

	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay"
	"buzz-hermes-acp/runtime/store"
)

// ShowWaiting tells a thread that its requests wait for the backend, unless some process has done so
// or they have stopped waiting. That replaces the thread's status message. After an error it should be called again.
func (s *Poster) ShowWaiting(ctx context.Context, id store.ConversationID, p message.Place, text string) error {
	post, due := Post{Place: p, Event: s.opts.Signer.Sign(p.Event("⏳ "+text, message.NoticeTag("waiting"), message.NonceTag()))}, false
	if err := s.opts.Store.Write(func(tx *store.Tx) {
		due = !store.BacklogIn(tx).IsUnderWay(id) && store.ClaimsIn(tx).HasOpenIn(id, p.Thread.Root) && !showsWaiting(tx, id, p.Thread.Root)
		if due {
			s.clearProgress(tx, id, p)
			save(tx, id, store.WaitingPost, post)
		}
	}); err != nil || !due {
		return err
	}
	err := s.send(ctx, id, post)
	if relay.IsFinal(err) {
		// The post is kept on record as if it were there, so that it is not tried again and again.
		return s.opts.Store.Write(func(tx *store.Tx) { save(tx, id, store.WaitingPost, post); s.ClearFinished(tx, id) })
	} else if err != nil {
		_ = s.opts.Store.Write(func(tx *store.Tx) { s.ClearWaiting(tx, id, p) }) // otherwise it goes with its requests
	}
	return err
}

// showsWaiting reports whether a thread has been told that it waits.
func showsWaiting(tx *store.Tx, id store.ConversationID, thread nostr.ID) bool {
	return slices.ContainsFunc(store.StatusPostsIn(tx).OfConversation(id), func(row store.StatusPost) bool {
		return row.Purpose == store.WaitingPost && row.Thread == thread
	})
}

// ClearWaiting removes the message that says that a thread waits.
func (s *Poster) ClearWaiting(tx *store.Tx, id store.ConversationID, p message.Place) {
	for _, row := range store.StatusPostsIn(tx).OfConversation(id) {
		if row.Purpose == store.WaitingPost && row.Thread == p.Thread.Root {
			s.retract(tx, row, "")
		}
	}
}

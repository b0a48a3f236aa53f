// Package status shows what the agent is doing: 👀, typing, progress, requests for approval and
// failures. Each post that must be changed or removed later is stored first, so that whichever
// process closes the turn can clear it away.
package status

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/buzz/outbox"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay"
	"buzz-hermes-acp/runtime/retry"
	"buzz-hermes-acp/runtime/store"
)

const (
	// postTimeout is how long a post is retried. A later one would mislead.
	postTimeout = 10 * time.Second

	// Expired ends a request for approval that nobody answered.
	Expired = "⌛ Expired: the command was not run."
)

// Options configure a [Poster]. All are required but the flags.
type Options struct {
	Store  *store.Store
	Relay  *relay.Client
	Signer *message.Signer
	Outbox *outbox.Outbox
	// Signals shows 👀 and typing, which the harness otherwise does.
	Signals bool
	// SharedQuota says that other processes use the relay's quota, unseen by Relay's pacing.
	SharedQuota bool
	Log         *slog.Logger
}

// Poster posts and retracts status posts. It is safe for concurrent use.
type Poster struct{ opts Options }

// New returns a poster. It does no I/O.
func New(opts Options) *Poster { return &Poster{opts} }

// Post is an event of ours that will be edited or removed. Its JSON is part of the state's format.
type Post struct {
	Event nostr.Event   `json:"event"`
	Place message.Place `json:"place"`
	Text  string        `json:"text,omitempty"` // the part that an edit keeps
	// Question belongs to a request for approval or to a question of the model's, and Answering only to the latter.
	Question  Question  `json:"question,omitzero"`
	Answering Answering `json:"answering,omitzero"`
	// Saved belongs to a turn's status message.
	Saved SavedProgress `json:"work,omitzero"`
	// Count belongs to a failure: how many messages it stands for.
	Count int `json:"count,omitempty"`
	// EditedAt is the date of its last edit, or of the last attempt to send it.
	EditedAt nostr.Timestamp `json:"edited_at,omitempty"`
}

// Question is what another process needs to go on with a post that waits for a person.
type Question struct {
	Request string `json:"request,omitempty"` // stands for the backend's request and its command; "" if it has no id
	Code    string `json:"code"`
	Expires int64  `json:"expires"` // in Unix milliseconds
	// Closing, if set, says that a yes or an answer is being sent. It is the last line if nobody learns what came of that.
	Closing string `json:"closing,omitempty"`
}

// Approvals returns a conversation's open requests for approval.
func Approvals(tx *store.Tx, id store.ConversationID) []Post {
	return openPosts(tx, id, store.ApprovalPost)
}

// Copies returns the open posts that repeat the request for approval with a code in direct messages.
func Copies(tx *store.Tx, id store.ConversationID, code string) []Post {
	return slices.DeleteFunc(openPosts(tx, id, store.ApprovalCopyPost), func(p Post) bool { return p.Question.Code != code })
}

// UpdateQuestion stores the changed question of a post, unless the post has been retracted.
func UpdateQuestion(tx *store.Tx, id store.ConversationID, p Post) {
	for _, row := range store.StatusPostsIn(tx).OfConversation(id) {
		if row.Event == p.Event.ID {
			row.Body = message.Encode(p)
			store.StatusPostsIn(tx).Put(row)
		}
	}
}

// Republish sends a stored post again, unless the relay is known to have it.
func (s *Poster) Republish(ctx context.Context, id store.ConversationID, purpose store.Purpose, p Post) error {
	if confirmed, err := s.isConfirmed(id, p.Event.ID); confirmed || err != nil {
		return err
	}
	return s.Publish(ctx, id, purpose, p)
}

func (s *Poster) isConfirmed(id store.ConversationID, event nostr.ID) (confirmed bool, err error) {
	err = s.opts.Store.Read(func(tx *store.Tx) {
		confirmed = slices.ContainsFunc(store.StatusPostsIn(tx).OfConversation(id), func(row store.StatusPost) bool { return row.Event == event && row.Confirmed })
	})
	return confirmed, err
}

func save(tx *store.Tx, id store.ConversationID, purpose store.Purpose, p Post) {
	store.StatusPostsIn(tx).Put(store.StatusPost{
		Event: p.Event.ID, Conversation: id, Thread: p.Place.Thread.Root, Purpose: purpose, Body: message.Encode(p),
	})
}

// Publish stores a post and then sends it, now or not at all. It bypasses the outbox.
func (s *Poster) Publish(ctx context.Context, id store.ConversationID, purpose store.Purpose, p Post) error {
	if err := s.opts.Store.Write(func(tx *store.Tx) { save(tx, id, purpose, p) }); err != nil {
		return err
	}
	return s.send(ctx, id, p)
}

func (s *Poster) send(ctx context.Context, id store.ConversationID, p Post) error {
	err := retry.Run(ctx, relay.RetryPolicy(postTimeout), func() error { return s.opts.Relay.Publish(ctx, p.Event) })
	s.recordResult(id, p.Event.ID, err)
	return err
}

// recordResult stores whether the relay has a post, if the result of sending it tells. The post may
// have been retracted meanwhile. One whose fate stays unknown is looked for before it is removed.
func (s *Poster) recordResult(id store.ConversationID, event nostr.ID, result error) {
	arrived := result == nil
	if !arrived && !relay.IsFinal(result) && !errors.Is(result, relay.ErrNoBudget) {
		return
	}
	err := s.opts.Store.Write(func(tx *store.Tx) {
		if arrived {
			store.StatusPostsIn(tx).Confirm(event)
		} else {
			store.StatusPostsIn(tx).Delete(event)
		}
		s.opts.Outbox.ResolveTarget(tx, id, event, arrived)
	})
	if err != nil {
		s.opts.Log.Debug("cannot record that a status post was sent", "err", err)
	}
}

// Conclude adds a last line to a post's text, unless the post has been retracted already.
func (s *Poster) Conclude(tx *store.Tx, id store.ConversationID, event nostr.ID, line string) {
	for _, row := range store.StatusPostsIn(tx).OfConversation(id) {
		if row.Event == event {
			s.retract(tx, row, line)
		}
	}
}

// retract forgets a post, and queues the edit that adds a last line to it or, with no line, its deletion.
func (s *Poster) retract(tx *store.Tx, row store.StatusPost, line string) {
	p := message.Decode[Post](row.Body)
	change := message.Deletion(&p.Event)
	if line != "" {
		change = message.Edit(&p.Event, p.Text+"\n\n"+line)
	}
	store.StatusPostsIn(tx).Delete(row.Event)
	s.opts.Outbox.EnqueueCleanup(tx, row.Conversation, outbox.Cleanup{
		Place: p.Place, Change: change, Target: &p.Event, Confirmed: row.Confirmed, LastSent: p.EditedAt,
	})
	if row.Purpose == store.ApprovalPost {
		store.ApprovalPostsIn(tx).Close(row.Conversation, p.Question.Code)
		for _, repeated := range Copies(tx, row.Conversation, p.Question.Code) {
			s.Conclude(tx, row.Conversation, repeated.Event.ID, line)
		}
	}
}

// ClearTurn retracts what a turn posted, once it is over. Its status message stays if its requests go on in another turn.
func (s *Poster) ClearTurn(tx *store.Tx, id store.ConversationID) {
	s.CloseModelQuestions(tx, id)
	for _, p := range Approvals(tx, id) {
		s.Conclude(tx, id, p.Event.ID, cmp.Or(p.Question.Closing, Expired))
	}
	s.ClearForTakeover(tx, id)
}

// ClearForTakeover is [Poster.ClearTurn] for a turn that is taken over. Its requests for approval stay open,
// except those that name no request of the backend's, since an answer to them could reach none.
func (s *Poster) ClearForTakeover(tx *store.Tx, id store.ConversationID) {
	for _, p := range Approvals(tx, id) {
		if p.Question.Request == "" {
			s.Conclude(tx, id, p.Event.ID, cmp.Or(p.Question.Closing, Expired))
		}
	}
	s.ClearFinished(tx, id)
}

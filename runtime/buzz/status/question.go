package status

import (
	"cmp"
	"context"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay"
	"buzz-hermes-acp/runtime/retry"
	"buzz-hermes-acp/runtime/store"
)

// Unanswered ends a question of the model's that nobody answered.
const Unanswered = "⌛ Closed without an answer."

// Answering is what any process needs to recognise the answer to a question of the model's, and that
// answer once there is one. Its JSON is part of the state's format.
type Answering struct {
	People   []nostr.PubKey `json:"people"` // who may answer
	Choices  []string       `json:"choices,omitempty"`
	Multiple bool           `json:"multiple,omitempty"`
	// An answer is dated Since or later, and is none of Earlier, which were written before the question.
	Since   nostr.Timestamp `json:"since"`
	Earlier []nostr.ID      `json:"earlier,omitempty"`
	// Paused says that an attempt to post the question has failed, and that the next has not begun.
	Paused bool `json:"paused,omitempty"`

	By    nostr.PubKey  `json:"by,omitempty"`
	Reply runtime.Reply `json:"reply,omitempty"`
}

// ModelQuestions returns a conversation's open posts that hold a question of the model's.
func ModelQuestions(tx *store.Tx, id store.ConversationID) []Post {
	return openPosts(tx, id, store.QuestionPost)
}

// ModelQuestion returns one of [ModelQuestions], if it is still open.
func ModelQuestion(tx *store.Tx, id store.ConversationID, event nostr.ID) (Post, bool) {
	for _, p := range ModelQuestions(tx, id) {
		if p.Event.ID == event {
			return p, true
		}
	}
	return Post{}, false
}

func openPosts(tx *store.Tx, id store.ConversationID, purpose store.Purpose) (posts []Post) {
	for _, row := range store.StatusPostsIn(tx).OfConversation(id) {
		if row.Purpose == purpose {
			posts = append(posts, message.Decode[Post](row.Body))
		}
	}
	return posts
}

// CloseModelQuestions ends the posts of [ModelQuestions], for which no backend waits any more.
func (s *Poster) CloseModelQuestions(tx *store.Tx, id store.ConversationID) {
	for _, p := range ModelQuestions(tx, id) {
		s.Conclude(tx, id, p.Event.ID, cmp.Or(p.Question.Closing, Unanswered))
	}
}

// PublishQuestion stores a question of the model's, unless it is stored, and sends it, unless the relay has it.
// Only the first attempt is made at once. Any other waits until beforeResend succeeds, or fails for good.
func (s *Poster) PublishQuestion(ctx context.Context, id store.ConversationID, p Post, beforeResend func() error) error {
	var resend bool
	if err := s.opts.Store.Write(func(tx *store.Tx) {
		if _, resend = ModelQuestion(tx, id, p.Event.ID); !resend {
			save(tx, id, store.QuestionPost, p)
		}
	}); err != nil {
		return err
	}
	err := retry.Run(ctx, relay.RetryPolicy(postTimeout), func() error {
		if confirmed, _ := s.isConfirmed(id, p.Event.ID); confirmed { // a repeat does no harm
			return nil
		}
		if resend {
			if err := beforeResend(); err != nil && !relay.IsFinal(err) {
				return err
			}
			s.setPaused(id, p.Event.ID, false)
		}
		resend = true
		err := s.opts.Relay.Publish(ctx, p.Event)
		if err != nil {
			s.setPaused(id, p.Event.ID, true)
		}
		return err
	})
	if err != nil {
		if arrived, _ := s.HasArrived(ctx, id, &p.Event); arrived { // only its confirmation was lost
			return nil
		}
	}
	s.recordResult(id, p.Event.ID, err)
	return err
}

func (s *Poster) setPaused(id store.ConversationID, event nostr.ID, paused bool) {
	err := s.opts.Store.Write(func(tx *store.Tx) {
		if p, open := ModelQuestion(tx, id, event); open {
			p.Answering.Paused = paused
			UpdateQuestion(tx, id, p)
		}
	})
	if err != nil {
		s.opts.Log.Debug("cannot record an attempt to post a question", "err", err)
	}
}

// HasArrived reports whether the relay has a stored question now. It asks the relay unless that is known. It asks
// again after a failure only between two attempts to post it, since during one a later reply would not be about now.
func (s *Poster) HasArrived(ctx context.Context, id store.ConversationID, post *nostr.Event) (bool, error) {
	policy := retry.Policy{Attempts: 1}
	_ = s.opts.Store.Read(func(tx *store.Tx) { // without it, one attempt is the safe choice
		if p, open := ModelQuestion(tx, id, post.ID); open && p.Answering.Paused {
			policy = relay.RetryPolicy(postTimeout)
		}
	})
	return retry.Do(ctx, policy, func() (bool, error) {
		if confirmed, _ := s.isConfirmed(id, post.ID); confirmed {
			return true, nil
		}
		found, err := s.opts.Relay.Query(ctx, nostr.Filter{IDs: []nostr.ID{post.ID}, Channels: []nostr.ChannelID{post.Channel()}})
		if len(found) > 0 {
			s.recordResult(id, post.ID, nil)
		}
		return len(found) > 0, err
	})
}

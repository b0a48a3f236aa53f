package status

import (
	"context"
	"slices"
	"time"

	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/runtime/wait"
)

const (
	// reactionTimeout is how long 👀 may hold up the next message of its channel.
	reactionTimeout = time.Second
	// typingEvery is within the 8 seconds for which Desktop shows typing.
	typingEvery = 3 * time.Second
)

// Acknowledge puts 👀 on a request that waits or runs, if the quota has room. It stores the reaction
// in tx and sends it when that commits, so a turn that ends first still finds it and removes it.
func (s *Poster) Acknowledge(ctx context.Context, tx *store.Tx, id store.ConversationID, r message.Request) {
	if !s.opts.Signals || r.Corrects != "" || !store.ClaimsIn(tx).State(r.ID).Open() {
		return
	}
	if slices.ContainsFunc(store.StatusPostsIn(tx).OfConversation(id), func(row store.StatusPost) bool { return reactsTo(row) == r.ID }) {
		return
	}
	reaction := message.Reaction(r.Place.Channel, r.ID, "👀")
	reaction.Tags = append(reaction.Tags, r.Place.GuestTags()...)
	p := Post{Place: r.Place, Event: s.opts.Signer.Sign(reaction)}
	save(tx, id, store.ReactionPost, p)
	tx.OnCommit(func() {
		ctx, cancel := context.WithTimeout(ctx, reactionTimeout)
		defer cancel()
		s.recordResult(id, p.Event.ID, s.opts.Relay.PublishBestEffort(ctx, p.Event))
	})
}

// ClearFinished takes 👀 off the conversation's requests that are finished. It removes a status
// message, and stops saying that a thread waits, once all the requests that it is about are.
func (s *Poster) ClearFinished(tx *store.Tx, id store.ConversationID) {
	for _, row := range store.StatusPostsIn(tx).OfConversation(id) {
		if isFinished(tx, row) {
			s.retract(tx, row, "")
		}
	}
}

// isFinished reports whether a post is about requests, and none of them is open.
func isFinished(tx *store.Tx, row store.StatusPost) bool {
	switch row.Purpose {
	case store.ReactionPost:
		return !store.ClaimsIn(tx).State(reactsTo(row)).Open()
	case store.WaitingPost:
		return !store.ClaimsIn(tx).HasOpenIn(row.Conversation, row.Thread)
	case store.ProgressPost:
		return !anyOpen(tx, message.Decode[Post](row.Body).Saved.Requests)
	default:
		return false
	}
}

// reactsTo returns the message that a status post is a reaction to, or "".
func reactsTo(row store.StatusPost) nostr.ID {
	if row.Purpose != store.ReactionPost {
		return ""
	}
	return nostr.ID(message.Decode[Post](row.Body).Event.Tags.Value("e"))
}

// ShowTyping shows that the agent is typing at a place, until ctx ends.
func (s *Poster) ShowTyping(ctx context.Context, p message.Place) {
	for s.opts.Signals {
		typing := p.Event("")
		typing.Kind = nostr.KindTyping
		_ = s.opts.Relay.PublishBestEffort(ctx, s.opts.Signer.Sign(typing)) // the next one is as good
		if !wait.For(ctx, typingEvery) {
			return
		}
	}
}

package approval

import (
	"context"
	"log/slog"
	"slices"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz/directory"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/buzz/poll"
	"buzz-hermes-acp/runtime/buzz/status"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/store"
)

// vote is an approver's answer to one request. The zero value is no answer.
type vote struct {
	Decision
	by  nostr.PubKey
	how runtime.How
}

// ballot reads the responses to one request.
type ballot struct {
	dir       *directory.Directory
	approvers []nostr.PubKey
	poller    *poll.Poller
	replies   *ReplyHandler
	log       *slog.Logger

	id    store.ConversationID
	posts []status.Post // the request, and then its copies
	seen  map[nostr.ID]bool
	// grantor is the request's [runtime.Approval.Grantor].
	grantor func() (by string, found bool)
}

// await returns no vote if ctx ends first.
func (b *ballot) await(ctx context.Context) (v vote) {
	b.poller.Until(ctx, b.id, func() bool {
		v = b.fetch(ctx)
		return v.by != ""
	})
	if v.by != "" {
		b.log.Info("approval decided", "by", v.by, "approved", v.Approve, "request", b.posts[0].Event.ID)
	}
	return v
}

// filters has the approvers' responses apart from the others', so that those cannot crowd them out.
func (b *ballot) filters() []nostr.Filter {
	request := &b.posts[0].Event
	filters := b.dir.MissingPeople(append(slices.Clip(b.approvers), b.dir.Self())...)
	for _, p := range b.posts {
		filters = append(filters, poll.Filters(&p.Event, b.approvers, p.Event.CreatedAt-message.ClockSlack)...)
	}
	return append(filters, poll.BystanderFilters(request)...)
}

// fetch returns the answer that the relay has. If there is none, a grant that was given on another request counts as a yes.
func (b *ballot) fetch(ctx context.Context) vote {
	granted := b.grant() // read before the query, so that the query finds any no that came before the grant
	events, err := b.dir.Query(ctx, b.filters()...)
	if err != nil {
		b.log.Debug("cannot look for an approval", "err", err)
	}
	first := b.count(ctx, events)
	if first.by == "" && err == nil {
		return granted
	}
	return first
}

// count returns the first answer to the request among some events, and deals with the near misses. Among answers
// that are found together, a no wins.
func (b *ballot) count(ctx context.Context, events []nostr.Event) (first vote) {
	for i := range events {
		for _, p := range b.posts {
			r, responds := poll.ResponseTo(&p.Event, &events[i])
			// An approver may be an agent, whose answers to guests say what those like.
			if !responds || r.PubKey == b.dir.Self() || message.IsForGuest(r.Event) {
				continue
			}
			v := b.read(p, r)
			if v.by != "" && (first.by == "" || first.Approve && !v.Approve) {
				first = v
			}
			if !b.seen[r.ID] && (v.by != "" || r.CreatedAt >= p.Event.CreatedAt || r.Emoji != "") {
				b.seen[r.ID] = b.replies.takeResponse(ctx, b.posted(p), p.Place, r, v) == nil
			}
		}
	}
	return first
}

// grant returns the vote that a grant amounts to, if one covers the request.
func (b *ballot) grant() vote {
	if b.grantor == nil {
		return vote{}
	}
	by, found := b.grantor()
	if !found {
		return vote{}
	}
	return vote{Decision: Decision{Approve: true}, by: nostr.PubKey(by), how: runtime.ByGrant}
}

// read returns the vote that a response to a post is, if any.
func (b *ballot) read(p status.Post, r poll.Response) vote {
	v := vote{by: r.PubKey, how: runtime.ByReaction}
	var decides bool
	if r.Emoji != "" {
		v.Decision, decides = parseReaction(r.Emoji)
	} else {
		v.how = runtime.ByReply
		v.Decision, decides = readReply(b.dir, r.Event).decision(b.posted(p))
	}
	if !decides || !slices.Contains(b.approvers, r.PubKey) {
		return vote{}
	}
	if b.posted(p).Copy {
		v.how = runtime.ByDirectMessage
	}
	return v
}

func (b *ballot) posted(p status.Post) store.PostedApproval {
	return store.PostedApproval{
		Event: p.Event.ID, Conversation: b.id, Channel: p.Place.Channel, Thread: p.Place.Thread.Root, DM: p.Place.DM,
		Copy: p.Event.ID != b.posts[0].Event.ID, Code: p.Question.Code, Date: p.Event.CreatedAt,
	}
}

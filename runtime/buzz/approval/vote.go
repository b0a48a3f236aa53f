package approval

import (
	"context"
	"slices"

	"buzz-hermes-acp/runtime"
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
	*Asker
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
		b.opts.Log.Info("approval decided", "by", v.by, "approved", v.Approve, "request", b.posts[0].Event.ID)
	}
	return v
}

// filters has the approvers' responses apart from the others', so that those cannot crowd them out.
func (b *ballot) filters() []nostr.Filter {
	request := &b.posts[0].Event
	filters := b.opts.Directory.MissingPeople(append(slices.Clip(b.opts.Approvers), b.opts.Directory.Self())...)
	for _, p := range b.posts {
		filters = append(filters, poll.Filters(&p.Event, b.opts.Approvers, p.Event.CreatedAt-message.ClockSlack)...)
	}
	return append(filters, poll.BystanderFilters(request)...)
}

// fetch returns the answer that the relay has. If there is none, a grant that was given on another request counts as a yes.
func (b *ballot) fetch(ctx context.Context) vote {
	granted := b.grant() // read before the query, so that the query finds any no that came before the grant
	events, err := b.opts.Directory.Query(ctx, b.filters()...)
	if err != nil {
		b.opts.Log.Debug("cannot look for an approval", "err", err)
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
			if !responds || r.PubKey == b.opts.Directory.Self() || message.IsForGuest(r.Event) {
				continue
			}
			v := b.read(p, r)
			if v.by != "" && (first.by == "" || first.Approve && !v.Approve) {
				first = v
			}
			if !b.seen[r.ID] && (v.by != "" || r.CreatedAt >= p.Event.CreatedAt || r.Emoji != "") {
				b.seen[r.ID] = b.take(ctx, p, r, v) == nil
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
		v.Decision, decides = readReply(b.opts.Directory, r.Event).decision(b.posted(p))
	}
	if !decides || !b.isApprover(r.PubKey) {
		return vote{}
	}
	if b.posted(p).Copy {
		v.how = runtime.ByDirectMessage
	}
	return v
}

// take does for a response what [Asker.Take] does, since the harness forwards no reactions and few messages.
func (b *ballot) take(ctx context.Context, p status.Post, r poll.Response, v vote) error {
	if r.Emoji == "" {
		_, err := b.Take(ctx, r.Event, p.Place.DM)
		return err
	}
	miss := nearMiss{mistake: unknownReaction, event: r.Event, post: b.posted(p)}
	_, decides := parseReaction(r.Emoji)
	switch {
	case v.by != "", !b.isApprover(r.PubKey) && !decides:
		return nil
	case !b.isApprover(r.PubKey):
		miss.mistake = notApprover
	}
	var err error
	if miss.place, err = b.hintPlace(ctx, r.PubKey, p.Place); err != nil {
		return err
	}
	return b.dismiss(ctx, miss)
}

func (b *ballot) posted(p status.Post) store.PostedApproval {
	return store.PostedApproval{
		Event: p.Event.ID, Conversation: b.id, Channel: p.Place.Channel, Thread: p.Place.Thread.Root, DM: p.Place.DM,
		Copy: p.Event.ID != b.posts[0].Event.ID, Code: p.Question.Code, Date: p.Event.CreatedAt,
	}
}

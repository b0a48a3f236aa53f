package approval

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/buzz/poll"
	"buzz-hermes-acp/runtime/buzz/status"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay"
	"buzz-hermes-acp/runtime/store"
)

const (
	// Answers are looked for at most every quickLook while a request is younger than freshFor, and after that
	// every slowLook, so that requests which wait for days take little of the relay's quota.
	freshFor, quickLook, slowLook = 10 * time.Minute, time.Second, 10 * time.Second
	// standingMessages is how many of the approvers' latest messages are searched in the requests' threads, and as many elsewhere.
	standingMessages = 200
)

// Standing is a request for approval that belongs to no turn, and has no time limit. It goes through the
// outbox, and whoever made it stores it. Its JSON is part of the state's format.
type Standing struct {
	Posts []status.Post `json:"posts"`          // the request, and then its copies
	Tags  nostr.Tags    `json:"tags,omitempty"` // as in [Question]
	// Arrived says that the relay has the posts, under the ids that they have here.
	Arrived bool `json:"arrived,omitempty"`
}

// Answer is an approver's answer to a [Standing] request. Its JSON is part of the state's format.
type Answer struct {
	Yes bool         `json:"yes"`
	By  nostr.PubKey `json:"by"`
	How runtime.How  `json:"how"`
}

// Question is what a [Standing] request asks.
type Question struct {
	Place message.Place
	Text  string
	// Deadline says how long the request waits, and is taken out when it closes.
	Deadline string
	// Context comes first in the copies, whose readers cannot see the thread.
	Context string
	// Tags are for the posts, and for the edits that close them.
	Tags nostr.Tags
	// NotBefore is the earliest date that the request may have.
	NotBefore nostr.Timestamp
}

// StandingAsker asks the approvers, by the same rules as [Asker]. Each request must have a conversation
// of its own, in which no turn runs. It is not safe for concurrent use.
type StandingAsker struct {
	asker    *Asker
	lookedAt time.Time
	// seen has the responses to each open request that have been dealt with.
	seen map[store.ConversationID]map[nostr.ID]bool
}

// Standing returns an asker for [Standing] requests.
func (a *Asker) Standing() *StandingAsker {
	return &StandingAsker{asker: a, seen: map[store.ConversationID]map[nostr.ID]bool{}}
}

// HasApprovers reports whether there is anybody to ask.
func (s *StandingAsker) HasApprovers() bool { return len(s.asker.opts.Approvers) > 0 }

// Name names an approver without mentioning them.
func (s *StandingAsker) Name(key nostr.PubKey) string {
	return names(s.asker.opts.Directory, []nostr.PubKey{key})
}

// Prepare signs a request, with a copy for each approver who cannot see its channel. It fails while the relay
// does, since an approver who is passed over now would not be asked for as long as the request stands.
func (s *StandingAsker) Prepare(ctx context.Context, q Question) (Standing, error) {
	opts, code := s.asker.opts, newCode()
	who := s.asker.findAudience(ctx, q.Place.Channel, opts.Approvers)
	if passing := slices.DeleteFunc(who.failures, relay.IsFinal); len(passing) > 0 {
		return Standing{}, fmt.Errorf("cannot learn where to ask the approvers: %w", passing[0])
	}
	sign := func(p message.Place, text string, notify ...nostr.PubKey) status.Post {
		how := fmt.Sprintf("React to this message with ✅ or ❌, or reply `approve %s` or `deny %[1]s`.", code)
		e := p.Event(text+"\n\n"+q.Deadline+"\n\n"+how, slices.Concat(requestTags(notify), q.Tags, nostr.Tags{message.NonceTag()})...)
		e.CreatedAt = max(nostr.Now(), q.NotBefore)
		return status.Post{Place: p, Text: text, Question: status.Question{Code: code}, Event: opts.Signer.Sign(e)}
	}
	r := Standing{Tags: q.Tags, Posts: []status.Post{sign(q.Place, q.Text+who.describeAbsent(opts.Directory), who.present...)}}
	for _, approver := range who.absent {
		r.Posts = append(r.Posts, sign(message.Place{Channel: approver.dm, DM: true}, q.Context+"\n\n"+q.Text, approver.key))
	}
	return r, nil
}

// Enqueue gives a prepared request to the outbox.
func (s *StandingAsker) Enqueue(tx *store.Tx, id store.ConversationID, r Standing) {
	for _, p := range r.Posts {
		s.asker.opts.Outbox.Enqueue(tx, id, message.Signed{Place: p.Place, Parts: []nostr.Event{p.Event}})
	}
	s.Register(tx, id, r)
}

// Register keeps the answers to a request's posts from becoming requests to the model. It is to be called
// again when they have arrived.
func (s *StandingAsker) Register(tx *store.Tx, id store.ConversationID, r Standing) {
	b := s.ballot(id, r)
	for _, p := range r.Posts {
		store.ApprovalPostsIn(tx).Add(b.posted(p))
	}
}

// Arrival returns a request as it is on the relay, or unchanged if it is still on its way.
func (s *StandingAsker) Arrival(ctx context.Context, id store.ConversationID, r Standing) (Standing, error) {
	var queued []nostr.Event
	for _, p := range r.Posts {
		queued = append(queued, p.Event)
	}
	events, err := s.asker.opts.Outbox.Arrivals(ctx, id, queued...)
	r.Posts, r.Arrived = slices.Clone(r.Posts), events != nil
	for i, e := range events {
		r.Posts[i].Event = e
	}
	return r, err
}

func (s *StandingAsker) ballot(id store.ConversationID, r Standing) *ballot {
	return s.asker.newBallot(id, r.Posts, s.seen[id])
}

// Answers looks for the answers to all open requests that have arrived, in one call to the relay.
func (s *StandingAsker) Answers(ctx context.Context, open map[store.ConversationID]Standing) (map[store.ConversationID]Answer, error) {
	maps.DeleteFunc(s.seen, func(id store.ConversationID, _ map[nostr.ID]bool) bool { _, still := open[id]; return !still })
	isFresh := func(r Standing) bool { return time.Since(r.Posts[0].Event.CreatedAt.Time()) < freshFor }
	requests := slices.Collect(maps.Values(open))
	pause := slowLook
	if slices.ContainsFunc(requests, isFresh) {
		pause = quickLook
	}
	if len(open) == 0 || !s.HasApprovers() || time.Since(s.lookedAt) < pause {
		return nil, nil
	}
	now := time.Now()
	events, err := s.asker.opts.Directory.Query(ctx, s.filters(requests)...)
	if err != nil {
		return nil, err
	}
	s.lookedAt = now
	answers := map[store.ConversationID]Answer{}
	for id, r := range open {
		if s.seen[id] == nil {
			s.seen[id] = map[nostr.ID]bool{}
		}
		if v := s.ballot(id, r).count(ctx, events); v.by != "" {
			answers[id] = Answer{Yes: v.Approve, By: v.by, How: v.how}
		}
	}
	return answers, nil
}

// filters are [ballot.filters] for many requests at once. Others' replies need none, since the listener hears them.
func (s *StandingAsker) filters(requests []Standing) []nostr.Filter {
	opts := s.asker.opts
	reactions := nostr.Filter{Kinds: []nostr.Kind{nostr.KindReaction}, Authors: opts.Approvers}
	latest := nostr.Filter{Kinds: nostr.MessageKinds(), Authors: opts.Approvers, Since: nostr.Now(), Limit: standingMessages}
	threads := map[nostr.ChannelID][]nostr.ID{}
	for _, r := range requests {
		for _, p := range r.Posts {
			threads[p.Place.Channel] = append(threads[p.Place.Channel], cmp.Or(p.Place.Thread.Root, p.Event.ID))
			reactions.Refs = append(reactions.Refs, p.Event.ID)
			latest.Since = min(latest.Since, p.Event.CreatedAt)
		}
	}
	latest.Since = max(latest.Since, nostr.Timestamp(s.lookedAt.Unix())) - message.ClockSlack
	filters := append(opts.Directory.MissingPeople(append(slices.Clip(opts.Approvers), opts.Directory.Self())...), reactions, poll.FromAnybody(reactions))
	for channel, roots := range threads {
		latest.Channels = []nostr.ChannelID{channel}
		inThreads := latest
		inThreads.Refs = roots
		filters = append(filters, latest, inThreads)
	}
	return filters
}

// Close adds a last line to a request and its copies, after which they take no answer.
func (s *StandingAsker) Close(tx *store.Tx, id store.ConversationID, r Standing, answered bool, line string) {
	posts, code := store.ApprovalPostsIn(tx), r.Posts[0].Question.Code
	if answered {
		posts.MarkAnswered(id, code)
	}
	posts.Close(id, code)
	for _, p := range r.Posts {
		edit := message.Edit(&p.Event, p.Text+"\n\n"+line)
		edit.Tags = append(edit.Tags, r.Tags...)
		s.asker.opts.Outbox.EnqueueRevision(tx, id, p.Place, edit)
	}
}

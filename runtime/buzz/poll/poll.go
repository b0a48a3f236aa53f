// Package poll waits for people to respond to a post of ours. It asks the relay again and again, since
// the harness forwards neither reactions nor replies that do not tag the agent.
package poll

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"buzz-hermes-acp/runtime/buzz/directory"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/runtime/wait"
)

const (
	// pause, times the number of posts waiting in all processes, is the time between two looks at
	// the relay. Together they make at most 100 of the 300 calls allowed in a minute.
	pause = 600 * time.Millisecond
	// searchedMessages is how many of the people's newest messages are searched for a response.
	searchedMessages = 30
)

// Poller paces the looks at the relay. It is safe for concurrent use.
type Poller struct {
	db *store.Store

	mu      sync.Mutex
	waiting map[chan struct{}]store.ConversationID // one for each open post; nudged when a response may be there
}

// New returns a poller. It does no I/O.
func New(db *store.Store) *Poller {
	return &Poller{db: db, waiting: map[chan struct{}]store.ConversationID{}}
}

// Wake makes a conversation's open posts look for their responses now.
func (p *Poller) Wake(id store.ConversationID) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for woken, conversation := range p.waiting {
		if conversation == id {
			wait.Nudge(woken)
		}
	}
}

func (p *Poller) register(id store.ConversationID) (woken chan struct{}, unregister func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	woken = make(chan struct{}, 1)
	p.waiting[woken] = id
	return woken, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.waiting, woken)
	}
}

// Until calls look after each pause, until that reports true or ctx ends.
func (p *Poller) Until(ctx context.Context, id store.ConversationID, look func() bool) {
	woken, unregister := p.register(id)
	defer unregister()
	for found := false; !found; found = look() {
		waiting := 1
		_ = p.db.Read(func(tx *store.Tx) { waiting = max(1, store.StatusPostsIn(tx).CountPolled()) })
		select {
		case <-ctx.Done():
			return
		case <-woken:
		case <-time.After(time.Duration(waiting) * pause):
		}
	}
}

// Response is a signed reaction to a post, or a message in its channel.
type Response struct {
	*nostr.Event
	// Emoji is a reaction's, without variation selectors and skin tones. It is "" for a message.
	Emoji string
}

// Fetch returns, oldest first, some people's reactions to a post and their latest messages in its
// channel since a date. The same call fetches the profiles that are needed to read their mentions.
func Fetch(ctx context.Context, dir *directory.Directory, post *nostr.Event, people []nostr.PubKey, since nostr.Timestamp) ([]Response, error) {
	filters := Filters(post, people, since)
	events, err := dir.Query(ctx, append(dir.MissingPeople(append(slices.Clip(people), dir.Self())...), filters...)...)
	var responses []Response
	for i := range events {
		r, responds := ResponseTo(post, &events[i])
		if responds && slices.ContainsFunc(filters, func(f nostr.Filter) bool { return f.Matches(r.Event) }) {
			responses = append(responses, r)
		}
	}
	return responses, err
}

// Filters are those of [Fetch] that find the responses.
func Filters(post *nostr.Event, people []nostr.PubKey, since nostr.Timestamp) []nostr.Filter {
	return []nostr.Filter{
		{Kinds: []nostr.Kind{nostr.KindReaction}, Authors: people, Refs: []nostr.ID{post.ID}},
		{Kinds: nostr.MessageKinds(), Authors: people, Channels: []nostr.ChannelID{post.Channel()}, Since: since, Limit: searchedMessages},
	}
}

// BystanderFilters find anybody's latest reactions to a post, and the latest messages that follow it in its thread.
func BystanderFilters(post *nostr.Event) []nostr.Filter {
	filters := Filters(post, nil, post.CreatedAt)
	filters[0], filters[1].Refs = FromAnybody(filters[0]), []nostr.ID{cmp.Or(post.Thread().Root, post.ID)}
	return filters
}

// FromAnybody returns a filter for the latest events like those that f finds, whoever wrote them.
func FromAnybody(f nostr.Filter) nostr.Filter {
	f.Authors, f.Limit = nil, searchedMessages
	return f
}

// ResponseTo reports whether an event is a reaction to a post or a message in its channel, and returns it as such.
func ResponseTo(post, e *nostr.Event) (Response, bool) {
	if e.Kind != nostr.KindReaction {
		return Response{Event: e}, slices.Contains(nostr.MessageKinds(), e.Kind) && e.Channel() == post.Channel()
	}
	targets, emoji := e.Tags.Named("e"), BareEmoji(strings.TrimSpace(e.Content))
	// A reaction is to the last event that it names.
	return Response{e, emoji}, emoji != "" && len(targets) > 0 && targets[len(targets)-1].At(1) == string(post.ID)
}

// BareEmoji returns text without variation selectors and skin tones.
func BareEmoji(text string) string { return strings.Map(dropModifier, text) }

func dropModifier(r rune) rune {
	if r == '\uFE0F' || r >= '\U0001F3FB' && r <= '\U0001F3FF' {
		return -1
	}
	return r
}

package prompt

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay"
	"buzz-hermes-acp/runtime/store"
)

const (
	// These bound the background that one turn fetches.
	threadMessages  = 200
	channelMessages = 30
	// fetchRetry rides out a hiccup of the relay, and delays a turn little in an outage.
	fetchRetry = time.Second
	// transcriptTimeout bounds a look at what the backend remembers.
	transcriptTimeout = 10 * time.Second
)

// Context is what the relay shows around a turn's requests. The zero value is a context that was
// not fetched.
type Context struct {
	// Complete says that the relay answered.
	Complete bool
	// Answered holds the messages that have an answer of ours on the relay.
	Answered map[nostr.ID]bool

	unavailable bool // there is a relay, and it did not answer
	fetchedAt   nostr.Timestamp
	unseen      []nostr.Event // background that the backend has not been given, oldest first
	truncated   bool          // there is more of it than was fetched
	remembered  []nostr.Event // background that the backend turned out to have
}

// Turn is the requests that one turn answers.
type Turn struct {
	Conversation store.ConversationID
	Requests     []message.Request // oldest first, all in one thread; at least one
}

// Last returns the newest request, whose place, persona and model are the turn's.
func (t Turn) Last() message.Request { return t.Requests[len(t.Requests)-1] }

// Place returns where the turn's answer goes.
func (t Turn) Place() message.Place { return t.Last().Place }

// FetchContext gets the background, our own earlier answers and whatever the directory lacks, as a
// rule in one call. If the relay does not answer, the turn goes on without them. Its error is the store's.
func (b *Builder) FetchContext(ctx context.Context, t Turn) (Context, error) {
	c, place := Context{fetchedAt: nostr.Now()}, t.Place()
	var conv store.Conversation
	var threadRead bool
	if err := b.Store.Read(func(tx *store.Tx) {
		conv, _ = tx.Conversation(t.Conversation)
		threadRead = tx.ThreadRead(t.Conversation, place.Thread.Root)
	}); err != nil {
		return c, err
	}
	background := b.backgroundFilters(t, conv, threadRead)
	filters := slices.Concat(background, message.DedupFilters(b.Directory.Self(), place, t.Requests),
		b.Directory.MissingChannel(place.Channel), b.Directory.MissingPeople(message.Authors(message.Events(t.Requests))...))
	if b.Directory.Offline() {
		return c, nil
	}
	events, err := relay.Retry(ctx, fetchRetry, func() ([]nostr.Event, error) { return b.Directory.Query(ctx, filters...) })
	if err != nil {
		b.Log.Warn("answering without the conversation's background", "channel", place.Channel, "err", err)
		c.unavailable = true
		return c, nil
	}
	c.Complete, c.Answered = true, message.AnsweredBy(b.Directory.Self(), events)
	messages := message.ApplyEdits(slices.DeleteFunc(events, func(e nostr.Event) bool {
		return !slices.ContainsFunc(background, func(f nostr.Filter) bool { return f.Matches(&e) })
	}))
	// A new thread is given only a few messages of its channel, so a full page of those is no loss.
	c.truncated = len(messages) >= threadMessages || b.Scope.WholeChannel(place) && len(messages) >= channelMessages
	if err := b.selectUnseen(&c, t, conv, b.dropIrrelevant(t, conv, messages)); err != nil {
		return c, err
	}
	if conv.ReadDate == 0 {
		b.dropRemembered(ctx, &c, t.Conversation)
	}
	keys := message.Authors(c.unseen)
	if place.DM {
		keys = append(keys, b.Directory.Channel(place.Channel).Members...)
	}
	b.Directory.LoadProfiles(ctx, keys...)
	return c, nil
}

// backgroundFilters ask for what was said since the conversation's last turn. A conversation that
// spans a channel may be called into an older thread, which is then read from its beginning.
func (b *Builder) backgroundFilters(t Turn, conv store.Conversation, threadRead bool) []nostr.Filter {
	place := t.Place()
	channel, root := []nostr.ChannelID{place.Channel}, place.Thread.Root
	since := max(conv.ReadDate-message.ClockSlack, conv.ResetDate, 0)
	filters := []nostr.Filter{{Kinds: []nostr.Kind{nostr.KindEdit}, Channels: channel, Since: since, Limit: channelMessages}}
	if b.Scope.WholeChannel(place) || root == t.Requests[0].ID && conv.ReadDate == 0 {
		filters = append(filters, nostr.Filter{Kinds: nostr.MessageKinds(), Channels: channel, Since: since, Limit: channelMessages})
	}
	if root == "" {
		return filters
	}
	if !threadRead {
		since = conv.ResetDate
	}
	filters = append(filters, nostr.Filter{Kinds: nostr.MessageKinds(), Channels: channel, Refs: []nostr.ID{root}, Since: since, Limit: threadMessages})
	if !threadRead && root != t.Last().ID {
		filters = append(filters, nostr.Filter{IDs: []nostr.ID{root}, Channels: channel})
	}
	return filters
}

// dropIrrelevant removes the messages that are no background for this turn.
func (b *Builder) dropIrrelevant(t Turn, conv store.Conversation, messages []nostr.Event) []nostr.Event {
	quoted := map[nostr.ID]bool{}
	for _, r := range t.Requests {
		quoted[r.ID] = true
		for _, e := range r.Quoted() {
			quoted[e.ID] = true
		}
	}
	self, place, asked := b.Directory.Self(), t.Place(), t.Last().Event.CreatedAt
	return slices.DeleteFunc(messages, func(e nostr.Event) bool {
		root := e.Thread().Root
		switch {
		case quoted[e.ID], e.CreatedAt <= conv.ResetDate:
			return true
		case e.PubKey == self: // the backend wrote our answers, and our notices are not for it
			return message.IsNotice(&e) || conv.ReadDate != 0 && message.IsReply(&e)
		case !b.Scope.WholeChannel(place) && root != "" && root != place.Thread.Root:
			return true
		}
		// A later mention will come as a request of its own.
		return b.IsControl(&e) || e.CreatedAt > asked && e.Tags.Has("p", string(self))
	})
}

// selectUnseen keeps the messages that the backend has not been given and that are no open requests.
func (b *Builder) selectUnseen(c *Context, t Turn, conv store.Conversation, messages []nostr.Event) error {
	return b.Store.Read(func(tx *store.Tx) {
		c.unseen = slices.DeleteFunc(messages, func(e nostr.Event) bool {
			seen := tx.Seen(conv.ID, e.ID)
			if seen && e.ID != t.Place().Thread.Root {
				c.truncated = false // the page reaches back to what the backend has
			}
			return seen || tx.ClaimState(e.ID).Open()
		})
	})
}

// dropRemembered serves what the state takes for a first turn. If we have answered here before, the
// state was lost, and the backend may still remember messages that would otherwise be sent again.
func (b *Builder) dropRemembered(ctx context.Context, c *Context, id store.ConversationID) {
	self := b.Directory.Self()
	if !slices.ContainsFunc(c.unseen, func(e nostr.Event) bool { return e.PubKey == self && message.IsReply(&e) }) {
		return
	}
	remembers := b.FetchMemory(ctx, id)
	c.unseen = slices.DeleteFunc(c.unseen, func(e nostr.Event) bool {
		known := remembers(e.ID) || e.PubKey == self && slices.ContainsFunc(message.Triggers(&e), remembers)
		if known {
			c.remembered = append(c.remembered, e)
		}
		return known
	})
}

// FetchMemory returns a function that reports whether the backend's transcript of a conversation has
// a message. That works because every message that we pass on is headed by its id. If the backend
// cannot be asked, it has none.
func (b *Builder) FetchMemory(ctx context.Context, id store.ConversationID) (remembers func(nostr.ID) bool) {
	ctx, cancel := context.WithTimeout(ctx, transcriptTimeout)
	defer cancel()
	events, _ := b.Runtime.Transcript(ctx, id)
	var text strings.Builder
	for _, event := range events {
		switch e := event.(type) {
		case runtime.UserText:
			text.WriteString(string(e))
		case runtime.ToolCall: // Hermes appends a steer to a tool's result
			text.WriteString(e.Output)
		}
	}
	return func(id nostr.ID) bool { return id != "" && strings.Contains(text.String(), string(id)) }
}

// MarkSeen records what a turn gave the backend, once the backend has taken the request.
func (b *Builder) MarkSeen(tx *store.Tx, t Turn, c Context) {
	id, place := t.Conversation, t.Place()
	for _, r := range t.Requests {
		tx.MarkSeen(id, r.ID, r.PostedAt)
		for _, e := range r.Quoted() {
			tx.MarkSeen(id, e.ID, e.CreatedAt)
		}
	}
	for _, e := range slices.Concat(c.unseen, c.remembered) {
		// What a new thread is shown of its channel is never fetched again, and would be most of the state.
		if b.Scope.WholeChannel(place) || cmp.Or(e.Thread().Root, e.ID) == place.Thread.Root {
			tx.MarkSeen(id, e.ID, e.CreatedAt)
		}
	}
	conv := tx.UpdateConversation(id, func(conv *store.Conversation) {
		if c.Complete {
			conv.ReadDate = c.fetchedAt
			tx.MarkThreadRead(id, place.Thread.Root)
		}
	})
	tx.ForgetSeen(id, conv.ReadDate-message.ClockSlack)
}

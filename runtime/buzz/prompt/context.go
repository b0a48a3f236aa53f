package prompt

import (
	"context"
	"log/slog"
	"regexp"
	"slices"
	"strings"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz/directory"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/buzz/rights"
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
	// Answered holds the messages that have an answer of ours on the relay, or a notice of failed work.
	Answered map[nostr.ID]bool
	// Deletions are the events that ask for one of the requests to be deleted.
	Deletions []nostr.Event

	unavailable bool // there is a relay, and it did not answer
	fetchedAt   nostr.Timestamp
	unseen      []nostr.Event // background that the backend has not been given, oldest first
	truncated   bool          // there is more of it than was fetched
	remembered  []nostr.Event // background that the backend turned out to have

	conversation  store.Conversation // as it was when the context was fetched
	readChannel   bool               // the channel's latest messages were fetched, and not only the thread's
	otherRequests int                // how many messages were kept out of the background because they get turns of their own
	parents       []parent           // what the requests reply to, unless it is among unseen
	recentImages  []nostr.Event      // whose images are shown again, latest first
	newImages     []nostr.ID         // whose images the input shows for the first time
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

// events returns the requests' events, and then those that they repeat. An edit has the id of the message that it changes.
func (t Turn) events() []nostr.Event {
	events := message.Events(t.Requests)
	for i, r := range t.Requests {
		events[i].ID = r.ID
		events = append(events, r.Repeats...)
	}
	return events
}

// messages returns the requests and the messages that are quoted beside them.
func (t Turn) messages() map[nostr.ID]bool {
	ids := map[nostr.ID]bool{}
	for _, r := range t.Requests {
		ids[r.ID] = true
		for _, e := range r.Quoted() {
			ids[e.ID] = true
		}
	}
	return ids
}

// Fetcher finds the messages around a turn's requests, and keeps track of those that the backend has
// been given. It is safe for concurrent use.
type Fetcher struct {
	Store     *store.Store
	Runtime   *runtime.Runtime
	Directory *directory.Directory
	Scope     message.Scope
	Rights    *rights.Checker
	// ForGuests says that the model is the guests'.
	ForGuests bool
	// IsControl reports whether a message is meant for this program, and so is kept from the model.
	IsControl func(*nostr.Event) bool
	Log       *slog.Logger
}

// FetchContext gets the background, our own earlier answers and whatever the directory lacks, as a
// rule in one call. If the relay does not answer, the turn goes on without them. Its error is the store's.
func (f *Fetcher) FetchContext(ctx context.Context, t Turn) (Context, error) {
	c, place := Context{fetchedAt: nostr.Now()}, t.Place()
	var threadRead bool
	var recentImages []nostr.ID
	var statusMessages int
	if err := f.Store.Read(func(tx *store.Tx) {
		c.conversation, _ = store.ConversationsIn(tx).Get(t.Conversation)
		threadRead = store.SeenMessagesIn(tx).HasThread(t.Conversation, place.Thread.Root)
		recentImages = store.RecentImagesIn(tx).Since(c.conversation, c.fetchedAt-nostr.Timestamp(runtime.ImageLife/time.Second))
		statusMessages = store.StatusPostsIn(tx).CountProgressIn(place.Channel)
	}); err != nil {
		return c, err
	}
	conv, self := c.conversation, f.Directory.Self()
	c.readChannel = f.Scope.WholeChannel(place) || place.Thread.Root == t.Requests[0].ID && conv.ReadDate == 0
	background, parents := backgroundFilters(t, &c, threadRead), f.parentsToQuote(t, threadRead)
	f.makeRoom(background, place.Channel, statusMessages)
	filters := slices.Concat(background, filtersByID(place.Channel, slices.Concat(parents, recentImages)),
		message.DedupFilters(self, place, t.Requests), []nostr.Filter{message.DeletionFilter(t.Requests)},
		f.Directory.CurrentChannel(place.Channel), f.Directory.MissingPeople(append(message.Authors(t.events()), self)...))
	if f.Directory.Offline() {
		return c, nil
	}
	events, err := relay.Retry(ctx, fetchRetry, func() ([]nostr.Event, error) { return f.Directory.Query(ctx, filters...) })
	if err != nil {
		f.Log.Warn("answering without the conversation's background", "channel", place.Channel, "err", err)
		c.unavailable = true
		return c, nil
	}
	c.Complete, c.Answered = true, f.Settled(ctx, t, events)
	c.Deletions = slices.DeleteFunc(slices.Clone(events), func(e nostr.Event) bool { return !message.IsDeletion(&e) })
	events = f.addMissedEdits(ctx, t, background, events)
	edits := matching(events, nostr.Filter{Kinds: []nostr.Kind{nostr.KindEdit}, Since: conv.ReadDate})
	events = message.ApplyEdits(events)
	if err := f.Store.Read(func(tx *store.Tx) {
		c.truncated = slices.ContainsFunc(background, func(filter nostr.Filter) bool { return c.missesOlder(tx, filter, events, threadRead) })
		f.selectUnseen(tx, &c, t, matching(events, background...))
		c.selectEdits(tx, edits)
		c.selectParents(tx, parents, events)
	}); err != nil {
		return c, err
	}
	for _, id := range recentImages {
		if e, found := find(events, id); found { // a deleted message takes its images with it
			c.recentImages = append(c.recentImages, e)
		}
	}
	if conv.ReadDate == 0 {
		f.dropRemembered(ctx, &c, t)
	}
	keys := message.Authors(c.unseen)
	for _, p := range c.parents {
		keys = append(keys, p.PubKey)
	}
	if place.DM {
		keys = append(keys, f.Directory.Channel(place.Channel).Members...)
	}
	f.Directory.LoadProfiles(ctx, keys...)
	f.Rights.Load(ctx, keys)
	return c, nil
}

// Settled returns the messages that the fetched events show to be dealt with. A failure may be recorded
// only in the edit of an earlier notice, so a conversation that has such a notice takes one more call.
func (f *Fetcher) Settled(ctx context.Context, t Turn, events []nostr.Event) map[nostr.ID]bool {
	self := f.Directory.Self()
	if filters := message.FoldedFilters(self, events, t.Requests); filters != nil {
		edits, err := f.Directory.Query(ctx, filters...)
		if err != nil {
			f.Log.Warn("cannot read the edits of earlier notices", "channel", t.Place().Channel, "err", err)
		}
		events = slices.Concat(events, edits)
	}
	return message.SettledBy(self, events)
}

// backgroundFilters ask for what was said since the conversation's last turn. A conversation that
// spans a channel may be called into an older thread, which is then read from its beginning.
func backgroundFilters(t Turn, c *Context, threadRead bool) []nostr.Filter {
	place, conv := t.Place(), c.conversation
	channel, root := []nostr.ChannelID{place.Channel}, place.Thread.Root
	since := max(conv.ReadDate-message.ClockSlack, conv.ResetDate, 0)
	filters := []nostr.Filter{{Kinds: []nostr.Kind{nostr.KindEdit}, Channels: channel, Since: since, Limit: channelMessages}}
	if c.readChannel {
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

func matching(events []nostr.Event, filters ...nostr.Filter) []nostr.Event {
	return slices.DeleteFunc(slices.Clone(events), func(e nostr.Event) bool {
		return !slices.ContainsFunc(filters, func(f nostr.Filter) bool { return f.Matches(&e) })
	})
}

// missesOlder reports whether a filter's page is full, and does not reach back to what an earlier turn fetched.
func (c *Context) missesOlder(tx *store.Tx, f nostr.Filter, events []nostr.Event, threadRead bool) bool {
	page := matching(events, f)
	if f.Limit == 0 || len(page) < f.Limit {
		return false
	}
	oldest := page[len(page)-f.Limit] // any before it came through other filters
	reachesBack := oldest.CreatedAt < c.conversation.ReadDate ||
		oldest.CreatedAt == c.conversation.ReadDate && store.SeenMessagesIn(tx).Has(c.conversation.ID, oldest.ID)
	return !reachesBack || f.Refs != nil && !threadRead
}

// selectUnseen keeps the messages that are background for this turn and that the backend has not been given.
func (f *Fetcher) selectUnseen(tx *store.Tx, c *Context, t Turn, messages []nostr.Event) {
	self, conv, own, asked := f.Directory.Self(), c.conversation, t.messages(), t.Last().Event.CreatedAt
	for _, e := range messages {
		// The backend wrote our answers, and our notices are not for it.
		leftOut := e.PubKey == self && message.FollowUpOf(&e) == "" && (message.IsNotice(&e) || conv.ReadDate != 0 && f.isOwnAnswer(&e) && !wroteElsewhere(tx, conv.ID, &e))
		if message.IsAboutHire(&e) { // a stranger's words are shown only to a turn that asks in their thread
			leftOut = !inThread(&e, t.Place())
		}
		if leftOut || own[e.ID] || message.IsProgress(e) || e.CreatedAt <= conv.ResetDate || store.SeenMessagesIn(tx).Has(conv.ID, e.ID) {
			continue
		}
		var claim store.Claim
		if e.PubKey != self {
			claim = store.ClaimsIn(tx).Outline(e.ID)
		}
		switch {
		case e.PubKey != self && (f.IsControl(&e) || claim.Role != store.RequestRole):
		case claim.State.Open(), e.PubKey != self && e.CreatedAt > asked && e.Tags.Has("p", string(self)):
			c.otherRequests++ // a later mention will come as a request of its own
		default:
			c.unseen = append(c.unseen, e)
		}
	}
}

// wroteElsewhere reports whether an answer of ours is known to come from another conversation than id.
// A channel's conversation comes across those of the channel's threads.
func wroteElsewhere(tx *store.Tx, id store.ConversationID, answer *nostr.Event) bool {
	asked := store.ClaimsIn(tx).Get(message.RequestOf(answer))
	return asked.State != store.Unclaimed && asked.Conversation != id
}

// selectEdits adds the edits of background that the backend was given in its earlier wording.
func (c *Context) selectEdits(tx *store.Tx, edits []nostr.Event) {
	conv := c.conversation
	for _, e := range edits {
		target := nostr.ID(e.Tags.Value("e"))
		if e.CreatedAt > conv.ResetDate && store.SeenMessagesIn(tx).Has(conv.ID, target) && !store.SeenMessagesIn(tx).Has(conv.ID, e.ID) &&
			store.ClaimsIn(tx).State(target) == store.Unclaimed {
			c.unseen = append(c.unseen, e)
		}
	}
}

// selectParents keeps the messages that the requests reply to, unless the background has them.
func (c *Context) selectParents(tx *store.Tx, ids []nostr.ID, events []nostr.Event) {
	for _, id := range ids {
		if _, unseen := find(c.unseen, id); unseen {
			continue
		}
		e, _ := find(events, id)
		seen := store.SeenMessagesIn(tx).Has(c.conversation.ID, id)
		c.parents = append(c.parents, parent{e, seen && e.CreatedAt > c.conversation.ResetDate})
	}
}

// dropRemembered serves what the state takes for a first turn. If we have answered here before, the
// state was lost, and the backend may still remember messages that would otherwise be sent again.
func (f *Fetcher) dropRemembered(ctx context.Context, c *Context, t Turn) {
	self := f.Directory.Self()
	answeredHere := func(e nostr.Event) bool {
		return f.isOwnAnswer(&e) && f.inConversation(&e, t.Place())
	}
	if !slices.ContainsFunc(c.unseen, answeredHere) {
		return
	}
	remembers := f.FetchMemory(ctx, t.Conversation)
	c.unseen = slices.DeleteFunc(c.unseen, func(e nostr.Event) bool {
		known := remembers(e.ID) || e.PubKey == self && slices.ContainsFunc(message.Triggers(&e), remembers)
		if known {
			c.remembered = append(c.remembered, e)
		}
		return known
	})
}

// isOwnAnswer reports whether this tier's backend wrote e, and not the other tier's.
func (f *Fetcher) isOwnAnswer(e *nostr.Event) bool {
	return e.PubKey == f.Directory.Self() && message.IsReply(e) && message.IsForGuest(e) == f.ForGuests
}

func (f *Fetcher) inConversation(e *nostr.Event, p message.Place) bool {
	return f.Scope.WholeChannel(p) || inThread(e, p)
}

// FetchMemory returns a function that reports whether the backend's transcript of a conversation has
// a message. That works because every message that we pass on is headed by its id. If the backend
// cannot be asked, it has none.
func (f *Fetcher) FetchMemory(ctx context.Context, id store.ConversationID) (remembers func(nostr.ID) bool) {
	text := f.fetchInputs(ctx, id)
	return func(id nostr.ID) bool { return Quotes(text, id) }
}

// FetchAsked is [Fetcher.FetchMemory] for messages that came as requests, and not only as background.
func (f *Fetcher) FetchAsked(ctx context.Context, id store.ConversationID) (wasAsked func(nostr.ID) bool) {
	text := f.fetchInputs(ctx, id)
	return func(id nostr.ID) bool { return hasRequest(text, id) }
}

// hasRequest reports whether a line of text is the heading of a request. A tool's result may be JSON, with its line ends escaped.
func hasRequest(text string, id nostr.ID) bool {
	return regexp.MustCompile(`(?m)(^|\\n)Request\b([^\\\n]|\\[^n])*` + regexp.QuoteMeta(headingEnd(id))).MatchString(text)
}

// fetchInputs returns all that the backend's transcript shows the model to have been told.
func (f *Fetcher) fetchInputs(ctx context.Context, id store.ConversationID) string {
	ctx, cancel := context.WithTimeout(ctx, transcriptTimeout)
	defer cancel()
	events, _ := f.Runtime.Transcript(ctx, id)
	var text strings.Builder
	for _, event := range events {
		switch e := event.(type) {
		case runtime.UserText:
			text.WriteString(string(e))
		case runtime.ToolCall: // Hermes appends a steer to a tool's result
			text.WriteString(e.Output)
		}
	}
	return text.String()
}

// MarkSeen records what a turn gave the backend, once the backend has taken the request.
func (f *Fetcher) MarkSeen(tx *store.Tx, t Turn, c Context) {
	id, place := t.Conversation, t.Place()
	for _, r := range t.Requests {
		store.SeenMessagesIn(tx).Add(id, r.ID, r.PostedAt)
		for _, e := range r.Quoted() {
			store.SeenMessagesIn(tx).Add(id, e.ID, e.CreatedAt)
		}
	}
	for _, e := range slices.Concat(c.unseen, c.remembered) {
		// What a new thread is shown of its channel is never fetched again, and would be most of the state.
		if f.inConversation(&e, place) || e.Kind == nostr.KindEdit {
			store.SeenMessagesIn(tx).Add(id, e.ID, e.CreatedAt)
		}
	}
	store.RecentImagesIn(tx).Age(id)
	for _, event := range c.newImages {
		store.RecentImagesIn(tx).Add(c.conversation, event, c.fetchedAt, runtime.ImageTurns)
	}
	conv := store.ConversationsIn(tx).Update(id, func(conv *store.Conversation) {
		if c.Complete {
			conv.ReadDate = c.fetchedAt
			store.SeenMessagesIn(tx).AddThread(id, place.Thread.Root)
		}
	})
	store.SeenMessagesIn(tx).Forget(id, conv.ReadDate-message.ClockSlack)
}

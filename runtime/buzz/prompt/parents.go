package prompt

import (
	"context"
	"slices"
	"time"

	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/nostr"
)

// parentTimeout is how long a message for a running turn waits for the one that it replies to.
const parentTimeout = time.Second

// parent is a message that a request replies to. It has only an id if the relay does not have it.
type parent struct {
	nostr.Event
	seen bool // the backend has been given it
}

// parents returns the messages that the turn's requests reply to.
func (t Turn) parents() (ids []nostr.ID) {
	for _, r := range t.Requests {
		if id := r.Event.Thread().Parent; id != "" && !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
	}
	return ids
}

// parentsToQuote leaves out the parents that need no quoting: the turn's own messages, and the root
// of the thread, which all of its messages reply to, if that is the conversation or has been read.
func (f *Fetcher) parentsToQuote(t Turn, threadRead bool) []nostr.ID {
	place, own := t.Place(), t.messages()
	return slices.DeleteFunc(t.parents(), func(id nostr.ID) bool {
		return own[id] || id == place.Thread.Root && (threadRead || !f.Scope.WholeChannel(place))
	})
}

// WithoutLostParent returns a turn's requests with their answer directly in the thread, if the message that it
// would go under is gone or is a status message. The relay takes no reply to a deleted message.
func (c *Context) WithoutLostParent(t Turn) (_ []message.Request, lost bool) {
	at := t.Place().Thread
	isLost := func(p parent) bool { return p.ID == at.Parent && (p.PubKey == "" || message.IsProgress(p.Event)) }
	if at.Parent == at.Root || !slices.ContainsFunc(c.parents, isLost) {
		return nil, false
	}
	requests := slices.Clone(t.Requests)
	requests[len(requests)-1].Place.Thread.Parent = at.Root
	return requests, true
}

// filtersByID ask for some messages of a channel, and for their edits.
func filtersByID(channel nostr.ChannelID, ids []nostr.ID) []nostr.Filter {
	if len(ids) == 0 {
		return nil
	}
	channels := []nostr.ChannelID{channel}
	return []nostr.Filter{
		{IDs: ids, Channels: channels},
		{Kinds: []nostr.Kind{nostr.KindEdit}, Refs: ids, Channels: channels, Limit: channelMessages},
	}
}

// find returns the event with an id. If there is none, the result has only that id.
func find(events []nostr.Event, id nostr.ID) (e nostr.Event, found bool) {
	if i := slices.IndexFunc(events, func(e nostr.Event) bool { return e.ID == id }); i >= 0 {
		return events[i], true
	}
	return nostr.Event{ID: id}, false
}

// FetchParent returns the message that a request replies to, for [Builder.Steer], or nil. It asks the
// relay only if the request replies to a particular message of its thread.
func (f *Fetcher) FetchParent(ctx context.Context, r message.Request) *nostr.Event {
	ids := f.parentsToQuote(Turn{Requests: []message.Request{r}}, true)
	if len(ids) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, parentTimeout)
	defer cancel()
	events, _ := f.Directory.Query(ctx, filtersByID(r.Place.Channel, ids)...) // the heading still names the message
	if e, found := find(message.ApplyEdits(events), ids[0]); found {
		return &e
	}
	return nil
}

package prompt

import (
	"context"
	"slices"

	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/nostr"
)

// The relay keeps every edit of a status message, and no filter can leave those out. So that they
// take the place of no real edit or message, a turn asks for the edits of the other members, and asks
// again, for the edits of the messages that it got, when that may have missed some.

// maxEditors is the most members that a filter names.
const maxEditors = 200

// makeRoom changes a turn's background filters so that our own status messages take no room in them.
func (f *Fetcher) makeRoom(filters []nostr.Filter, channel nostr.ChannelID, statusMessages int) {
	self := f.Directory.Self()
	others := slices.DeleteFunc(slices.Clone(f.Directory.Channel(channel).Members), func(k nostr.PubKey) bool { return k == self })
	for i, filter := range filters {
		switch {
		case isEditFilter(filter) && len(others) <= maxEditors:
			filters[i].Authors = others
		case filter.Limit > 0 && filter.Refs == nil && !isEditFilter(filter):
			filters[i].Limit += statusMessages
		}
	}
}

func isEditFilter(f nostr.Filter) bool { return slices.Contains(f.Kinds, nostr.KindEdit) }

// addMissedEdits returns events with the edits that the background filters may have missed. If the relay
// does not answer, the turn goes on without them.
func (f *Fetcher) addMissedEdits(ctx context.Context, t Turn, background []nostr.Filter, events []nostr.Event) []nostr.Event {
	asked := background[slices.IndexFunc(background, isEditFilter)]
	page := matching(events, asked)
	crowded := len(page) >= asked.Limit && slices.ContainsFunc(page, message.IsProgress)
	missed := nostr.Filter{Kinds: asked.Kinds, Channels: asked.Channels, Since: asked.Since, Limit: threadMessages}
	var authors []nostr.PubKey
	own := t.messages()
	for _, e := range matching(events, background...) {
		if e.Kind == nostr.KindEdit || own[e.ID] || message.IsNotice(&e) {
			continue
		}
		authors = append(authors, e.PubKey)
		// Our answers are in most backgrounds, and are hardly ever edited.
		unlisted := len(asked.Authors) > 0 && !slices.Contains(asked.Authors, e.PubKey) && !message.IsReply(&e)
		if crowded || unlisted {
			missed.Refs = append(missed.Refs, e.ID)
		}
	}
	if missed.Refs == nil {
		return events
	}
	// The authors' profiles come along, which saves the call that a newcomer would cost anyway.
	found, err := f.Directory.Query(ctx, append(f.Directory.MissingPeople(authors...), missed)...)
	edits := matching(found, missed)
	if err != nil {
		f.Log.Debug("cannot fetch the edits of the background", "err", err)
	}
	events = append(slices.DeleteFunc(events, func(e nostr.Event) bool { _, again := find(edits, e.ID); return again }), edits...)
	nostr.SortOldestFirst(events)
	return events
}

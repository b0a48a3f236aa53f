package message

import (
	"strings"

	"buzz-hermes-acp/runtime/nostr"
)

// IsDeletion reports whether e deletes an event, as its author or as a moderator.
func IsDeletion(e *nostr.Event) bool {
	return e.Kind == nostr.KindDelete || e.Kind == nostr.KindGroupDelete
}

// Target returns the event that an edit or a deletion changes, and "" for any other event.
func Target(e *nostr.Event) nostr.ID {
	id := nostr.ID(strings.ToLower(e.Tags.Value("e"))) // the relay reads hex in either case
	if !id.Valid() || e.Kind != nostr.KindEdit && !IsDeletion(e) {
		return ""
	}
	return id
}

// DeletionFilter finds the events that ask for any of some requests in one channel to be deleted.
func DeletionFilter(requests []Request) nostr.Filter {
	f := nostr.Filter{Kinds: []nostr.Kind{nostr.KindDelete, nostr.KindGroupDelete}, Channels: []nostr.ChannelID{requests[0].Place.Channel}}
	for _, r := range requests {
		f.Refs = append(f.Refs, r.MessageID())
	}
	return f
}

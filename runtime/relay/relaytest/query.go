package relaytest

import (
	"cmp"
	"slices"

	"buzz-hermes-acp/runtime/nostr"
)

const (
	buzzPage  = 1000
	plainPage = 500

	maxNamedChannels = 128
	tooManyChannels  = "too many explicit channels"
)

// filter is a filter on the wire, with the cursor that the HTTP bridge understands.
type filter struct {
	nostr.Filter
	After nostr.ID `json:"before_id"` // of the events dated Until, only those with a greater id match
}

func withoutCursors(filters []filter) []nostr.Filter {
	plain := make([]nostr.Filter, len(filters))
	for i, f := range filters {
		plain[i] = f.Filter
	}
	return plain
}

// isPrivate reports whether only the key in an event's p tag may read it.
func isPrivate(k nostr.Kind) bool {
	return slices.Contains([]nostr.Kind{1059, nostr.KindActivity, 30622, nostr.KindMemberAdded, nostr.KindMemberRemoved, 44200}, k)
}

// readsOthersPrivate reports whether some filter could match another key's private events.
func readsOthersPrivate(filters []nostr.Filter, reader nostr.PubKey) bool {
	return slices.ContainsFunc(filters, func(f nostr.Filter) bool {
		mayBePrivate := len(f.Kinds) == 0 || slices.ContainsFunc(f.Kinds, isPrivate)
		return mayBePrivate && len(f.IDs) == 0 && !slices.Equal(f.Mentions, []nostr.PubKey{reader})
	})
}

// namesTooManyChannels counts a channel once for each filter that names it.
func namesTooManyChannels(filters []nostr.Filter) bool {
	named := 0
	for _, f := range filters {
		named += len(f.Channels)
	}
	return named > maxNamedChannels
}

func countSearches(filters []nostr.Filter) int {
	n := 0
	for _, f := range filters {
		if f.Search != "" {
			n++
		}
	}
	return n
}

// readable needs st.mu. The reader is "" on a relay that does not authenticate.
func (st *state) readable(rec *record, reader nostr.PubKey) bool {
	if reader == "" {
		return true
	}
	if isPrivate(rec.Kind) {
		return rec.Tags.Has("p", string(reader))
	}
	return rec.channel == "" || st.channels[rec.channel].admits(reader)
}

// query needs st.mu. An event that matches several filters comes once for each.
func (st *state) query(filters []filter, reader nostr.PubKey) []nostr.Event {
	var found []*record
	for _, f := range filters {
		// Buzz asks its database for only the smallest of several #h values, and applies several #p
		// values after the limit.
		indexed, page := f.Filter, plainPage
		if !st.opts.Plain {
			page = buzzPage
			if len(f.Channels) > 1 {
				indexed.Channels = []nostr.ChannelID{slices.Min(f.Channels)}
			}
			if len(f.Mentions) > 1 {
				indexed.Mentions = nil
			}
		}
		rows := st.store.newest(indexed, min(cmp.Or(f.Limit, page), page), func(rec *record) bool {
			return !rec.removed && !isEphemeral(rec.Kind) && st.readable(rec, reader) &&
				(len(indexed.Channels) == 0 || rec.channel != "") && (rec.CreatedAt != f.Until || rec.ID > f.After)
		})
		found = append(found, slices.DeleteFunc(rows, func(rec *record) bool { return !rec.matches(f.Filter) })...)
	}
	return eventsOf(found)
}

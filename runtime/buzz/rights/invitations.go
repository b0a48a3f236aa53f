package rights

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"

	"buzz-hermes-acp/runtime/nostr"
)

// The relay lets anybody in a private channel add others as members, guests and bots included. A guest
// could so give a second key of theirs the shell. The relay's own record of who added whom shows that:
// it signs and dates each entry, and nobody can delete one.

// historyFilters ask for that record, and for the commands behind it, which alone name the role given.
func historyFilters(channel nostr.ChannelID, relayKey nostr.PubKey) []nostr.Filter {
	channels := []nostr.ChannelID{channel}
	return []nostr.Filter{
		{Kinds: []nostr.Kind{nostr.KindSystemMessage}, Channels: channels, Authors: []nostr.PubKey{relayKey}},
		{Kinds: []nostr.Kind{nostr.KindAddMember}, Channels: channels},
	}
}

// entry is one line of the relay's record.
type entry struct {
	Type   string       `json:"type"`
	Actor  nostr.PubKey `json:"actor"`
	Target nostr.PubKey `json:"target"`
}

// invitation is one key's adding of another.
type invitation struct{ by, of nostr.PubKey }

// replay follows a channel's record.
type replay struct {
	owner    nostr.PubKey
	commands map[invitation][]*nostr.Event
	present  map[nostr.PubKey]bool
	// uninvited has those whom nobody with rights has added, and restricted those with the role of a guest or a bot.
	uninvited, restricted map[nostr.PubKey]bool
}

// addedWithoutRights returns the keys that are in a channel only because somebody without rights added them.
func addedWithoutRights(history []nostr.Event, owner nostr.PubKey) map[nostr.PubKey]bool {
	r := replay{
		owner: owner, commands: map[invitation][]*nostr.Event{},
		present: map[nostr.PubKey]bool{}, uninvited: map[nostr.PubKey]bool{}, restricted: map[nostr.PubKey]bool{},
	}
	entries := map[nostr.Timestamp][]entry{}
	for i := range history {
		var line entry
		if e := &history[i]; e.Kind == nostr.KindAddMember {
			added := invitation{e.PubKey, nostr.PubKey(e.Tags.Value("p"))}
			r.commands[added] = append(r.commands[added], e)
		} else if json.Unmarshal([]byte(e.Content), &line) == nil {
			entries[e.CreatedAt] = append(entries[e.CreatedAt], line)
		}
	}
	for _, date := range slices.Sorted(maps.Keys(entries)) {
		r.applySecond(date, entries[date])
	}
	return r.uninvited
}

// applySecond applies the entries of one second, whose order is unknown. So whoever joins in it has no
// rights until somebody who has them is found to have added them.
func (r *replay) applySecond(date nostr.Timestamp, entries []entry) {
	var open []invitation
	var joined []nostr.PubKey
	for _, line := range entries {
		switch key := cmp.Or(line.Target, line.Actor); line.Type {
		case "member_left", "member_removed":
			delete(r.present, key)
		case "member_joined":
			joined = append(joined, key)
			if key != line.Actor { // nobody can add themselves, except to a channel that was open then
				open = append(open, invitation{line.Actor, key})
			}
		}
	}
	for _, added := range open {
		if !r.present[added.of] {
			r.uninvited[added.of] = true
		}
	}
	for _, key := range joined {
		r.present[key] = true
	}
	for before := -1; before != len(open); {
		before = len(open)
		open = slices.DeleteFunc(open, func(added invitation) bool { return r.accept(added, date) })
	}
}

// accept applies an invitation, and reports false if its author has no rights.
func (r *replay) accept(added invitation, date nostr.Timestamp) bool {
	if added.by != r.owner && (r.uninvited[added.by] || r.restricted[added.by]) {
		return false
	}
	role := r.roleGiven(added, date)
	if role != "" || r.uninvited[added.of] { // adding somebody again with no role keeps the one they have
		r.restricted[added.of] = isRestricted(role)
	}
	delete(r.uninvited, added.of)
	return true
}

// roleGiven returns the role in the command that is dated closest to an entry, or "".
func (r *replay) roleGiven(added invitation, date nostr.Timestamp) string {
	if len(r.commands[added]) == 0 {
		return ""
	}
	distance := func(e *nostr.Event) nostr.Timestamp { return max(e.CreatedAt-date, date-e.CreatedAt) }
	return slices.MinFunc(r.commands[added], func(a, b *nostr.Event) int { return cmp.Compare(distance(a), distance(b)) }).Tags.Value("role")
}

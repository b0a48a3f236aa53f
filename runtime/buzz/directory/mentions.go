package directory

import (
	"context"
	"slices"
	"time"

	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/markdown"
	"buzz-hermes-acp/runtime/nostr"
)

// IsAgent reports whether a key belongs to a program, as far as the cache shows.
func (d *Directory) IsAgent(key nostr.PubKey, in nostr.ChannelID) bool {
	if d.opts.Siblings != nil && slices.Contains(d.opts.Siblings(), key) {
		return true
	}
	return key == d.opts.Self || d.Person(key).Agent || slices.Contains(d.Channel(in).Bots, key)
}

// ByAgent reports whether a program wrote e, as far as its tags and the cache show.
func (d *Directory) ByAgent(e *nostr.Event) bool {
	return d.IsAgent(e.PubKey, e.Channel()) || message.IsAutomated(e)
}

// PeopleToNotify returns whom a message at a place should tag: the authors of the requests that it
// answers and, in a direct message that is no guest's, every member. Agents are left out, since a tag would wake them
// and two of them would never stop.
func (d *Directory) PeopleToNotify(p message.Place, requests []message.Request) []nostr.PubKey {
	var keys, agents []nostr.PubKey
	for _, r := range requests {
		keys = append(keys, r.Event.PubKey)
		if d.ByAgent(&r.Event) {
			agents = append(agents, r.Event.PubKey)
		}
	}
	if p.DM && !p.Guest {
		keys = append(keys, d.Channel(p.Channel).Members...)
	}
	return slices.DeleteFunc(keys, func(k nostr.PubKey) bool { return slices.Contains(agents, k) || d.IsAgent(k, p.Channel) })
}

// FetchMentionable returns [message.Draft.Members] for a text. It asks the relay only if the text
// may mention somebody, and a failure costs only the tags.
func (d *Directory) FetchMentionable(ctx context.Context, channel nostr.ChannelID, text string) map[string][]nostr.PubKey {
	if !markdown.MayMention(text) {
		return nil
	}
	d.ForgetOlder(time.Now(), d.renameCandidates(channel, text)...)
	members, err := d.FetchMembers(ctx, channel)
	if err != nil {
		d.opts.Log.Warn("names in the message stay plain text", "err", err)
	}
	byName := map[string][]nostr.PubKey{}
	for _, p := range members {
		for _, name := range slices.Compact([]string{markdown.FoldName(p.Name), markdown.FoldName(p.Handle)}) {
			if name != "" {
				byName[name] = append(byName[name], p.Key)
			}
		}
	}
	return byName
}

// renameCandidates returns a channel's members if a text has more @ signs than cached names of theirs.
func (d *Directory) renameCandidates(channel nostr.ChannelID, text string) []nostr.PubKey {
	members := d.Channel(channel).Members
	var names []string
	for _, key := range members {
		names = append(names, d.Person(key).Name)
	}
	if len(markdown.Mentions(text, names)) >= markdown.CountAtSigns(text) {
		return nil
	}
	return members
}

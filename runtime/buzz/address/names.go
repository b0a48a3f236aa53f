// Package address works out whom a message is for. Where several agents hear one message, each
// decides from the relay's events alone, so that they agree without asking each other.
package address

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"buzz-hermes-acp/runtime/buzz/directory"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/markdown"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay"
)

const (
	// maxTagged bounds the profiles that one message's tags can make us fetch.
	maxTagged = 10
	// clockSkew is how far the relay lets an author's clock be from its own.
	clockSkew = time.Minute
)

// Resolver is safe for concurrent use.
type Resolver struct {
	Directory *directory.Directory
	// Handle names the agent, as the names in its profile do. It may be "".
	Handle string
	// DefaultName does so until the agent has a handle or is given another name.
	DefaultName string
}

// MentionsAgent reports whether a message tags the agent, or has its npub or one of its names.
func (r *Resolver) MentionsAgent(ctx context.Context, e *nostr.Event) (bool, error) {
	self, text := r.Directory.Self(), message.Text(e)
	if e.Tags.Has("p", string(self)) || message.IsWorkflowMention(e, self) || strings.Contains(text, self.Npub()) {
		return true, nil
	}
	if !markdown.MayMention(text) {
		return false, nil
	}
	if err := r.loadPeople(ctx, self); err != nil || !r.NamesAgent(text, nil) {
		return false, err
	}
	// With the names of those whom it tags, "@Hermes Two" is not taken for "@Hermes", nor is a namesake.
	tagged := message.Tagged(e)
	tagged = tagged[:min(len(tagged), maxTagged)]
	if err := r.loadPeople(ctx, tagged...); err != nil {
		return false, err
	}
	return slices.ContainsFunc(r.bearers(text, append(tagged, self)), func(keys []nostr.PubKey) bool {
		return slices.Equal(keys, []nostr.PubKey{self})
	}), nil
}

// NamesAgent reports whether a text names the agent, and not one of others whose name is longer.
// It goes by the cached profiles.
func (r *Resolver) NamesAgent(text string, others []nostr.PubKey) bool {
	self := r.Directory.Self()
	return slices.Contains(slices.Concat(r.bearers(text, append(slices.Clip(others), self))...), self)
}

// bearers returns, for each name or npub in a text, those of the keys that go by it.
func (r *Resolver) bearers(text string, keys []nostr.PubKey) (found [][]nostr.PubKey) {
	byName := map[string][]nostr.PubKey{}
	var names []string
	hasNpub := strings.Contains(text, "npub1")
	for _, key := range keys {
		if hasNpub && key.Valid() && strings.Contains(text, key.Npub()) {
			found = append(found, []nostr.PubKey{key})
		}
		for _, name := range r.namesOf(key) {
			if folded := markdown.FoldName(name); name != "" && !slices.Contains(byName[folded], key) {
				names, byName[folded] = append(names, name), append(byName[folded], key)
			}
		}
	}
	for _, name := range markdown.Mentions(text, names) {
		found = append(found, byName[markdown.FoldName(name)])
	}
	return found
}

// namesOf returns what people may type after @ for a key. Some may be "".
func (r *Resolver) namesOf(key nostr.PubKey) []string {
	p := r.Directory.Person(key)
	names := []string{p.Name}
	// The default name stays in a profile as its handle when somebody changes only the display name.
	if p.Handle != r.DefaultName {
		names = append(names, p.Handle)
	}
	if key == r.Directory.Self() {
		names = append(names, r.Handle, cmp.Or(p.Name, r.Handle, r.DefaultName))
	}
	return names
}

// ExpireNames makes the next look-up fetch the profiles that may have changed before e was written.
func (r *Resolver) ExpireNames(e *nostr.Event, keys ...nostr.PubKey) {
	r.Directory.ForgetOlder(e.CreatedAt.Time().Add(clockSkew), keys...)
}

// LoadMembers returns a channel's members, and caches their profiles and the agent's.
func (r *Resolver) LoadMembers(ctx context.Context, id nostr.ChannelID) ([]nostr.PubKey, error) {
	channel, err := r.Directory.FetchChannel(ctx, id)
	if err != nil && !relay.IsFinal(err) {
		return nil, err
	}
	return channel.Members, r.loadPeople(ctx, append(slices.Clip(channel.Members), r.Directory.Self())...)
}

// loadPeople caches profiles. On a relay that serves none, nobody has a name.
func (r *Resolver) loadPeople(ctx context.Context, keys ...nostr.PubKey) error {
	_, err := r.Directory.Query(ctx, r.Directory.MissingPeople(keys...)...)
	if relay.IsFinal(err) {
		return nil
	}
	return err
}

// HasTypedName reports whether a message has more @ signs than tags, as when a name was typed by
// hand and not picked from a list.
func HasTypedName(e *nostr.Event) bool {
	return markdown.CountAtSigns(message.Text(e)) > len(taggedOthers(e))
}

// IsForSomeone reports whether a message begins with a mention, or tags anyone but its author.
func IsForSomeone(e *nostr.Event) bool { return beginsWithMention(e) || len(taggedOthers(e)) > 0 }

func beginsWithMention(e *nostr.Event) bool {
	return markdown.StartsWithMention(strings.TrimSpace(message.Text(e)))
}

// taggedOthers leaves out the author, whom Desktop tags in a reply.
func taggedOthers(e *nostr.Event) []nostr.PubKey {
	return slices.DeleteFunc(message.Tagged(e), func(key nostr.PubKey) bool { return key == e.PubKey })
}

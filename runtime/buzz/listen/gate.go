package listen

import (
	"context"
	"slices"

	"buzz-hermes-acp/runtime/buzz/directory"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay"
)

// Audience is who may ask the agent for work, with the meanings that buzz-acp gives the words.
type Audience string

// The audiences. In a direct message, all but Nobody mean OwnerOnly.
const (
	// OwnerOnly is the owner and the owner's other agents.
	OwnerOnly Audience = "owner-only"
	// Allowlist is those and the listed keys.
	Allowlist Audience = "allowlist"
	Anyone    Audience = "anyone"
	Nobody    Audience = "nobody"
)

// Gate decides whose messages may ask for work.
type Gate struct {
	Audience Audience
	Owner    nostr.PubKey // "" if unknown
	Allow    []nostr.PubKey
}

// admits reports whether someone may ask in a channel. If the relay cannot say who owns an author,
// that is an error and not a no.
func (f *filter) admits(ctx context.Context, author nostr.PubKey, in directory.Channel) (bool, error) {
	// Without a description, a Buzz channel might be a direct message, whose gate is the stricter.
	g, dm := f.opts.Gate, in.DM || !in.Described && in.ID != f.opts.Group
	switch {
	case g.Audience == Nobody:
		return false, nil
	case author == g.Owner, !dm && g.Audience == Anyone, !dm && g.Audience == Allowlist && slices.Contains(g.Allow, author):
		return true, nil
	case g.Owner == "":
		return false, nil
	}
	person, err := f.person(ctx, author)
	return person.Owner == g.Owner, err
}

// person looks a key up. On a relay that serves no profiles, nobody has a name or an owner.
func (f *filter) person(ctx context.Context, key nostr.PubKey) (directory.Person, error) {
	person, err := f.opts.Directory.FetchPerson(ctx, key)
	if relay.IsFinal(err) {
		return person, nil
	}
	return person, err
}

package listen

import (
	"context"
	"slices"

	"buzz-hermes-acp/runtime/buzz"
	"buzz-hermes-acp/runtime/nostr"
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

// Gate decides whose messages are heeded.
type Gate struct {
	Audience Audience
	Owner    nostr.PubKey // "" if unknown
	Allow    []nostr.PubKey
}

// admits fails, rather than say no, when the relay cannot tell who owns an author.
func (l *Listener) admits(ctx context.Context, author nostr.PubKey, dm bool) (bool, error) {
	g := l.opts.Gate
	switch {
	case g.Audience == Nobody:
		return false, nil
	case author == g.Owner, !dm && g.Audience == Anyone, !dm && g.Audience == Allowlist && slices.Contains(g.Allow, author):
		return true, nil
	case g.Owner == "":
		return false, nil
	}
	person, err := l.person(ctx, author)
	return person.Owner == g.Owner, err
}

// person looks a key up. On a relay that serves no profiles, nobody has a name or an owner.
func (l *Listener) person(ctx context.Context, key nostr.PubKey) (buzz.Person, error) {
	person, err := l.team.Person(ctx, key)
	if refusedForGood(err) {
		return person, nil
	}
	return person, err
}

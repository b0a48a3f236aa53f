// Package rights decides what each person may ask of the agent: everything, only what a guest may, or nothing.
package rights

import (
	"context"
	"log/slog"
	"slices"

	"buzz-hermes-acp/runtime/buzz/directory"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay"
)

// Tier is how much somebody may ask for. A higher one allows more.
type Tier int

// The tiers.
const (
	None   Tier = iota
	Guest       // is answered by the restricted backend
	Member      // is answered by the full one
)

// Audience is who may ask beside the team, with the meanings that buzz-acp gives the words.
type Audience string

// The audiences. In a direct message, Allowlist and Anyone mean OwnerOnly.
const (
	// OwnerOnly is the owner and the owner's other agents.
	OwnerOnly Audience = "owner-only"
	// Allowlist is those and the listed keys.
	Allowlist Audience = "allowlist"
	// Anyone makes everybody a member, unless there are guests.
	Anyone Audience = "anyone"
	// Nobody shuts out the owner, the team and guests too.
	Nobody Audience = "nobody"
)

// Policy is what the settings say about who may ask. With the zero value the source of the messages has
// decided that, and every author is a member.
type Policy struct {
	Audience Audience
	Owner    nostr.PubKey // "" if unknown
	Allow    []nostr.PubKey
	// Team, if set, is the private channel whose people are members.
	Team nostr.ChannelID
	// Guests says that every other person is a guest.
	Guests bool
	// Siblings, which may be nil, returns the owner's other agents in this installation.
	Siblings func() []nostr.PubKey
	// Group is a channel that is no direct message, although the relay may not describe it.
	Group nostr.ChannelID
}

// Enforced reports whether anybody can be less than a member.
func (p Policy) Enforced() bool { return p.Audience != "" }

// Tiered reports whether a team or guests are set.
func (p Policy) Tiered() bool { return p.Team != "" || p.Guests }

// Checker applies a policy. It is safe for concurrent use.
type Checker struct {
	Policy
	dir  *directory.Directory
	team *team
}

// New returns a checker. It does no I/O.
func New(policy Policy, dir *directory.Directory, log *slog.Logger) *Checker {
	return &Checker{Policy: policy, dir: dir, team: newTeam(policy, dir, log)}
}

// Request is what decides the tier of a message.
type Request struct {
	// Askers are all on whose behalf it asks: first its author, or the owner of the workflow that posted
	// it, and then those who had asked that author, if it is an agent.
	Askers  []nostr.PubKey
	Channel nostr.ChannelID
	DM      bool
	// Automated says that the message's own tags show that a program wrote it.
	Automated bool
}

// maxAskers bounds the look-ups that one message can cause. A message that names more has no rights.
const maxAskers = 200

// Tier returns the least that any of a request's askers may do. Only a person who writes for themselves
// can be a guest. If the relay cannot say who somebody is, that is an error and not a no.
func (c *Checker) Tier(ctx context.Context, r Request) (Tier, error) {
	switch {
	case !c.Enforced():
		return Member, nil
	case c.Audience == Nobody, len(r.Askers) == 0, len(r.Askers) > maxAskers:
		return None, nil
	}
	for _, key := range r.Askers {
		member, err := c.isMember(ctx, key, r)
		switch {
		case err != nil:
			return None, err
		case member:
		case c.Guests && len(r.Askers) == 1 && !r.Automated && !c.dir.IsAgent(key, r.Channel):
			return Guest, nil
		default:
			return None, nil
		}
	}
	return Member, nil
}

// isMember also leaves the profile of anybody who is none in the cache.
func (c *Checker) isMember(ctx context.Context, key nostr.PubKey, r Request) (bool, error) {
	if c.isOwn(key) {
		return true, nil
	}
	if c.IsListed(key) {
		if shared, err := c.isShared(ctx, r); shared || err != nil {
			return shared, err
		}
	}
	// On a relay that serves no profiles, nobody has a name or an owner.
	person, err := c.dir.FetchPerson(ctx, key)
	switch {
	case err != nil && !relay.IsFinal(err):
		return false, err
	case person.Agent || c.Team == "":
		return c.Owner != "" && person.Owner == c.Owner, nil
	}
	roster, err := c.team.current(ctx)
	return roster.members[key], err
}

// IsListed reports whether the audience gives a key full rights in channels.
func (p Policy) IsListed(key nostr.PubKey) bool {
	return p.Audience == Anyone && !p.Guests || p.Audience == Allowlist && slices.Contains(p.Allow, key)
}

// isShared reports whether a request is known not to be in a direct message. A channel that the relay
// does not describe might be one.
func (c *Checker) isShared(ctx context.Context, r Request) (bool, error) {
	if r.DM || r.Channel == c.Group || c.dir.Channel(r.Channel).Described {
		return !r.DM, nil
	}
	channel, err := c.dir.FetchChannel(ctx, r.Channel)
	if relay.IsFinal(err) {
		err = nil
	}
	return channel.Described && !channel.DM, err
}

// TeamMembers counts the team, as of a few seconds ago at most. If the team's channel cannot serve as
// one, the error is a [*TeamError] and the team has nobody in it.
func (c *Checker) TeamMembers(ctx context.Context) (members int, err error) {
	roster, err := c.team.current(ctx)
	if err == nil && roster.problem != nil {
		err = roster.problem
	}
	return len(roster.members), err
}

// IsTeamUnusable reports whether a team is set whose channel cannot serve as one.
func (c *Checker) IsTeamUnusable(ctx context.Context) (bool, error) {
	if c.Team == "" {
		return false, nil
	}
	roster, err := c.team.current(ctx)
	return roster.problem != nil, err
}

// Load fetches what [Checker.IsUntrusted] needs to know about some authors. If it cannot, members may look untrusted.
func (c *Checker) Load(ctx context.Context, authors []nostr.PubKey) {
	if c.Team != "" && slices.ContainsFunc(authors, func(key nostr.PubKey) bool { return !c.isOwn(key) }) {
		_, _ = c.team.current(ctx)
	}
}

// IsUntrusted reports, from what is cached, whether a message may hold the words of somebody outside the team:
// their own, a workflow's copy of them, or what they had a model write. Unless a team or guests are set, it is
// true only of answers to guests, and of posts about hires.
func (c *Checker) IsUntrusted(e *nostr.Event) bool {
	switch {
	case message.IsForGuest(e), message.IsAboutHire(e):
		return true
	case !c.Tiered(), e.PubKey == c.dir.Self():
		return false
	}
	return slices.ContainsFunc(append(message.TaggedAskers(e), e.PubKey), func(key nostr.PubKey) bool { return !c.isKnownMember(key) })
}

// isKnownMember is [Checker.isMember] in a channel, from what is cached.
func (c *Checker) isKnownMember(key nostr.PubKey) bool {
	if c.isOwn(key) || c.IsListed(key) {
		return true
	}
	if person := c.dir.Person(key); person.Agent {
		return c.Owner != "" && person.Owner == c.Owner
	}
	return c.team.latest.Load().members[key]
}

// isOwn reports whether a key is the owner's, the agent's or a sibling's.
func (c *Checker) isOwn(key nostr.PubKey) bool {
	return key != "" && (key == c.Owner || key == c.dir.Self() || c.Siblings != nil && slices.Contains(c.Siblings(), key))
}

package testenv

import (
	"fmt"

	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

// Message returns an unsigned message in a channel: in the thread of root, unless that is "".
func Message(channel nostr.ChannelID, root nostr.ID, text string, mentions ...nostr.PubKey) nostr.Event {
	e := nostr.Event{Kind: nostr.KindMessage, Content: text, Tags: nostr.Tags{{"h", string(channel)}}}
	e.Tags = append(e.Tags, nostr.Thread{Root: root, Parent: root}.Tags()...)
	for _, key := range mentions {
		e.Tags = append(e.Tags, nostr.Tag{"p", string(key)})
	}
	return e
}

// ForumPost returns an unsigned post that starts a topic in a forum.
func ForumPost(forum nostr.ChannelID, text string, mentions ...nostr.PubKey) nostr.Event {
	e := Message(forum, "", text, mentions...)
	e.Kind = nostr.KindForumPost
	return e
}

// Reaction returns an unsigned reaction to an event.
func Reaction(to nostr.Event, emoji string) nostr.Event {
	return nostr.Event{Kind: nostr.KindReaction, Content: emoji, Tags: nostr.Tags{{"e", string(to.ID)}}}
}

// Post signs an event with key, and submits it under the relay's rules.
func (env *Env) Post(key *nostr.SecretKey, e nostr.Event) nostr.Event {
	env.T.Helper()
	posted, err := env.Relay.Post(key, e)
	check.NoError(env.T, err)
	return posted
}

// SetName gives a key a profile with a display name.
func (env *Env) SetName(key *nostr.SecretKey, name string) {
	env.Relay.Seed(key.Sign(nostr.Event{Kind: nostr.KindProfile, Content: fmt.Sprintf(`{"display_name":%q}`, name)}))
}

// Bystanders returns a member who never speaks, and keeps a private channel from being a Solo chat.
func Bystanders() []nostr.PubKey { return []nostr.PubKey{nostr.GenerateKey().Public()} }

// AddChannel creates a stream that holds the owner, [Bystanders], and the agent with the role of a bot.
func (env *Env) AddChannel(name string) nostr.ChannelID {
	members := append(Bystanders(), env.Owner.Public())
	return env.Relay.AddChannel(relaytest.Channel{Name: name, Members: members, Bots: []nostr.PubKey{env.Agent.Public()}})
}

// AddChannelWith creates a "stream", a "forum" or a "dm" whose ordinary members are the agent and others.
func (env *Env) AddChannelWith(name, kind string, others ...*nostr.SecretKey) nostr.ChannelID {
	members := []nostr.PubKey{env.Agent.Public()}
	for _, key := range others {
		members = append(members, key.Public())
	}
	return env.Relay.AddChannel(relaytest.Channel{Name: name, Type: kind, Members: members})
}

// Channel is a channel on the fake relay, in which the test speaks for everybody but the agent.
type Channel struct {
	ID  nostr.ChannelID
	env *Env
}

// In returns the channel with an id.
func (env *Env) In(id nostr.ChannelID) *Channel { return &Channel{id, env} }

// Ask has the owner mention the agent: in the thread of root, unless that is "".
func (c *Channel) Ask(root nostr.ID, text string) nostr.Event {
	c.env.T.Helper()
	return c.AskAs(c.env.Owner, root, text)
}

// AskAs has key mention the agent.
func (c *Channel) AskAs(key *nostr.SecretKey, root nostr.ID, text string) nostr.Event {
	c.env.T.Helper()
	return c.Say(key, root, text, c.env.Agent.Public())
}

// Say has key post a message that tags only the given keys.
func (c *Channel) Say(key *nostr.SecretKey, root nostr.ID, text string, mentions ...nostr.PubKey) nostr.Event {
	c.env.T.Helper()
	return c.env.Post(key, Message(c.ID, root, text, mentions...))
}

// Seed stores a message from the owner with any date, even one that the relay would refuse.
func (c *Channel) Seed(at nostr.Timestamp, root nostr.ID, text string, mentions ...nostr.PubKey) nostr.Event {
	e := Message(c.ID, root, text, mentions...)
	e.CreatedAt = at
	e = c.env.Owner.Sign(e)
	c.env.Relay.Seed(e)
	return e
}

// AddPerson adds a new member with a display name.
func (c *Channel) AddPerson(name string) *nostr.SecretKey {
	key := nostr.GenerateKey()
	c.env.SetName(key, name)
	c.env.Relay.AddMember(c.ID, key.Public())
	return key
}

// AddBot adds an ordinary member whose profile says that it is a bot.
func (c *Channel) AddBot() *nostr.SecretKey {
	key := nostr.GenerateKey()
	c.env.Relay.Seed(key.Sign(nostr.Event{Kind: nostr.KindProfile, Content: `{"name":"Robo","bot":true}`}))
	c.env.Relay.AddMember(c.ID, key.Public())
	return key
}

// AddAgentOf adds an agent whose profile carries the tag of owner.
func (c *Channel) AddAgentOf(owner *nostr.SecretKey) *nostr.SecretKey {
	c.env.T.Helper()
	key := nostr.GenerateKey()
	tag, err := owner.Attest(key.Public(), "")
	check.NoError(c.env.T, err)
	c.env.Relay.Seed(key.Sign(nostr.Event{Kind: nostr.KindProfile, Content: `{"display_name":"Scout"}`, Tags: nostr.Tags{tag.Tag()}}))
	c.env.Relay.AddBot(c.ID, key.Public())
	return key
}

package buzz

import (
	"context"
	"fmt"

	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/buzz/rights"
	"buzz-hermes-acp/runtime/markdown"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/store"
)

const (
	// refusalNotice is the purpose in the tag of a notice that says that somebody may not ask.
	refusalNotice = "refusal"
	// refusalsAMinute keeps a crowd of new keys from using up the relay's quota.
	refusalsAMinute = 20

	memoryNotice = "Before you go on: Hermes's memory is shared by the team. What it learns in this direct message can come up when another member asks."
)

// accessNotices tell people what they may ask, each of them once a day at most.
type accessNotices struct {
	parts
	rights *rights.Checker
}

// refuse tells a person that they may not ask, and whom to ask. It returns what it has posted, or "".
func (n *accessNotices) refuse(ctx context.Context, r message.Request) (string, error) {
	if n.dir.Offline() {
		return "", nil
	}
	// Whether the author is a program must be known, or two of them could refuse each other for ever.
	filters := append(n.dir.MissingPeople(r.Event.PubKey, n.rights.Owner), n.dir.MissingChannel(r.Place.Channel)...)
	if _, err := n.dir.Query(ctx, filters...); err != nil {
		n.log.Debug("cannot look up somebody who may not ask", "err", err)
	}
	if n.dir.ByAgent(&r.Event) {
		return "", nil
	}
	return n.decline(store.Refusals, r, func() string { return n.refusal(ctx, r) })
}

func (n *accessNotices) refusal(ctx context.Context, r message.Request) string {
	whom := "whoever runs me"
	if owner := n.rights.Owner; owner != "" {
		whom = "my owner, " + n.describe(owner) + ","
	}
	broken, _ := n.rights.IsTeamUnusable(ctx) // the roster has just been read, to refuse them
	switch {
	case n.rights.Audience == rights.Nobody:
		return fmt.Sprintf("I am not taking requests from anybody. Ask %s if you need me.", whom)
	case r.Place.DM && n.rights.IsListed(r.Event.PubKey):
		return fmt.Sprintf("I take your requests in channels, but not in direct messages. Mention me in a channel, or ask %s for access here.", whom)
	case broken:
		return fmt.Sprintf("I cannot take your request, because I cannot tell who is in my team. Ask %s to run `buzz-hermes-acp doctor`.", whom)
	case n.rights.Team != "":
		return fmt.Sprintf("I take requests only from my team, and you are not in it. Ask %s to add you.", whom)
	}
	return fmt.Sprintf("You are not among those who may ask me for work. Ask %s for access.", whom)
}

// describe names somebody without notifying them, since anybody can have us say it.
func (n *accessNotices) describe(key nostr.PubKey) string {
	if name := n.dir.Person(key).Name; name != "" {
		return markdown.Code(name) + " (" + markdown.Code(key.Npub()) + ")"
	}
	return markdown.Code(key.Npub())
}

// decline answers a request that is not run, unless its author has had such a notice within a day. It
// returns the text if it has posted it.
func (n *accessNotices) decline(counter store.CounterKind, r message.Request, text func() string) (posted string, err error) {
	daily := rareNotice{counter: counter, period: store.CounterLife, perMinute: refusalsAMinute, unclaimedOnly: true}
	return n.tellOnce(daily, r, func() (message.Draft, error) {
		return message.Notice(refusalNotice, r.Place, text(), r.Event.PubKey), nil
	})
}

// explainMemory tells a member of a team, at their first direct message, that it is not private from the others.
func (n *accessNotices) explainMemory(r message.Request) error {
	if !r.Place.DM || n.rights.Team == "" || n.dir.ByAgent(&r.Event) || n.sink.needsPrompt() {
		return nil
	}
	_, err := n.tellOnce(rareNotice{counter: store.MemoryNotices}, r, func() (message.Draft, error) {
		return message.Notice("memory", r.Place, memoryNotice), nil
	})
	return err
}

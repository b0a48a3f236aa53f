package buzz

import (
	"context"
	"errors"
	"fmt"
	"time"

	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/buzz/rights"
	"buzz-hermes-acp/runtime/markdown"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/store"
)

const (
	// refusalNotice is the purpose in the tag of a notice that says that somebody may not ask.
	refusalNotice = "refusal"
	// refusalsAMinute keeps a crowd of new keys from using up the relay's quota. Whoever is passed over
	// is told when they next ask.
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
	return n.tellOnce(store.Refusals, r, n.refusal(ctx, r))
}

func (n *accessNotices) refusal(ctx context.Context, r message.Request) string {
	whom := "whoever runs me"
	if owner := n.rights.Owner; owner != "" {
		whom = "my owner, " + n.describe(owner) + ","
	}
	var broken bool
	if n.rights.Team != "" {
		_, err := n.rights.TeamMembers(ctx)
		_, broken = errors.AsType[*rights.TeamError](err)
	}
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

// tellOnce answers a request that is not run, unless its author has had such a notice within a day. It
// returns the text if it has posted it.
func (n *accessNotices) tellOnce(kind store.CounterKind, r message.Request, text string) (posted string, err error) {
	err = n.db.Write(func(tx *store.Tx) {
		told, author := store.CounterIn(tx, kind), r.Event.PubKey
		switch {
		case tx.ClaimState(r.ID) != store.Unclaimed: // it was taken while its author could still ask
		case told.Since(author, time.Now().Add(-store.CounterLife)).N > 0, told.Since("", time.Now().Add(-time.Minute)).N >= refusalsAMinute:
		default:
			told.Add(r.Event.ID, author)
			n.post(tx, r, refusalNotice, text, author)
			posted = text
		}
	})
	return posted, err
}

// explainMemory tells a member of a team, at their first direct message, that it is not private from the others.
func (n *accessNotices) explainMemory(r message.Request) error {
	if !r.Place.DM || n.rights.Team == "" || n.dir.ByAgent(&r.Event) || n.sink.needsPrompt() {
		return nil
	}
	return n.db.Write(func(tx *store.Tx) {
		if told := store.CounterIn(tx, store.MemoryNotices); told.Since(r.Event.PubKey, time.Unix(0, 0)).N == 0 {
			told.Add(r.Event.ID, r.Event.PubKey)
			n.post(tx, r, "memory", memoryNotice)
		}
	})
}

func (n *accessNotices) post(tx *store.Tx, r message.Request, purpose, text string, notify ...nostr.PubKey) {
	draft := message.Draft{Place: r.Place, Text: text, Notify: notify, Tags: nostr.Tags{message.NoticeTag(purpose), message.NonceTag()}}
	n.sink.postNotice(tx, n.scope.Conversation(r.Place), draft)
}

// Package hops keeps agents from waking each other for ever. A hop is a turn, or a post that wakes
// another agent, that no person asked for. A channel allows only so many in a row.
package hops

import (
	"context"
	"fmt"

	"buzz-hermes-acp/runtime/buzz/directory"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/store"
)

const (
	// scheduledLife is how long the hop of a workflow or a cron job counts. Those can go on for ever
	// in a quiet channel, while one that our own answers set off is stopped like any agent.
	scheduledLife nostr.Timestamp = 5 * 60
	// lookback is how many of a channel's newest messages are searched for a person's.
	lookback = 100
)

// Limiter counts hops in the store, so that all processes share the count.
type Limiter struct {
	Directory *directory.Directory
	Max       int
}

// Hop is one hop that is about to be made.
type Hop struct {
	channel    nostr.ChannelID
	lastPerson int64
	scheduled  bool
}

// Prepare looks up whether a person has written in the channel, whether or not to us, which starts
// the count afresh. If the relay does not answer, nobody has.
func (l *Limiter) Prepare(ctx context.Context, channel nostr.ChannelID, scheduled bool) Hop {
	hop := Hop{channel: channel, scheduled: scheduled}
	events, err := l.Directory.Query(ctx, nostr.Filter{Kinds: nostr.MessageKinds(), Channels: []nostr.ChannelID{channel}, Limit: lookback})
	if err == nil {
		_, err = l.Directory.Query(ctx, l.Directory.MissingPeople(message.Authors(events)...)...)
	}
	if err != nil {
		return hop
	}
	// The position grows with each message by a person: it is the newest one's second, and how many share that.
	for i := range events {
		if e := &events[i]; !l.Directory.ByAgent(e) {
			hop.lastPerson = max(hop.lastPerson, int64(e.CreatedAt)*(lookback+1)) + 1
		}
	}
	return hop
}

// Take counts a hop, and reports false if the limit does not allow it.
func (l *Limiter) Take(tx *store.Tx, hop Hop) bool {
	chain := store.HopsIn(tx).Chain(hop.channel)
	if hop.lastPerson > chain.LastPerson {
		chain.LastPerson = hop.lastPerson
		Reset(tx, hop.channel)
	}
	allowed := store.HopsIn(tx).Count(hop.channel, nostr.Now()) < l.Max
	if allowed {
		var expiry nostr.Timestamp
		if hop.scheduled {
			expiry = nostr.Now() + scheduledLife
		}
		store.HopsIn(tx).Add(hop.channel, expiry)
		chain.Announced = false
	}
	store.HopsIn(tx).PutChain(hop.channel, chain)
	return allowed
}

// Refund takes back a hop that was counted for a turn that did not start.
func Refund(tx *store.Tx, channel nostr.ChannelID) { store.HopsIn(tx).DeleteLast(channel) }

// Reset starts a channel's count afresh, because a person has asked for something there.
func Reset(tx *store.Tx, channel nostr.ChannelID) { store.HopsIn(tx).Clear(channel) }

// Announce returns the notice that tells a channel that the limit is reached, or "" if it has been told.
func (l *Limiter) Announce(tx *store.Tx, channel nostr.ChannelID) string {
	chain := store.HopsIn(tx).Chain(channel)
	if chain.Announced {
		return ""
	}
	chain.Announced = true
	store.HopsIn(tx).PutChain(channel, chain)
	return fmt.Sprintf("⚠️ I have reached my limit of %d turns in a row for agents, so I will wait until a person writes in this channel.", l.Max)
}

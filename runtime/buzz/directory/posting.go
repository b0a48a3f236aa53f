package directory

import (
	"context"
	"slices"

	"buzz-hermes-acp/runtime/nostr"
)

// guestRule is what a channel lets those post who have the role "guest".
type guestRule int

const (
	guestsPost  guestRule = iota // the August relay, whose descriptions have no such rule, lets them post anything
	guestsReply                  // only in threads
	guestsRead
)

func guestRuleOf(description *nostr.Event) guestRule {
	switch replies := description.Tags.Value("guest_replies"); {
	case replies == "true":
		return guestsReply
	case replies != "", description.Tags.Value("join_role") != "":
		return guestsRead
	}
	return guestsPost
}

// FetchMayOnlyReply reports whether the agent may post in a channel's threads, and not at its top level. The
// cache decides only while both the agent's role and the channel's rule would have had to change for that.
// It also decides if the relay does not say.
func (d *Directory) FetchMayOnlyReply(ctx context.Context, id nostr.ChannelID) bool {
	if c := d.Channel(id); !c.Described || c.guestRule == guestsReply || slices.Contains(c.guests, d.opts.Self) {
		ctx, cancel := context.WithTimeout(ctx, placingTimeout)
		defer cancel()
		_, _ = d.Query(ctx, channelFilter(id))
	}
	return d.Channel(id).mayOnlyReply(d.opts.Self)
}

func (c Channel) mayOnlyReply(key nostr.PubKey) bool {
	return c.guestRule == guestsReply && slices.Contains(c.guests, key)
}

// PostingRefusal returns why the relay would refuse a key's message at a position in the channel, or "".
func (c Channel) PostingRefusal(key nostr.PubKey, at nostr.Thread) string {
	switch {
	case c.Archived:
		return "the channel is archived"
	case c.guestRule == guestsRead && slices.Contains(c.guests, key):
		return "guests may not post in the channel, and the agent has that role"
	case c.mayOnlyReply(key) && at.Root == "":
		return "guests may only reply in the channel's threads, and the agent has that role"
	}
	return ""
}

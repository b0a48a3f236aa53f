package directory

import (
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

// MayOnlyReply reports whether a key may post in the channel's threads, and not at its top level.
func (c Channel) MayOnlyReply(key nostr.PubKey) bool {
	return c.guestRule == guestsReply && slices.Contains(c.guests, key)
}

// PostingRefusal returns why the relay would refuse a key's message at a position in the channel, or "".
func (c Channel) PostingRefusal(key nostr.PubKey, at nostr.Thread) string {
	switch {
	case c.Archived:
		return "the channel is archived"
	case c.guestRule == guestsRead && slices.Contains(c.guests, key):
		return "guests may not post in the channel, and the agent has that role"
	case c.MayOnlyReply(key) && at.Root == "":
		return "guests may only reply in the channel's threads, and the agent has that role"
	}
	return ""
}

package relaytest

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"time"

	"buzz-hermes-acp/runtime/nostr"
)

// GenerationVariable names the environment variable that, set to "later", moves the tests that use
// [OfChosenGeneration] to the later generation.
const GenerationVariable = "BUZZ_TEST_RELAY_GENERATION"

const maxMentions = 32

var (
	ownerQuota        = quota{"stored events", 600, time.Minute}
	ownerChannelQuota = quota{"stored events in ", 120, time.Minute}
)

// OfChosenGeneration returns opts for the generation of Buzz relay that [GenerationVariable] asks for.
func OfChosenGeneration(opts Options) Options {
	opts.Later = opts.Later || !opts.Plain && !opts.August && os.Getenv(GenerationVariable) == "later"
	return opts
}

// AddGuest gives a key the role "guest" in a channel. A later relay lets a guest read, and post only
// what [Channel.GuestReplies] allows. The August relay lets a guest post anything.
func (r *Relay) AddGuest(id nostr.ChannelID, key nostr.PubKey) { r.assign(id, key, roleGuest) }

// laterRules are what the later generation does differently. Its methods need the state's mutex,
// unless they say otherwise.
type laterRules struct{ st *state }

func (st *state) later() laterRules { return laterRules{st} }

// checkEvent returns the reason for refusing an event that the August relay would take, or "".
func (l laterRules) checkEvent(e *nostr.Event) string {
	if !l.st.opts.Later {
		return ""
	}
	channel, mentions := l.st.channelOf(e), len(e.Tags.Named("p"))
	switch {
	case slices.Contains(nostr.MessageKinds(), e.Kind) && mentions > maxMentions:
		return fmt.Sprintf("invalid: too many p tags (got %d, max %d)", mentions, maxMentions)
	case (e.Kind == nostr.KindReaction || e.Kind == nostr.KindDelete) && e.Channel() != "" && e.Channel() != channel:
		return "invalid: target event belongs to a different channel"
	case l.st.channels[channel].role(e.PubKey) == roleGuest:
		return checkGuest(e, l.st.channels[channel])
	}
	return ""
}

func checkGuest(e *nostr.Event, ch *channel) string {
	isReply := e.Thread().Parent != "" && slices.Contains(nostr.MessageKinds(), e.Kind)
	switch {
	case e.Kind == nostr.KindReaction:
		return "invalid: reaction target event not found"
	case e.Kind == nostr.KindDelete, e.Kind == nostr.KindAddMember, e.Kind == kindRemoveMember, ch.guestReplies && (isReply || e.Kind == nostr.KindEdit):
		return ""
	}
	return "restricted: only members can post in this channel"
}

// channelTags returns what the later generation adds to a channel's description, after its type.
func (l laterRules) channelTags(ch *channel) (tags nostr.Tags) {
	if !l.st.opts.Later {
		return nil
	}
	for _, label := range ch.labels {
		tags = append(tags, nostr.Tag{"t", label})
	}
	return append(tags, nostr.Tag{"guest_replies", strconv.FormatBool(ch.guestReplies)}, nostr.Tag{"guest_reactions", "false"})
}

// takesOverHTTP reports whether the bridge accepts an ephemeral kind. It needs no mutex.
func (l laterRules) takesOverHTTP(kind nostr.Kind) bool {
	return l.st.opts.Later && kind == nostr.KindTyping
}

// useEventQuotas counts a stored event against the quotas that an owner shares with their agents, and
// returns the reason for refusing it or "". It takes the mutex itself.
func (l laterRules) useEventQuotas(e *nostr.Event, sender nostr.PubKey) string {
	if !l.st.opts.Later || isEphemeral(e.Kind) {
		return ""
	}
	l.st.mu.Lock()
	payer, channel := sender, l.st.channelOf(e)
	if owner := l.st.account(sender).owner; owner != "" {
		payer = owner
	}
	l.st.mu.Unlock()
	if channel != "" {
		inChannel := ownerChannelQuota
		inChannel.name += string(channel)
		if reason := l.st.useQuota(inChannel, payer); reason != "" {
			return reason
		}
	}
	return l.st.useQuota(ownerQuota, payer)
}

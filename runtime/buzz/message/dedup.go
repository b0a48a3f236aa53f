package message

import (
	"time"

	"buzz-hermes-acp/runtime/nostr"
)

const (
	// FailureNotice is the purpose in the [NoticeTag] of a notice of failure.
	FailureNotice = "failure"
	// FoldWindow is how long such a notice is edited to stand for later ones that say the same.
	FoldWindow = 10 * time.Minute
)

// strayAnswers is how many of our newest messages in a channel are searched for an answer that lies
// outside its thread, as one does whose question was deleted.
const strayAnswers = 30

// DedupFilters find an agent's answers to requests in one place. They keep a message from being
// answered twice even when the state has been lost. No answer is dated before its question, so the
// search starts there, or in the conversation itself at the oldest notice that may have been edited for it.
func DedupFilters(agent nostr.PubKey, p Place, requests []Request) []nostr.Filter {
	ours := nostr.Filter{Kinds: nostr.MessageKinds(), Authors: []nostr.PubKey{agent}, Channels: []nostr.ChannelID{p.Channel}, Since: nostr.Now()}
	for _, r := range requests {
		ours.Since = min(ours.Since, r.PostedAt)
	}
	inThread := ours
	inThread.Since -= nostr.Timestamp(FoldWindow / time.Second)
	if p.Thread.Root == "" {
		return []nostr.Filter{inThread}
	}
	inThread.Refs, ours.Limit = []nostr.ID{p.Thread.Root}, strayAnswers
	return []nostr.Filter{inThread, ours}
}

// FoldedFilters find the edits of an agent's notices of failure, among events, that may report one of
// the requests as failed. There are none unless such a notice is at hand.
func FoldedFilters(agent nostr.PubKey, events []nostr.Event, requests []Request) []nostr.Filter {
	edits := nostr.Filter{Kinds: []nostr.Kind{nostr.KindEdit}, Authors: []nostr.PubKey{agent}}
	for _, e := range events {
		if e.PubKey == agent && e.Tags.Has("notice", FailureNotice) && e.Thread().Root == requests[0].Place.Thread.Root {
			edits.Refs, edits.Channels = append(edits.Refs, e.ID), []nostr.ChannelID{e.Channel()}
		}
	}
	if edits.Refs == nil {
		return nil
	}
	return []nostr.Filter{edits}
}

// AttemptedTags name the requests whose work an event reports as failed.
func AttemptedTags(requests []Request) (tags nostr.Tags) {
	for _, r := range requests {
		tags = append(tags, nostr.Tag{attemptedTag, string(r.ID)})
	}
	return tags
}

// AnsweredBy returns the messages that an agent's events, among those given, answer.
func AnsweredBy(agent nostr.PubKey, events []nostr.Event) map[nostr.ID]bool {
	return namedBy(agent, events, triggerTag)
}

// SettledBy returns the messages that must not run again: those that an agent's events answer, and
// those whose work they report as failed.
func SettledBy(agent nostr.PubKey, events []nostr.Event) map[nostr.ID]bool {
	return namedBy(agent, events, triggerTag, attemptedTag)
}

func namedBy(agent nostr.PubKey, events []nostr.Event, tags ...string) map[nostr.ID]bool {
	named := map[nostr.ID]bool{}
	for i := range events {
		if events[i].PubKey != agent {
			continue
		}
		for _, tag := range tags {
			for _, id := range taggedIDs(&events[i], tag) {
				named[id] = true
			}
		}
	}
	return named
}

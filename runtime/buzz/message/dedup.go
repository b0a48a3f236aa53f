package message

import "buzz-hermes-acp/runtime/nostr"

// strayAnswers is how many of our newest messages in a channel are searched for an answer that lies
// outside its thread, as one does whose question was deleted.
const strayAnswers = 30

// DedupFilters find an agent's answers to requests in one place. They keep a message from being
// answered twice even when the state has been lost. No answer is dated before its question, so the
// search starts there.
func DedupFilters(agent nostr.PubKey, p Place, requests []Request) []nostr.Filter {
	ours := nostr.Filter{Kinds: nostr.MessageKinds(), Authors: []nostr.PubKey{agent}, Channels: []nostr.ChannelID{p.Channel}, Since: nostr.Now()}
	for _, r := range requests {
		ours.Since = min(ours.Since, r.PostedAt)
	}
	if p.Thread.Root == "" {
		return []nostr.Filter{ours}
	}
	inThread := ours
	inThread.Refs, ours.Limit = []nostr.ID{p.Thread.Root}, strayAnswers
	return []nostr.Filter{inThread, ours}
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

package relay_test

import (
	"strings"

	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay"
)

func activityFrames(s channelEnv) {
	agent, stranger := s.owner.agent(relay.Options{URL: s.owner.URL(), Unpaced: true}), s.stranger()
	frame := func(to, about nostr.PubKey, direction string) nostr.Event {
		tags := nostr.Tags{{"p", string(to)}, {"agent", string(about)}, {"frame", direction}}
		return nostr.Event{Kind: nostr.KindActivity, Content: strings.Repeat("A", nostr.MinCiphertext), Tags: tags}
	}
	inbox := func(u user) *relay.Subscription {
		sub, _ := s.subscribe(u.connect(), nostr.Filter{Kinds: list(nostr.KindActivity), Mentions: list(u.pub)})
		return sub
	}
	owners, agents := inbox(s.owner), inbox(agent)
	telemetry := func(change func(*nostr.Event)) error {
		e := frame(s.owner.pub, agent.pub, "telemetry")
		change(&e)
		return agent.try(e)
	}
	for words, err := range map[string]error{
		"freshness":               telemetry(func(e *nostr.Event) { e.CreatedAt = nostr.Now() - 310 }),
		"±5 minute":               telemetry(func(e *nostr.Event) { e.CreatedAt = nostr.Now() + 310 }),
		"NIP-44":                  telemetry(func(e *nostr.Event) { e.Content = e.Content[1:] }),
		"must be NIP-44":          telemetry(func(e *nostr.Event) { e.Content = strings.Repeat("A", nostr.MaxCiphertext+1) }),
		"missing frame tag":       telemetry(func(e *nostr.Event) { e.Tags = e.Tags[:2] }),
		"multiple p tags":         telemetry(func(e *nostr.Event) { e.Tags = append(e.Tags, e.Tags[0]) }),
		"agent tag must be a hex": telemetry(func(e *nostr.Event) { e.Tags[1][1] = "me" }),
		"agent-to-owner":          agent.try(frame(agent.pub, agent.pub, "telemetry")),
		"owner-to-agent":          stranger.try(frame(s.owner.pub, agent.pub, "telemetry")),
		"not authorized":          agent.try(frame(stranger.pub, agent.pub, "telemetry")),
		"for this agent owner":    stranger.try(frame(agent.pub, agent.pub, "control")),
	} {
		refused(s.T, err, relay.Permanent, words)
	}
	check.NoError(s.T, agent.try(frame(s.owner.pub, agent.pub, "control"))) // and it reaches nobody
	sent := agent.post(frame(s.owner.pub, agent.pub, "telemetry"))
	s.same(list(s.next(owners)), sent)
	command := s.owner.post(frame(agent.pub, agent.pub, "control"))
	check.NoError(s.T, s.owner.Publish(s.Context(), command))
	s.same(list(s.next(agents), s.next(agents)), command, command)
}

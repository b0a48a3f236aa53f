package main

import (
	"context"
	"fmt"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

const loadChannels = 200

func relayLoad(b *testenv.Program) {
	load(b, "`relay`: 200 channels, 1,000 mentions at once, no rate limits", 1000, false)
	load(b, fmt.Sprintf("`relay`: 200 channels, %d mentions at once, the relay's rate limits on", *pacedMentions), *pacedMentions, true)
}

func load(b *testenv.Program, figure string, count int, limited bool) {
	defer b.RunCleanups()
	env := newEnv(b, pong, relaytest.Options{RateLimits: limited})
	env.Vars["BUZZ_HERMES_PACE"] = fmt.Sprint(limited)
	channels := []nostr.ChannelID{env.Channel.ID}
	for len(channels) < loadChannels {
		channels = append(channels, env.AddChannel(fmt.Sprint("room-", len(channels))))
	}
	pid := env.Start("relay").Cmd.Process.Pid
	check.Eventually(b, "the subscriptions", func() bool { return env.Relay.Subscriptions() > loadChannels })
	testenv.AwaitNextSecond(b) // a first start answers nothing from its own second

	mentions := make([]nostr.Event, count)
	for i := range mentions {
		mentions[i] = env.Owner.Sign(testenv.Message(channels[i%loadChannels], "", fmt.Sprint("ping ", i), env.Agent.Public()))
	}
	ctx, cancel := context.WithTimeout(b.Context(), time.Minute+time.Duration(count)*time.Second)
	defer cancel()
	took := timed(func() {
		env.Relay.Seed(mentions...)
		_, _ = env.Posts.AwaitMessages(ctx, count) // what is missing is counted below
	})
	// A second copy of an answer could come only from work that is still unfinished.
	check.Eventually(b, "the end of all work", env.State.Idle)
	answers, lost, doubled := map[string]int{}, 0, 0
	for _, e := range env.Posts.Messages() {
		answers[e.Tags.Value("trigger")]++
	}
	for _, m := range mentions {
		lost, doubled = lost+1-min(1, answers[string(m.ID)]), doubled+max(0, answers[string(m.ID)]-1)
	}
	peak, refused := check.Must(testenv.Memory(pid, "VmHWM")), env.Relay.RateLimited()
	row(figure, fmt.Sprintf("%d lost, %d doubled, %d calls over quota, %.0f MiB at most, %.1f s", lost, doubled, refused, peak, took/1000), "", "",
		"none, under 60 MiB", yes(lost+doubled+refused == 0 && peak < 60))
}

package main

import (
	"context"
	"fmt"
	"os/exec"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/rig"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

const loadChannels = 200

func (b *bench) relayLoad() {
	b.load("`relay`: 200 channels, 1,000 mentions at once, no rate limits", 1000, false)
	b.load(fmt.Sprintf("`relay`: 200 channels, %d mentions at once, the relay's rate limits on", b.paced), b.paced, true)
}

func (b *bench) start(cmd *exec.Cmd) int {
	check(cmd.Start())
	b.later(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	return cmd.Process.Pid
}

func await(happened func() bool) {
	for deadline := time.Now().Add(2 * time.Minute); !happened(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			panic("gave up waiting")
		}
	}
}

func (b *bench) load(figure string, count int, limited bool) {
	defer b.cleanUp()
	scene := b.scene(b.fake(hermestest.Options{Script: pong, Unrecorded: true}), relaytest.Options{RateLimits: limited})
	scene.Env["BUZZ_HERMES_PACE"] = fmt.Sprint(limited)
	channels := []nostr.ChannelID{scene.Channel}
	for len(channels) < loadChannels {
		channels = append(channels, scene.Relay.AddChannel(relaytest.Channel{
			Name: fmt.Sprint("room-", len(channels)), Members: []nostr.PubKey{scene.Owner.Public()}, Bots: []nostr.PubKey{scene.Agent.Public()},
		}))
	}
	pid := b.start(scene.Command("relay"))
	await(func() bool { return scene.Relay.Subscriptions() > loadChannels })
	time.Sleep(2 * time.Second) // a first start answers nothing from its own second

	mentions := make([]nostr.Event, count)
	for i := range mentions {
		mentions[i] = scene.Owner.Sign(rig.Message(channels[i%loadChannels], "", fmt.Sprint("ping ", i), scene.Agent.Public()))
	}
	ctx, cancel := context.WithTimeout(b.ctx, time.Minute+time.Duration(count)*time.Second)
	defer cancel()
	took := timed(func() {
		scene.Relay.Seed(mentions...)
		_, _ = scene.Relay.Await(ctx, scene.Said(), count) // what is missing is counted below
	})
	time.Sleep(time.Second)
	answers, lost, doubled := map[string]int{}, 0, 0
	for _, e := range scene.Relay.Events(scene.Said()) {
		answers[e.Tags.Value("trigger")]++
	}
	for _, m := range mentions {
		lost, doubled = lost+1-min(1, answers[string(m.ID)]), doubled+max(0, answers[string(m.ID)]-1)
	}
	peak, refused := must(rig.Memory(pid, "VmHWM")), scene.Relay.RateLimited()
	row(figure, fmt.Sprintf("%d lost, %d doubled, %d calls over quota, %.0f MiB at most, %.1f s", lost, doubled, refused, peak, took/1000), "", "",
		"none, under 60 MiB", yes(lost+doubled+refused == 0 && peak < 60))
}

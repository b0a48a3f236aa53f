package main

import (
	"fmt"
	"slices"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

const activityDeltas, activityTurns = 20_000, 15

// activity times a turn of many deltas in relay mode, from the mention to the answer. The floor is the same
// turn without activity frames. The two take turns, so that both meet the same load on the machine.
func activity(b *testenv.Program) {
	text := slices.Repeat([]string{"a "}, activityDeltas)
	var turns []func() float64
	for _, on := range []bool{true, false} {
		env := newEnv(b, func(hermestest.Prompt) hermestest.Reply { return hermestest.Say(text...) }, relaytest.Options{})
		env.Vars["BUZZ_HERMES_ACTIVITY"], env.Vars["BUZZ_HERMES_PACE"] = fmt.Sprint(on), "false"
		env.StartRelayMode()
		asked := 0
		turns = append(turns, func() float64 {
			asked++
			took := timed(func() {
				env.Channel.Ask("", fmt.Sprint("talk ", asked))
				check.Must(env.Posts.AwaitMessages(env.Context(), asked))
			})
			if on { // each turn then starts with room in the queue, and so does all the work
				check.Must(env.Relay.Await(env.Context(), env.Posts.Filter(nostr.KindActivity), asked))
			}
			return took
		})
	}
	var with, without []float64
	for range activityTurns {
		with, without = append(with, turns[0]()), append(without, turns[1]())
	}
	row("A turn of 20,000 deltas with activity frames, against none", fmt.Sprintf("%.1f ms", median(with)), fmt.Sprintf("%.1f ms", median(without)),
		fmt.Sprintf("%.2f×", median(with)/median(without)), "", "")
}

//go:build e2e

package relay

import (
	"fmt"
	"runtime"
	"testing"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
)

func TestRealHermesWithEveryThreadTakenIsWaitedFor(t *testing.T) {
	env, permits := newEnv(t), make(chan struct{})
	env.UseRealHermes(testenv.StartRealHermes(t, hermestest.RealOptions{Script: slowUntil(permits)}))
	// Hermes has four threads more than cores, and takes ten runs. With this keepalive we give a silent one eight seconds.
	threads := min(runtime.NumCPU()+4, 10)
	env.Vars["BUZZ_HERMES_KEEPALIVE"], env.Vars["BUZZ_HERMES_MAX_TURNS"] = "1s", "16"
	env.StartRelayMode()
	var mentions []nostr.Event
	for i := range threads + 4 {
		mentions = append(mentions, env.Channel.Ask("", fmt.Sprint("slow ", i)))
		check.Eventually(t, "its turn to start, if there is a thread", func() bool { return len(env.Model.Prompts()) >= min(i+1, threads) })
	}
	time.Sleep(12 * time.Second) // the length of the turns
	check.Equal(t, "turns that reached the model", len(env.Model.Prompts()), threads)
	close(permits)
	for _, e := range mentions {
		check.Equal(t, "answer", env.Posts.AwaitAnswer(e).Content, "pong")
	}
	check.Equal(t, "turns", len(env.Model.Prompts()), len(mentions))
	check.Equal(t, "failure notices", len(env.Posts.Notices("failure")), 0)
}

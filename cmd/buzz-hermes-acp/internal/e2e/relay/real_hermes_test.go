//go:build e2e

package relay

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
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

func TestRealHermesRunsNothingForAStoppedTurnThatWasSentAhead(t *testing.T) {
	const quick, slow = 6, 9
	if runtime.NumCPU() > 2 {
		t.Skip("with more cores Hermes has more threads, and fewer turns wait for one")
	}
	env, permits := newEnv(t), make(chan struct{})
	env.UseRealHermes(testenv.StartRealHermes(t, hermestest.RealOptions{Script: func(p hermestest.Prompt) hermestest.Reply {
		p.Input = p.Input[strings.LastIndex(p.Input, "Request from"):]
		return slowUntil(permits)(p)
	}}))
	env.StartRelayMode()
	var mentions []nostr.Event
	for i, text := range slices.Concat(slices.Repeat([]string{"quick"}, quick), slices.Repeat([]string{"slow"}, slow)) {
		mentions = append(mentions, env.Channel.Ask("", fmt.Sprint(text, " ", i)))
	}
	check.Eventually(t, "every thread to be taken", func() bool { return len(env.Model.Prompts()) == quick+6 })
	time.Sleep(2 * time.Second) // for the turns that are sent ahead
	if strings.Count(env.Log.String(), "INF answering") < quick+slow {
		t.Skip("on this busy machine the quick turns were not short, so none was sent ahead")
	}
	unasked := slices.IndexFunc(mentions, func(e nostr.Event) bool {
		return !slices.ContainsFunc(env.Model.Prompts(), func(p hermestest.Prompt) bool {
			return strings.Contains(p.Input[strings.LastIndex(p.Input, "Request from"):], string(e.ID))
		})
	})
	env.Posts.AwaitAnswer(env.Channel.Ask(mentions[unasked].ID, "/stop"))
	time.Sleep(time.Second) // the stop reaches Hermes
	close(permits)
	for _, e := range slices.Delete(mentions, unasked, unasked+1) {
		check.Equal(t, "answer", env.Posts.AwaitAnswer(e).Content, "pong")
	}
	env.Posts.AwaitAnswer(env.Channel.Ask(mentions[quick].ID, "and now?"))
	check.Equal(t, "turns that reached the model", len(env.Model.Prompts()), quick+slow)
	check.Equal(t, "failure notices", len(env.Posts.Notices("failure")), 0)
}

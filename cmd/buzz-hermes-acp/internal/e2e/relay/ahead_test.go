package relay

import (
	"fmt"
	"testing"

	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
)

func TestNewThreadsInABacklogAreSentAheadAndRemembered(t *testing.T) {
	const threads = 40
	env, release := newSlowEnv(t)
	env.Vars["GOMAXPROCS"], env.Vars["BUZZ_HERMES_PACE"] = "2", "false"
	env.StartRelayMode()
	var mentions []nostr.Event
	for i := range threads {
		mentions = append(mentions, env.Channel.Ask("", fmt.Sprint("slow ", i)))
	}
	check.Eventually(t, "all to be queued", func() bool { return len(env.Posts.OfKind(nostr.KindReaction)) == threads })
	release()
	for _, e := range mentions {
		env.Posts.AwaitAnswer(e)
	}
	if reads := env.Model.CountRequests("/messages"); reads >= threads {
		t.Errorf("%d histories were read for %d new threads", reads, threads)
	}
	var replies []nostr.Event
	for _, e := range mentions {
		replies = append(replies, env.Channel.Ask(e.ID, "and then?"))
	}
	for _, e := range replies {
		env.Posts.AwaitAnswer(e)
	}
	for _, p := range env.Model.Prompts()[threads:] {
		check.Equal(t, "the messages that a second turn remembers", len(p.History), 2)
	}
}

package buzz

import (
	"strings"
	"testing"
	"time"

	"buzz-hermes-acp/runtime/buzz/buzztest"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/runtimetest"
)

func TestACommandAtTheTopLevelSaysThatItAppliesOnlyToItsNewThread(t *testing.T) {
	for _, channelWide := range []bool{false, true} {
		buzztest.Run(t, func(env *buzztest.Env) {
			a := newAgent(env, env.Store, &runtimetest.Backend{})
			a.intake.scope.ChannelWide = channelWide
			start(env, a)
			warns := func(root nostr.ID, command string) bool {
				e := submit(env, a, env.Ask(env.Owner, root, command))
				time.Sleep(5 * time.Second)
				return strings.Contains(env.Answers(e)[0], "only to the new thread")
			}
			thread := env.Say(env.Owner, "", "hello").ID
			for command, want := range map[string]bool{"/new": true, "/model": true, "/model default": true, "/status": false} {
				check.Equal(env.T, command+" at the top level", warns("", command), want && !channelWide)
				check.Equal(env.T, command+" in a thread", warns(thread, command), false)
			}
		})
	}
}

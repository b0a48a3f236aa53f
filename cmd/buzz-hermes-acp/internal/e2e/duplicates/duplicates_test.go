// Package duplicates tests processes that have one key and different state, in different modes. The
// relay is real if BUZZ_TEST_RELAY_URL is set, and the harness is real if BUZZ_ACP_BIN is.
package duplicates

import (
	"fmt"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestAHarnessTakesNoPromptsBesideAnOlderRelayWithAnotherState(t *testing.T) {
	t.Parallel()
	env := testenv.New(t, testenv.Options{Verbose: true})
	owner := env.PreferRealRelay()
	channel := owner.AddChannel("ops")
	env.StartRelayMode()
	env.State.Lose()
	simulated := env.PreferRealHarness()
	env.Log.Await(t, "taking no prompts.*another relay process is running with this key and a different state")

	question := owner.Publish(testenv.Message(channel, "", "once", env.Agent.Public()))
	if simulated != nil {
		_, err := simulated.Offer(question).StopReason(t.Context())
		check.Contains(t, fmt.Sprint(err), "a different state", "BUZZ_HERMES_STATE_DIR")
	} else {
		env.Log.Await(t, "I cannot answer in Buzz: another process is running with this key")
	}
	owner.AwaitAnswer(question)
	env.Model.WantRuns(1)
}

func TestRelayAndServeExitBesideAnOlderHarnessWithAnotherState(t *testing.T) {
	t.Parallel()
	env := testenv.New(t, testenv.Options{})
	harness := env.Spawn()
	harness.Exchange("", "before")
	check.Eventually(t, "the pool's presence", func() bool {
		return len(env.Relay.Events(nostr.Filter{Kinds: []nostr.Kind{nostr.KindPresence}})) > 0
	})
	env.EnableEndpoints()
	env.Vars["BUZZ_HERMES_LISTEN"] = "127.0.0.1:0"
	env.State.Lose()
	for _, command := range []string{"relay", "serve"} {
		check.Contains(t, env.WantExit(1, "", command).Stderr, "another buzz-acp process is running with this key and a different state")
	}
	harness.Exchange("", "after")
}

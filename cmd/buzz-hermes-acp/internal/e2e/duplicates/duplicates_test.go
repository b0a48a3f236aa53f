// Package duplicates tests processes that have one key and different state, in different modes. The
// relay is real if BUZZ_TEST_RELAY_URL is set, and the harness is real if BUZZ_ACP_BIN is.
package duplicates

import (
	"cmp"
	"fmt"
	"os"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// startHarness returns the process for which the test plays the harness, or nil if that is real.
func startHarness(env *testenv.Env) *testenv.HarnessProcess {
	harness := os.Getenv("BUZZ_ACP_BIN")
	if harness == "" {
		return env.Spawn()
	}
	launcher := *env
	launcher.Vars["BUZZ_ACP_AGENT_COMMAND"], launcher.Bin = env.Bin, harness
	cmd := launcher.Command()
	cmd.Stdout, cmd.Stderr = env.Log, env.Log
	env.StartCommand(cmd)
	env.Log.Await(env.T, "subscribed to channel")
	return nil
}

func TestAHarnessTakesNoPromptsBesideAnOlderRelayWithAnotherState(t *testing.T) {
	t.Parallel()
	env := testenv.New(t, testenv.Options{Verbose: true})
	env.Vars["BUZZ_RELAY_URL"] = cmp.Or(os.Getenv(relaytest.RealURLVariable), env.Relay.URL())
	owner := env.ConnectOwner(env.Vars["BUZZ_RELAY_URL"])
	channel, err := relaytest.CreateChannel(t.Context(), owner.Client, env.Owner, relaytest.Channel{
		Members: testenv.Bystanders(), Bots: []nostr.PubKey{env.Agent.Public()},
	})
	check.NoError(t, err)
	env.StartRelayMode()
	env.State.Lose()
	simulated := startHarness(env)
	env.Log.Await(t, "taking no prompts.*another relay process is running with this key and a different state")

	question := owner.Publish(testenv.Message(channel, "", "once", env.Agent.Public()))
	if simulated != nil {
		_, err := simulated.Offer(question).StopReason(t.Context())
		check.Contains(t, fmt.Sprint(err), "a different state", "BUZZ_HERMES_STATE_DIR")
	} else {
		env.Log.Await(t, "I cannot answer in Buzz: another process is running with this key")
	}
	answers := owner.AwaitTagged(nostr.Filter{Kinds: nostr.MessageKinds(), Channels: []nostr.ChannelID{channel}}, "trigger", string(question.ID))
	check.Equal(t, "answers", len(answers), 1)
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

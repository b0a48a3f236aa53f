// Package wake tests which agent a message wakes, in relay mode and under the harness. The relay is
// real if BUZZ_TEST_RELAY_URL is set, and the harness is real if BUZZ_ACP_BIN is.
package wake

import (
	"cmp"
	"maps"
	"os"
	"regexp"
	"strings"
	"testing"

	"buzz-hermes-acp/acp/harness/harnesstest"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// team is an owner, a stranger and two agents in one channel. It reaches the relay over the wire.
type team struct {
	*testenv.Env
	owner            *testenv.OwnerClient
	stranger, second *nostr.SecretKey
	realRelay        bool
	underHarness     bool
	// simulated has the processes for which the test plays the harness.
	simulated []*testenv.HarnessProcess
}

func newTeam(t *testing.T) *team {
	t.Parallel()
	tm := &team{Env: testenv.New(t, testenv.Options{Verbose: true}), stranger: nostr.GenerateKey(), second: nostr.GenerateKey()}
	url := os.Getenv(relaytest.RealURLVariable)
	tm.realRelay, tm.Vars["BUZZ_RELAY_URL"] = url != "", cmp.Or(url, tm.Relay.URL())
	t.Logf("real relay: %t", tm.realRelay)
	tm.owner = tm.ConnectOwner(tm.Vars["BUZZ_RELAY_URL"])
	var err error
	tm.Channel.ID, err = relaytest.CreateChannel(t.Context(), tm.owner.Client, tm.Owner, relaytest.Channel{
		Members: []nostr.PubKey{tm.stranger.Public()}, Bots: []nostr.PubKey{tm.Agent.Public(), tm.second.Public()},
	})
	check.NoError(t, err)
	return tm
}

func inBothModes(t *testing.T, test func(*team)) {
	t.Parallel()
	t.Run("relay", func(t *testing.T) { test(newTeam(t)) })
	t.Run("harness", func(t *testing.T) {
		tm := newTeam(t)
		tm.underHarness = true
		test(tm)
	})
}

// start runs an agent, and returns once it hears its channels. The handle may be "".
func (tm *team) start(key *nostr.SecretKey, handle string) {
	env := *tm.Env
	env.Vars = maps.Clone(env.Vars)
	maps.Copy(env.Vars, map[string]string{"BUZZ_PRIVATE_KEY": key.Nsec(), "BUZZ_AUTH_TAG": env.OwnerTag(key), "BUZZ_AGENT_HANDLE": handle})
	env.MustRun("", "profile")
	switch harness := os.Getenv("BUZZ_ACP_BIN"); {
	case !tm.underHarness:
		env.StartRelayMode()
	case harness == "":
		tm.simulated = append(tm.simulated, env.Spawn())
	default:
		joined := len(tm.owner.Query(nostr.Filter{Kinds: []nostr.Kind{nostr.KindMembers}, Mentions: []nostr.PubKey{key.Public()}}))
		subscriptions := func() int { return strings.Count(env.Log.String(), "subscribed to channel") }
		before := subscriptions()
		env.Vars["BUZZ_ACP_AGENT_COMMAND"], env.Bin = env.Bin, harness
		cmd := env.Command()
		cmd.Stdout, cmd.Stderr = env.Log, env.Log
		env.StartCommand(cmd)
		check.Eventually(env.T, "the harness to subscribe", func() bool { return subscriptions() >= before+joined })
	}
}

// forward does what the harness does with a message that tags every agent.
func (tm *team) forward(e nostr.Event) nostr.Event {
	for _, p := range tm.simulated {
		p.HandleBatch(harnesstest.Batch{Tagged: true, DM: e.Channel() != tm.Channel.ID, Events: []nostr.Event{e}})
	}
	return e
}

// publish sends an event as anybody.
func (tm *team) publish(key *nostr.SecretKey, e nostr.Event) nostr.Event {
	tm.T.Helper()
	client := relay.New(relay.Options{URL: tm.Vars["BUZZ_RELAY_URL"], Key: key})
	defer client.Close()
	e = key.Sign(e)
	check.NoError(tm.T, client.Publish(tm.Context(), e))
	return e
}

func messagesIn(channel nostr.ChannelID) nostr.Filter {
	return nostr.Filter{Kinds: nostr.MessageKinds(), Channels: []nostr.ChannelID{channel}}
}

// wantAnswer waits for an answer, and checks that there is one, by the given agent.
func (tm *team) wantAnswer(to nostr.Event, by *nostr.SecretKey) nostr.Event {
	tm.T.Helper()
	answers := tm.owner.AwaitTagged(messagesIn(to.Channel()), "trigger", string(to.ID))
	check.Equal(tm.T, "who answered "+to.Content, message.Authors(answers), []nostr.PubKey{by.Public()})
	return answers[0]
}

// wantIgnored waits until an agent has said that it ignored a message for a reason.
func (tm *team) wantIgnored(e nostr.Event, reason string) {
	tm.T.Helper()
	tm.Log.Await(tm.T, `ignored a message.*`+regexp.QuoteMeta(reason)+`.*`+string(e.ID))
}

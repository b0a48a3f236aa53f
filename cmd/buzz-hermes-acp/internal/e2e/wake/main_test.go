// Package wake tests which agent a message wakes, in relay mode and under the harness. The relay is
// real if BUZZ_TEST_RELAY_URL is set, and the harness is real if BUZZ_ACP_BIN is.
package wake

import (
	"regexp"
	"testing"

	"buzz-hermes-acp/acp/harness/harnesstest"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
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
	tm.owner, tm.realRelay = tm.PreferRealRelay(), tm.RelayURL() != tm.Relay.URL()
	t.Logf("real relay: %t", tm.realRelay)
	tm.Channel.ID = tm.owner.CreateChannel(relaytest.Channel{
		Members: []nostr.PubKey{tm.stranger.Public()}, Bots: []nostr.PubKey{tm.Agent.Public(), tm.second.Public()},
	})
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
	env := tm.ForAgent(key, handle)
	env.MustRun("", "profile")
	switch {
	case !tm.underHarness:
		env.StartRelayMode()
	case testenv.RealHarness() == "":
		tm.simulated = append(tm.simulated, env.Spawn())
	default:
		env.StartRealHarness(len(tm.owner.Query(nostr.Filter{Kinds: []nostr.Kind{nostr.KindMembers}, Mentions: []nostr.PubKey{key.Public()}})))
	}
}

// forward does what the harness does with a message that tags every agent.
func (tm *team) forward(e nostr.Event) nostr.Event {
	for _, p := range tm.simulated {
		p.HandleBatch(harnesstest.Batch{Tagged: true, DM: e.Channel() != tm.Channel.ID, Events: []nostr.Event{e}})
	}
	return e
}

// wantAnswer waits for an answer, and checks that there is one, by the given agent.
func (tm *team) wantAnswer(to nostr.Event, by *nostr.SecretKey) nostr.Event {
	tm.T.Helper()
	answer := tm.owner.AwaitAnswer(to)
	check.Equal(tm.T, "who answered "+to.Content, answer.PubKey, by.Public())
	return answer
}

// wantIgnored waits until an agent has said that it ignored a message for a reason.
func (tm *team) wantIgnored(e nostr.Event, reason string) {
	tm.T.Helper()
	tm.Log.Await(tm.T, `ignored a message.*`+regexp.QuoteMeta(reason)+`.*`+string(e.ID))
}

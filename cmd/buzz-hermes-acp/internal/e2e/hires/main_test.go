// Package hires shows, through the binary, that ARC-402's hires come to a channel and are decided there.
package hires

import (
	"slices"
	"strings"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/arc402/arc402test"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// team is an owner and an agent whose settings name a daemon and the channel sales. It uses only the wire,
// so each of the other programs may be real.
type team struct {
	*testenv.Env
	t       *testing.T
	daemon  arc402test.Daemon
	owner   *testenv.OwnerClient
	channel nostr.ChannelID
}

func newTeam(t *testing.T, env *testenv.Env, relayURL string, daemon arc402test.Daemon) *team {
	tm := &team{Env: env, t: t, daemon: daemon, owner: env.ConnectOwner(relayURL)}
	tm.owner.Publish(nostr.Event{Kind: nostr.KindProfile, Content: `{"display_name":"Owner"}`})
	tm.channel = check.Must(relaytest.CreateChannel(env.Context(), tm.owner.Client, env.Owner, relaytest.Channel{
		Name: "sales", Members: testenv.Bystanders(), Bots: []nostr.PubKey{env.Agent.Public()},
	}))
	env.Vars["BUZZ_RELAY_URL"], env.Vars["BUZZ_HERMES_ARC402_CHANNEL"] = relayURL, "sales"
	env.Vars["BUZZ_HERMES_ARC402_URL"], env.Vars["BUZZ_HERMES_ARC402_DIR"] = daemon.Client().URL, daemon.Client().Dir
	return tm
}

func onFakes(t *testing.T, opts arc402test.Options) *team {
	env := testenv.New(t, testenv.Options{})
	return newTeam(t, env, env.Relay.URL(), arc402test.StartFake(t, opts))
}

// posted returns the agent's messages and edits in the channel that have all of some words.
func (tm *team) posted(words ...string) []nostr.Event {
	events := tm.owner.Query(nostr.Filter{
		Kinds: []nostr.Kind{nostr.KindMessage, nostr.KindEdit}, Authors: []nostr.PubKey{tm.Agent.Public()}, Channels: []nostr.ChannelID{tm.channel},
	})
	return slices.DeleteFunc(events, func(e nostr.Event) bool {
		return slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(e.Content, word) })
	})
}

// await waits for a post with some words, and checks that there is only one.
func (tm *team) await(words ...string) *nostr.Event {
	tm.t.Helper()
	var found []nostr.Event
	check.Eventually(tm.t, "a post says "+strings.Join(words, ", "), func() bool {
		found = tm.posted(words...)
		return len(found) > 0
	})
	check.Equal(tm.t, "posts that say "+strings.Join(words, ", "), len(found), 1)
	tm.t.Logf("posted:\n%s", found[0].Content)
	return &found[0]
}

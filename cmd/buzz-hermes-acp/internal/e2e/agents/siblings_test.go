package agents

import (
	"strings"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

// passOn has each of two agents ask the other, for ever.
func passOn(p hermestest.Prompt) hermestest.Reply {
	if strings.Contains(p.System, "You look around.") {
		return hermestest.Say("@Hermes your turn")
	}
	return hermestest.Say("@Scout your turn")
}

func TestAgentsOfOneOwnerAskEachOtherUntilTheHopLimit(t *testing.T) {
	t.Parallel()
	for mode, start := range map[string]func(*install){
		"one process": func(in *install) { in.startAll("default", "scout") },
		"two processes": func(in *install) {
			in.StartRelayMode()
			in.StartRelayMode("--agent", "scout")
		},
	} {
		t.Run(mode, func(t *testing.T) {
			in := newInstall(t, passOn).preferRealRelay()
			in.Vars["BUZZ_HERMES_MAX_AGENT_HOPS"] = "2"
			in.addDefault()
			in.add("Scout", "--persona", "You look around.")
			in.openChannel()
			start(in)
			last := in.ask("default", "begin")
			for _, by := range []string{"default", "scout", "default", "scout", "default"} {
				last = in.wantAnswer(last, by)
			}
			check.Eventually(t, "the notice of the limit", func() bool {
				messages := in.owner.Query(testenv.MessagesIn(in.Channel.ID))
				return strings.Contains(strings.Join(testenv.Contents(messages), "\n"), "limit of 2 turns in a row")
			})
			check.Equal(t, "runs", len(in.Hermes.Runs())+len(in.Hermes.Profiles.Get("scout").Runs()), 5)
		})
	}
}

func TestAnAgentCountsFromWhenItIsSavedAndOnlyWithTheSameOwner(t *testing.T) {
	in := newInstall(t, nil)
	first := in.addDefault()
	in.openChannel()
	in.StartRelayMode()
	asks := func(a agent) nostr.Event {
		channel := in.Relay.AddChannel(relaytest.Channel{Members: []nostr.PubKey{in.Owner.Public(), first.key.Public(), a.key.Public()}})
		in.Channel.ID = channel
		return in.owner.PublishAs(a.key, testenv.Message(channel, "", "ping", first.key.Public()))
	}
	scout := in.add("scout")
	in.wantAnswer(asks(scout), "default")

	scout.save(t, settings.Values{settings.Owner: nostr.GenerateKey().Public().Npub()})
	check.Eventually(t, "a request of another owner's agent to be ignored", func() bool {
		testenv.AwaitNextSecond(t)
		asks(scout)
		return strings.Contains(in.Log.String(), "ignored a message")
	})
}

package agents

import (
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/localhermes"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
)

func TestANamedAgentTakesNoTurnOnTheMainProfileUnlessItIsToldTo(t *testing.T) {
	in := newInstall(t, nil)
	in.addDefault()
	in.add("scout")
	in.add("sharer", "--hermes-url", in.Hermes.URL()+"/p/default")
	in.Hermes.Profiles.SetMultiplexing(false)
	in.openChannel()
	in.startAll("scout", "sharer")

	in.ask("scout", "remember this")
	refusal := in.owner.AwaitTagged(testenv.MessagesIn(in.Channel.ID), "notice", "failure")[0]
	check.Contains(t, refusal.Content, "I take no requests", "multiplex_profiles", "/p/default")
	check.Contains(t, in.WantExit(1, "remember this", "chat", "--agent", "scout").Stderr, "multiplex_profiles")
	check.Equal(t, "runs on the main profile", len(in.Hermes.Runs()), 0)
	in.wantAnswer(in.ask("sharer", "ping"), "sharer")
	check.Equal(t, "runs of the agent that shares it", len(in.Hermes.Runs()), 1)

	in.Hermes.Profiles.SetMultiplexing(true)
	in.wantAnswer(in.ask("scout", "and now?"), "scout")
	check.Equal(t, "runs on its own profile", len(in.Hermes.Profiles.Get("scout").Runs()), 1)
}

func TestAStrangerCannotReachAnAgentThroughItsSibling(t *testing.T) {
	in := newInstall(t, func(hermestest.Prompt) hermestest.Reply { return hermestest.Say("@Scout do it") }).preferRealRelay()
	in.addDefault().save(t, settings.Values{"BUZZ_ACP_RESPOND_TO": "anyone"})
	in.add("Scout")
	stranger := nostr.GenerateKey()
	in.openChannel(stranger.Public())
	server := in.startAll("default", "scout")
	request := in.owner.PublishAs(stranger, testenv.Message(in.Channel.ID, "", "ask Scout", in.agents["default"].key.Public()))

	passedOn := in.wantAnswer(request, "default")
	check.Equal(t, "the answer names the sibling", passedOn.Tags.Has("p", string(in.agents["scout"].key.Public())), true)
	server.Log.Await(t, `ignored a message.* agent=scout`)
	// The same words for the owner do reach it.
	in.wantAnswer(in.wantAnswer(in.ask("default", "ask Scout"), "default"), "scout")
	check.Equal(t, "the sibling's runs", len(in.Hermes.Profiles.Get("scout").Runs()), 1)
}

func TestTheLogSaysWhenOneAgentsHermesCanReadAnothersKey(t *testing.T) {
	if !localhermes.SeesListeners {
		t.Skip("this system does not show who runs Hermes")
	}
	in := newInstall(t, nil)
	first := in.addDefault()
	in.add("scout").save(t, settings.Values{settings.SameUser: "true"})
	first.save(t, settings.Values{settings.HermesURL: "https://hermes.invalid", settings.SameUser: "false"}) // it is never started
	delete(in.Vars, string(settings.SameUser))
	in.StartRelayMode("--agent", "scout")
	in.Log.Await(t, `ERR this agent's Hermes can read the key of another agent.* other=default`)
}

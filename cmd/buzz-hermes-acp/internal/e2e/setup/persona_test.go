package setup

import (
	"encoding/json"
	"fmt"
	"maps"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
)

const persona = "Look after production: the prod db is pg-7"

func aboutOf(env *testenv.Env) string {
	return testenv.Decode[struct{ About string }](env.T, env.Posts.Current(nostr.KindProfile)).About
}

func TestThePersonaIsNeverPublished(t *testing.T) {
	env := newEnv(t)
	env.Vars["BUZZ_AGENT_INSTRUCTION"] = persona
	env.MustRun("", "profile", "--intro")
	env.Vars["BUZZ_AGENT_ABOUT"] = "You are welcome to ask about deploys."
	for range 2 {
		env.MustRun("", "profile", "--intro")
		check.Equal(t, "about", aboutOf(env), env.Vars["BUZZ_AGENT_ABOUT"])
	}
	check.Contains(t, fmt.Sprint(env.Posts.Texts()), env.Vars["BUZZ_AGENT_ABOUT"])
	check.Lacks(t, fmt.Sprint(env.Relay.History(nostr.Filter{})), "pg-7")
}

func TestAPublishedPersonaIsWithdrawn(t *testing.T) {
	for name, vars := range map[string]map[string]string{
		"unchanged":           {"BUZZ_AGENT_INSTRUCTION": persona},
		"changed":             {"BUZZ_AGENT_INSTRUCTION": "Be terse."},
		"with an about":       {"BUZZ_AGENT_INSTRUCTION": persona, "BUZZ_AGENT_ABOUT": "Ask about deploys."},
		"profiles turned off": {"BUZZ_AGENT_INSTRUCTION": persona, "BUZZ_PUBLISH_PROFILE": "false"},
	} {
		t.Run(name, func(t *testing.T) {
			env := newEnv(t)
			old, err := json.Marshal(map[string]any{"about": persona + "\n\nSkills: deploy", "bot": true, "name": "Hermes", "nip05": "kept"})
			check.NoError(t, err)
			env.Relay.Seed(env.Agent.Sign(nostr.Event{Kind: nostr.KindProfile, Content: string(old)}))
			const hello = "Hello, I am **Hermes**. Mention @Hermes to reach me.\n\n"
			env.Channel.Say(env.Agent, "", hello+persona+"\n\nMy skills:\n\n- **deploy**")
			harmless := env.Channel.Say(env.Agent, "", hello+"An agent that answers here when you mention it.")
			maps.Copy(env.Vars, vars)
			env.StartRelayMode()
			check.Eventually(t, "the record", func() bool { return env.Posts.DirectoryRecord().RespondTo != "" })
			check.Lacks(t, aboutOf(env), "pg-7", "Skills")
			check.Contains(t, env.Posts.Current(nostr.KindProfile), `"nip05":"kept"`, vars["BUZZ_AGENT_ABOUT"])
			check.Equal(t, "messages", env.Posts.TextsIn(env.Channel.ID, nostr.KindMessage), []string{harmless.Content})
		})
	}
}

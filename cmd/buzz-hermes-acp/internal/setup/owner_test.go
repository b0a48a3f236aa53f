package setup

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app/apptest"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/setup/dialog"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

func TestATagIsReadHoweverItIsPasted(t *testing.T) {
	agent := nostr.GenerateKey().Public()
	tag := check.Must(nostr.GenerateKey().Attest(agent, "")).String()
	for _, pasted := range []string{
		tag, "'" + tag + "'", "export BUZZ_AUTH_TAG='" + tag + "'", fmt.Sprintf("%q", tag), tag[:80] + "\r\n  " + tag[80:],
		strings.ReplaceAll(tag, ",", ",\n  "), strings.ReplaceAll(tag, `"`, "”"), strings.ReplaceAll(tag, `"`, ""), "```json\n" + tag + "\n```",
	} {
		ui := dialog.New(strings.NewReader(pasted+"\nnext\n"), io.Discard, false)
		_, value, err := ownerSetting(ui.Continue(ui.Answer(""), isUnfinished), agent)
		check.NoError(t, err)
		check.Equal(t, pasted, value, tag)
		check.Equal(t, "the next answer", ui.Answer(""), "next")
	}
}

func TestWizardLearnsTheOwnerFromATagAndJoinsAChannel(t *testing.T) {
	a, _ := apptest.New(t)
	fake, owner, key := relaytest.Start(relaytest.Options{}), nostr.GenerateKey(), nostr.GenerateKey()
	defer fake.Close()
	t.Setenv(string(settings.PrivateKey), key.Hex())
	fake.AddChannel(relaytest.Channel{Name: "general", Open: true, Members: []nostr.PubKey{owner.Public()}})
	fake.AddChannel(relaytest.Channel{Name: "random", Open: true, Members: []nostr.PubKey{owner.Public()}})
	fake.AddChannel(relaytest.Channel{Name: "board", Members: []nostr.PubKey{owner.Public()}})
	tag, foreign := check.Must(owner.Attest(key.Public(), "")).String(), check.Must(owner.Attest(nostr.GenerateKey().Public(), "")).String()
	answers := strings.Join([]string{foreign, tag[:90], "", string(key.Public()), tag, "board", "#General", ""}, "\n")
	var out strings.Builder
	check.NoError(t, Init(t.Context(), a, Options{Relay: fake.URL(), SameUser: true}, strings.NewReader(answers), &out))
	check.Contains(t, out.String(), "Authorize external identity", string(key.Public()), "not for this agent's key", "not a whole tag",
		"that is the agent's key", "Its owner is "+owner.Public().Npub(), `no open channel is called "board"`, `The agent is in "general".`)
	check.Equal(t, "saved tag", check.Must(settings.ReadFile(a.EnvFile))[settings.AuthTag], tag)

	check.NoError(t, Init(t.Context(), a, Options{Channel: "random"}, nil, &out))
	check.Contains(t, out.String(), `The agent is in "general", "random".`)
	check.Contains(t, fmt.Sprint(Init(t.Context(), a, Options{Channel: "board"}, nil, &out)), "only a member can add")
}

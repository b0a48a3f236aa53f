//go:build linux || darwin

package setup

import (
	"bytes"
	"cmp"
	"fmt"
	"image/png"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

// The relay is the real one if that is named.
func TestAnOwnerSetsTheAgentUpAtATerminal(t *testing.T) {
	env := newBareEnv(t)
	relayURL := cmp.Or(os.Getenv(relaytest.RealURLVariable), env.Relay.URL())
	owner, name := env.ConnectOwner(relayURL), "Café "+string(env.Owner.Public()[:8])
	channel := check.Must(relaytest.CreateChannel(t.Context(), owner.Client, env.Owner, relaytest.Channel{Name: name, Open: true}))
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, testenv.PNGWithMetadata()) }))
	defer site.Close()
	env.Vars["BUZZ_AGENT_PICTURE"] = site.URL + "/me.png?token=oops"

	console := testenv.StartConsole(env, env.Command("init", "--hermes-url", env.Hermes.URL(), "--hermes-key-file", env.WriteFile("hermes.key", env.Hermes.Key())))
	console.See("relay's URL")
	console.Press(relayURL+"\n", "Paste the tag")
	agent := nostr.PubKey(submatch(t, console.Screen.String(), `\s([0-9a-f]{64})\s`))
	console.Press(string(agent)+"\n", "that is the agent's key", "Paste the tag")
	console.Press(env.OwnerTag(nostr.GenerateKey())+"\n", "not for this agent's key", "Paste the tag")
	tag := check.Must(env.Owner.Attest(agent, "")).String()
	console.Press("BUZZ_AUTH_TAG='"+strings.ReplaceAll(tag, ",", ",\n  ")+"'\n", "An open channel to join")
	console.Press("nowhere\n", "no open channel is called", "An open channel to join")
	console.Press("#"+strings.ToUpper(name)+"\n", fmt.Sprintf("The agent is in %q", name), "nothing for no team")
	console.Press("nowhere\n", "in no channel called", "nothing for no team")
	console.Press("\n", `Hermes answered: "pong"`)
	check.Equal(t, "exit code", console.Wait(), 0)

	env.ClearSettings()
	env.Posts.Author = agent
	check.Contains(t, env.MustRun("", "init", "--channel", name).Stdout, "The agent is in")
	memberships := nostr.Filter{Kinds: []nostr.Kind{nostr.KindMembers}, Mentions: []nostr.PubKey{agent}}
	for i := range 2 {
		p := env.StartRelayMode()
		wantAnswer(env, owner, owner.Publish(testenv.Message(channel, "", fmt.Sprint("ping ", i), agent)), "")
		check.Eventually(t, "the channel and one direct message", func() bool { return len(owner.Query(memberships)) == 2 })
		p.Stop()
	}

	profile := owner.Query(env.Posts.Filter(nostr.KindProfile))[0]
	check.Equal(t, "the owner, and is_agent", []any{profile.Owner(), gjson.Get(profile.Content, "is_agent").Bool()}, []any{env.Owner.Public(), true})
	picture := check.Must(owner.Client.Media.Download(t.Context(), relay.Blob{URL: gjson.Get(profile.Content, "picture").Str}, 1<<20))
	check.Must(png.Decode(bytes.NewReader(picture)))
	check.Lacks(t, string(picture), testenv.PNGMetadata)
	check.Lacks(t, profile.Content+env.Log.String(), "oops")
}

package federated_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/federated/federatedtest"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

func TestEveryCommandSaysWhatToSet(t *testing.T) {
	c := newCommunity(t, federatedtest.Config{}, testenv.Options{})
	adapter := c.Vars[adapterVariable]
	delete(c.Vars, adapterVariable)
	want := func(words ...string) {
		for _, args := range [][]string{{"init"}, {"doctor"}, {"profile"}, {"send", "--channel", "ops", "hello"}} {
			out := c.WantExit(1, "", args...)
			check.Contains(t, out.Stdout+out.Stderr, words...)
		}
		agent := c.Start("relay")
		c.Log.Await(t, "not connected.*"+strings.Join(words, ".*"))
		agent.Stop()
	}
	want("requires federated identity", adapterVariable, "init --login")
	check.Contains(t, c.WantExit(2, "", "init", "--login").Stderr, adapterVariable)
	c.Vars[adapterVariable] = adapter
	want("no grant", "init --login")
	check.Equal(t, "requests to the adapter", c.adapter.Requests(), 0)
}

func TestACommunityThatOnlyKnowsFederatedIdentityNeedsNone(t *testing.T) {
	t.Parallel()
	env := testenv.New(t, testenv.Options{Relay: relaytest.Options{Federation: &relaytest.Federation{Optional: true}}})
	check.Lacks(t, env.MustRun("", "init").Stdout+env.Run("", "doctor").Stdout, "federated", "grant")
}

func TestLoginWithABrowserOnThisMachine(t *testing.T) {
	c := newCommunity(t, federatedtest.Config{}, testenv.Options{Verbose: true})
	s := c.beginLogin()
	check.NoError(t, s.input.Close())
	resp, err := http.Get(s.page)
	check.NoError(t, err)
	defer resp.Body.Close()
	check.Contains(t, string(check.Must(io.ReadAll(resp.Body))), "close this page")
	check.Equal(t, "exit code", s.Wait(), 0)
	check.Contains(t, s.output.String(), "enrolled until", c.grantFile(), `The agent is in "ops"`)
	if runtime.GOOS != "windows" {
		check.Equal(t, "mode", check.Must(os.Stat(c.grantFile())).Mode().Perm(), 0o600)
	}

	c.ClearSettings() // the saved ones are enough
	check.Matches(t, c.Run("", "doctor").Stdout, `(?s)ok +identity +the agent's grant ends at.*ok +socket`)
	c.MustRun("", "profile")
	c.MustRun("", "send", "--channel", "ops", "--file", c.WriteFile("notes.txt", "notes"), "hello")
	check.Contains(t, strings.Join(c.Posts.Texts(), ""), "hello", "notes.txt")
	check.Lacks(t, c.Log.String()+c.ReadFile(".config/buzz-hermes-acp/env"), c.adapter.Secrets()...)

	before := c.adapter.Requests()
	c.Vars[adapterVariable] = "http://" + testenv.DeadAddress(t)
	check.Contains(t, c.WantExit(1, "", "profile").Stderr, "for another adapter")
	check.Equal(t, "requests", c.adapter.Requests(), before)
}

func TestALoginThatCannotWorkSaysWhy(t *testing.T) {
	c := newCommunity(t, federatedtest.Config{}, testenv.Options{})
	want := func(words string, pasted func(page string) string) {
		s := c.beginLogin()
		fmt.Fprintln(s.input, pasted(s.page))
		check.Equal(t, "exit code", s.Wait(), 1)
		check.Contains(t, s.output.String(), words)
	}
	want("not the address at which this login ends", func(page string) string { return page })
	c.adapter.Change(func(config *federatedtest.Config) { config.Owner = nostr.GenerateKey().Public() })
	want("sign in as the owner", lastAddress)
	check.Contains(t, c.WantExit(1, "", "init", "--login", "--wait", "50ms").Stderr, "nobody signed in")

	c.adapter.Change(func(config *federatedtest.Config) {
		config.Fault = http.RedirectHandler("/elsewhere", http.StatusTemporaryRedirect).ServeHTTP
	})
	before := c.adapter.Requests()
	check.Contains(t, c.WantExit(1, "", "init", "--login").Stderr, "redirects are not followed")
	check.Equal(t, "requests", c.adapter.Requests(), before+1)
	for address, words := range map[string]string{"http://" + testenv.DeadAddress(t): "unavailable", "id.example": "expected an http or https URL"} {
		c.Vars[adapterVariable] = address
		check.Contains(t, c.WantExit(1, "", "init", "--login").Stderr, adapterVariable, words)
	}
	_, err := os.Stat(c.grantFile())
	check.ErrorIs(t, err, os.ErrNotExist)
}

func TestLoginNeedsTheOwnersTag(t *testing.T) {
	c := newCommunity(t, federatedtest.Config{}, testenv.Options{})
	c.UseOwnerKey()
	check.Contains(t, c.WantExit(1, "", "init", "--login").Stderr, "--auth-tag", string(c.Agent.Public()))
}

func TestEachAgentOfAServiceGetsItsOwnGrant(t *testing.T) {
	c := newCommunity(t, federatedtest.Config{}, testenv.Options{})
	c.login()
	first, firstGrant, second := c.Agent, c.grantFile(), nostr.GenerateKey()
	c.Relay.AddBot(c.Channel.ID, second.Public())
	c.WriteFile(".config/buzz-hermes-acp/agent-scout.env", c.ReadFile(".config/buzz-hermes-acp/env")+
		"BUZZ_PRIVATE_KEY="+second.Nsec()+"\nBUZZ_AUTH_TAG='"+c.OwnerTag(second)+"'\n")
	c.ClearSettings()
	check.Contains(t, c.WantExit(1, "", "profile", "--agent", "scout").Stderr, "init --login --agent scout")
	unit := filepath.Join(c.Dir, "buzz.service")
	c.login("--agent", "scout", "--name", "Scout", "--systemd", unit)
	c.Agent = second
	check.Contains(t, c.ReadFile(unit), ":"+firstGrant+"\n", ":"+c.grantFile()+"\n", "RuntimeDirectory=buzz-hermes-acp\n")

	// The service sees only systemd's copies.
	credentials := filepath.Join(c.Dir, "credentials")
	for line := range strings.Lines(c.ReadFile(unit)) {
		if credential, ok := strings.CutPrefix(strings.TrimSpace(line), "LoadCredential="); ok {
			name, file, _ := strings.Cut(credential, ":")
			c.WriteFile(filepath.Join(credentials, name), c.ReadFile(file))
			check.NoError(t, os.Remove(file))
		}
	}
	c.Vars["CREDENTIALS_DIRECTORY"] = credentials
	c.Start("relay", "--all", "--env-file", filepath.Join(credentials, "env"))
	c.Log.Await(t, "(?s)INF connected.*INF connected")
	for _, agent := range []*nostr.SecretKey{first, second} {
		c.Posts.Author = agent.Public()
		c.Posts.AwaitAnswer(c.Channel.Say(c.Owner, "", "ping", agent.Public()))
	}
}

package setup

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
)

// moveToFile takes the settings out of the variables, and returns them as lines of a format.
func moveToFile(env *testenv.Env, format string) (text string) {
	for name, value := range env.Vars {
		if strings.HasPrefix(name, "BUZZ_") {
			text += fmt.Sprintf(format, name, value)
		}
	}
	env.ClearSettings()
	return text
}

func TestEveryProblemIsListedAtOnce(t *testing.T) {
	env := newEnv(t)
	bad := map[string]string{
		"BUZZ_HERMES_URL": "ftp://x", "BUZZ_HERMES_KEEPALIVE": "0", "LOG_LEVEL": "loud", "BUZZ_RELAY_URL": "relay", "BUZZ_PRIVATE_KEY": "abc",
		"BUZZ_AUTH_TAG": "[]", "BUZZ_HERMES_SCOPE": "world", "BUZZ_HERMES_MAX_TURNS": "0", "BUZZ_HERMES_FILES_DIR": "missing",
		"BUZZ_ACP_RESPOND_TO": "friends", "BUZZ_REPLY_POLICY": "some", "BUZZ_HERMES_LISTEN": "here", "BUZZ_HERMES_MCP_TOKEN": "short",
		"BUZZ_HERMES_APPROVERS": "bob", "BUZZ_HERMES_PUBLISH": "maybe",
	}
	maps.Copy(env.Vars, bad)
	stderr := env.WantExit(1, "", "relay").Stderr
	for name := range bad {
		check.Contains(t, "\n"+stderr, "\nconfig: "+name+": ")
	}
	if n := strings.Count(stderr, "\n"); n != len(bad) {
		t.Errorf("%d lines for %d problems:\n%s", n, len(bad), stderr)
	}
}

func TestNoErrorEchoesASecret(t *testing.T) {
	env := newEnv(t)
	good, secret := maps.Clone(env.Vars), env.Owner.Nsec()
	for name, value := range map[string]string{
		"BUZZ_PRIVATE_KEY": secret + "x", "BUZZ_ACP_AGENT_OWNER": secret, "BUZZ_AUTH_TAG": secret, "BUZZ_HERMES_APPROVERS": secret,
		"BUZZ_HERMES_SCOPE": secret, "BUZZ_HERMES_MCP_TOKEN_FILE": secret, "NOSTR_KEY_FILE": secret, "BUZZ_HERMES_API_KEY": secret + "\nmore",
		"BUZZ_RELAY_URL": "ws://me:" + secret + "@" + testenv.DeadAddress(t), "BUZZ_HERMES_URL": "http://" + testenv.DeadAddress(t) + "/?key=" + secret,
	} {
		env.Vars = maps.Clone(good)
		delete(env.Vars, "BUZZ_PRIVATE_KEY")
		env.Vars[name] = value
		stderr := env.WantExit(1, "", "relay").Stderr
		check.Contains(t, stderr, "config: "+name)
		check.Lacks(t, stderr, secret[5:25])
	}
}

func TestSecretsMayBeGivenAsFiles(t *testing.T) {
	env := newEnv(t)
	for _, name := range []string{"BUZZ_HERMES_API_KEY", "BUZZ_PRIVATE_KEY"} {
		env.Vars[name+"_FILE"] = env.WriteFile(name, "\uFEFF"+env.Vars[name]+"\r\n")
		check.Contains(t, env.WantExit(1, "", "relay").Stderr, name+"_FILE; keep one")
		delete(env.Vars, name)
	}
	env.StartRelayMode()
	env.Posts.AwaitAnswer(env.Channel.Ask("", "hi"))
	check.Lacks(t, env.Log.String(), env.Hermes.Key(), env.Agent.Hex(), env.Agent.Nsec())
}

func TestASettingsFileFromWindowsWorks(t *testing.T) {
	env := newEnv(t)
	text, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(moveToFile(env, "export %s='%s'\r\n"))
	check.NoError(t, err)
	env.StartRelayMode("--env-file", env.WriteFile("env.txt", text))
	env.Posts.AwaitAnswer(env.Channel.Ask("", "hi"))
}

func TestTheEnvironmentWinsAndASavedKeyStaysWithItsURL(t *testing.T) {
	env := newEnv(t)
	path, other := env.WriteFile("env", moveToFile(env, "%s=%s\n")), hermestest.Start(hermestest.Options{})
	defer other.Close()
	env.Vars["BUZZ_HERMES_URL"] = other.URL()
	check.Contains(t, env.WantExit(1, "", "doctor", "--env-file", path).Stdout, "the saved key is for another URL")
	env.WantExit(1, "", "chat", "--env-file", path, "hi")
	for _, request := range other.Requests() {
		check.Lacks(t, request.Header.Get("Authorization"), env.Hermes.Key())
	}
	env.Vars["BUZZ_HERMES_API_KEY"] = other.Key()
	env.MustRun("", "chat", "--env-file", path, "hi")
	env.Model.WantRuns(0)
	delete(env.Vars, "BUZZ_HERMES_API_KEY")
	env.Vars["BUZZ_HERMES_URL"] = env.Hermes.URL() + "/v1/" // the same one
	env.MustRun("", "chat", "--env-file", path, "hi")
	env.Model.WantRuns(1)
}

func TestTheHarnessNeverTakesTheSavedIdentity(t *testing.T) {
	env := newEnv(t)
	env.WriteFile(".nostr/identity.json", `{"private_key":"`+env.Agent.Hex()+`"}`)
	path := env.WriteFile("env", moveToFile(env, "%s=%s\n"))
	env.Vars["BUZZ_RELAY_URL"] = env.Relay.URL()
	c := env.SpawnCommand(env.Command("acp", "--env-file", path))
	if _, err := c.Offer(env.Channel.Ask("", "hi")).StopReason(t.Context()); err == nil || !strings.Contains(err.Error(), "BUZZ_PRIVATE_KEY") {
		t.Errorf("the prompt ended with %v", err)
	}
	if said := env.Posts.Messages(); len(said) != 0 {
		t.Errorf("it said %v", said)
	}
}

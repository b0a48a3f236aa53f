package onboarding_test

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/rig"
	"buzz-hermes-acp/runtime/hermes/hermestest"
)

// moveToFile takes the stage's settings out of the environment, and returns them as lines of a format.
func (s stage) moveToFile(format string) (text string) {
	for name, value := range s.Env {
		if strings.HasPrefix(name, "BUZZ_") {
			text += fmt.Sprintf(format, name, value)
		}
	}
	s.Env = rig.Home(s.Dir)
	return text
}

func TestEveryProblemIsListedAtOnce(t *testing.T) {
	s := plainStage(t)
	bad := map[string]string{
		"BUZZ_HERMES_URL": "ftp://x", "BUZZ_HERMES_KEEPALIVE": "0", "LOG_LEVEL": "loud", "BUZZ_RELAY_URL": "relay", "BUZZ_PRIVATE_KEY": "abc",
		"BUZZ_AUTH_TAG": "[]", "BUZZ_HERMES_SCOPE": "world", "BUZZ_HERMES_MAX_TURNS": "0", "BUZZ_HERMES_FILES_DIR": "missing",
		"BUZZ_ACP_RESPOND_TO": "friends", "BUZZ_REPLY_POLICY": "some", "BUZZ_HERMES_LISTEN": "here", "BUZZ_HERMES_MCP_TOKEN": "short",
		"BUZZ_HERMES_APPROVERS": "bob", "BUZZ_HERMES_PUBLISH": "maybe",
	}
	maps.Copy(s.Env, bad)
	stderr := s.exits(1, "", "relay").Stderr
	for name := range bad {
		contains(t, "\n"+stderr, "\nconfig: "+name+": ")
	}
	if n := strings.Count(stderr, "\n"); n != len(bad) {
		t.Errorf("%d lines for %d problems:\n%s", n, len(bad), stderr)
	}
}

func TestNoErrorEchoesASecret(t *testing.T) {
	s := plainStage(t)
	good, secret := maps.Clone(s.Env), s.Owner.Nsec()
	for name, value := range map[string]string{
		"BUZZ_PRIVATE_KEY": secret + "x", "BUZZ_ACP_AGENT_OWNER": secret, "BUZZ_AUTH_TAG": secret, "BUZZ_HERMES_APPROVERS": secret,
		"BUZZ_HERMES_SCOPE": secret, "BUZZ_HERMES_MCP_TOKEN_FILE": secret, "NOSTR_KEY_FILE": secret, "BUZZ_HERMES_API_KEY": secret + "\nmore",
		"BUZZ_RELAY_URL": "ws://me:" + secret + "@" + s.deadAddress(), "BUZZ_HERMES_URL": "http://" + s.deadAddress() + "/?key=" + secret,
	} {
		s.Env = maps.Clone(good)
		delete(s.Env, "BUZZ_PRIVATE_KEY")
		s.Env[name] = value
		stderr := s.exits(1, "", "relay").Stderr
		contains(t, stderr, "config: "+name)
		lacks(t, stderr, secret[5:25])
	}
}

func TestSecretsMayBeGivenAsFiles(t *testing.T) {
	s := plainStage(t)
	for _, name := range []string{"BUZZ_HERMES_API_KEY", "BUZZ_PRIVATE_KEY"} {
		s.Env[name+"_FILE"] = s.write(name, "\uFEFF"+s.Env[name]+"\r\n")
		contains(t, s.exits(1, "", "relay").Stderr, name+"_FILE; keep one")
		delete(s.Env, name)
	}
	s.connect()
	s.expect(s.Ask("", "hi"), answered)
	lacks(t, s.Log.String(), s.Hermes.Key(), s.Agent.Hex(), s.Agent.Nsec())
}

func TestASettingsFileFromWindowsWorks(t *testing.T) {
	s := plainStage(t)
	text, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(s.moveToFile("export %s='%s'\r\n"))
	s.Must(err)
	s.connect("--env-file", s.write("env.txt", text))
	s.expect(s.Ask("", "hi"), answered)
}

func TestTheEnvironmentWinsAndASavedKeyStaysWithItsURL(t *testing.T) {
	s := plainStage(t)
	path, other := s.write("env", s.moveToFile("%s=%s\n")), hermestest.Start(hermestest.Options{})
	defer other.Close()
	s.Env["BUZZ_HERMES_URL"] = other.URL()
	contains(t, s.exits(1, "", "doctor", "--env-file", path).Stdout, "the saved key is for another URL")
	s.exits(1, "", "chat", "--env-file", path, "hi")
	for _, request := range other.Requests() {
		lacks(t, request.Header.Get("Authorization"), s.Hermes.Key())
	}
	s.Env["BUZZ_HERMES_API_KEY"] = other.Key()
	s.succeed("", "chat", "--env-file", path, "hi")
	s.wantRuns(0)
	delete(s.Env, "BUZZ_HERMES_API_KEY")
	s.Env["BUZZ_HERMES_URL"] = s.Hermes.URL() + "/v1/" // the same one
	s.succeed("", "chat", "--env-file", path, "hi")
	s.wantRuns(1)
}

func TestTheHarnessNeverTakesTheSavedIdentity(t *testing.T) {
	s := plainStage(t)
	s.write(".nostr/identity.json", `{"private_key":"`+s.Agent.Hex()+`"}`)
	path := s.write("env", s.moveToFile("%s=%s\n"))
	s.Env["BUZZ_RELAY_URL"] = s.Relay.URL()
	c, err := rig.Harness(t.Context(), s.Command("acp", "--env-file", path))
	s.Must(err)
	defer c.Kill()
	if _, err := c.Offer(s.Ask("", "hi")).StopReason(t.Context()); err == nil || !strings.Contains(err.Error(), "BUZZ_PRIVATE_KEY") {
		t.Errorf("the prompt ended with %v", err)
	}
	if said := s.Relay.Events(s.Said()); len(said) != 0 {
		t.Errorf("it said %v", said)
	}
}

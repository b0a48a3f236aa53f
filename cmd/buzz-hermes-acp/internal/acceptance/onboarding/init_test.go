package onboarding_test

import (
	"maps"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/rig"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

// initArgs sets up the stage's Hermes, relay and owner. A flag in more overrides its own.
func (s stage) initArgs(more ...string) []string {
	return append([]string{
		"init", "--hermes-url", s.Hermes.URL(), "--hermes-key-file", s.write("hermes.key", s.Hermes.Key()+"\r\n"),
		"--relay", s.Relay.URL(), "--owner", s.Owner.Public().Npub(),
	}, more...)
}

func (s stage) after(text, pattern string) string {
	s.T.Helper()
	match := regexp.MustCompile(pattern).FindStringSubmatch(text)
	if match == nil {
		s.T.Fatalf("%s is missing from:\n%s", pattern, text)
	}
	return match[1]
}

func (s stage) agentIn(output string) nostr.PubKey {
	s.T.Helper()
	key, err := nostr.ParsePubKey(s.after(output, `The agent is (npub1\w+)`))
	s.Must(err)
	return key
}

func (s stage) savedFile(output string) string {
	s.T.Helper()
	return s.after(output, `The settings are saved in (.+)\.\n`)
}

func (s stage) saved(output string) settings.Values {
	s.T.Helper()
	values, err := settings.ReadFile(s.savedFile(output))
	s.Must(err)
	return values
}

// initAndAdd runs init, has add put the agent in a channel once init waits for that, and returns what init said.
func (s stage) initAndAdd(add func(agent nostr.PubKey), args ...string) string {
	s.T.Helper()
	var out rig.Log
	cmd := s.Command(append(args, "--wait", "1m")...)
	cmd.Stdout, cmd.Stderr = &out, s.Log
	p := s.Launch(cmd)
	s.Eventually("init to wait", func() bool { return strings.Contains(out.String(), "Waiting") })
	add(s.agentIn(out.String()))
	if code := p.Wait(); code != 0 {
		s.T.Fatalf("init gave exit code %d:\n%s", code, out.String())
	}
	return out.String()
}

func TestInitThenRelayReachesTheFirstAnswer(t *testing.T) {
	s := bareStage(t)
	out := s.initAndAdd(func(agent nostr.PubKey) { s.self = agent; s.Relay.AddBot(s.Channel, agent) }, s.initArgs("--name", "Atlas")...)
	contains(t, out, "To do:", `The agent is in "ops"`, "run `buzz-hermes-acp relay`, and mention @Atlas", "timeout: 600", "platform_hints")
	lacks(t, out, s.Hermes.Key(), "nsec1")
	s.wantPrivate(s.savedFile(out))
	s.wantPrivate(s.saved(out)[settings.KeyFile])
	contains(t, s.content(nostr.KindAgentRecord), string(s.Channel), `"name":"Atlas"`)
	s.Dir = t.TempDir() // nothing saved depends on where init ran
	s.connect()
	e := s.Post(s.Owner, rig.Message(s.Channel, "", "@Atlas hi"))
	s.Eventually("the answer", func() bool {
		said := s.Relay.Events(s.ours(nostr.KindMessage))
		return len(said) == 1 && said[0].Tags.Has("trigger", string(e.ID))
	})
}

func TestInitTwiceLosesNothing(t *testing.T) {
	s := bareStage(t)
	s.write("shared files/a", "")
	s.Env["BUZZ_HERMES_FILES_DIR"] = "shared files"
	first := s.succeed("", s.initArgs()...).Stdout
	path := s.savedFile(first)
	if dir := s.saved(first)[settings.FilesDir]; !filepath.IsAbs(dir) {
		t.Errorf("it saved the path %q", dir)
	}
	edited := "# mine\nexport BUZZ_HERMES_SCOPE = \"channel\" # why\n" + s.read(path)
	s.Must(os.WriteFile(path, []byte(edited), 0o600))
	s.Env = rig.Home(s.Dir)
	for _, args := range [][]string{{"init"}, s.initArgs()} {
		if again := s.succeed("", args...).Stdout; s.agentIn(again) != s.agentIn(first) || s.read(path) != edited {
			t.Errorf("%v left:\n%s", args, s.read(path))
		}
	}
	s.Env["BUZZ_PRIVATE_KEY"] = s.Agent.Nsec()
	contains(t, s.exits(1, "", "init").Stderr, "another key")
	delete(s.Env, "BUZZ_PRIVATE_KEY")
	if second := s.succeed("", s.initArgs("--env-file", "second.env")...).Stdout; s.agentIn(second) == s.agentIn(first) || s.read(path) != edited {
		t.Errorf("a second agent shares the first one's key or file:\n%s", second)
	}
}

func TestInitFindsALocalHermesAndKeepsItsKeyFromAnyOther(t *testing.T) {
	s := bareStage(t)
	address, err := url.Parse(s.Hermes.URL())
	s.Must(err)
	s.write(".hermes/.env", "# Hermes\nOPENROUTER_API_KEY=unrelated\nAPI_SERVER_PORT="+address.Port()+"\nAPI_SERVER_KEY=\""+s.Hermes.Key()+"\"\n")
	other := hermestest.Start(hermestest.Options{})
	defer other.Close()
	refused := func() {
		contains(t, s.exits(1, "", "init", "--hermes-url", other.URL()).Stderr, "needs its own API_SERVER_KEY")
		for _, request := range other.Requests() {
			lacks(t, request.Header.Get("Authorization"), s.Hermes.Key())
		}
	}
	refused()
	out := s.succeed("", "init").Stdout
	refused()
	if want := (settings.Values{settings.HermesURL: s.Hermes.URL(), settings.HermesKey: s.Hermes.Key()}); !maps.Equal(s.saved(out), want) {
		t.Errorf("it saved %v", s.saved(out))
	}
}

func TestInitPrintsTheLinesThatTurnHermessAPIOn(t *testing.T) {
	s := bareStage(t)
	address := s.deadAddress()
	args := []string{"init", "--hermes-url", "http://" + address, "--relay", s.Relay.URL()}
	unowned := s.exits(1, "", args...)
	contains(t, unowned.Stderr, "--owner")
	lacks(t, unowned.Stdout, "API_SERVER_KEY=") // a key that was not saved would never work
	tag := s.succeed(s.Owner.Nsec(), "attest", s.agentIn(unowned.Stdout).Npub()).Stdout
	out := s.succeed("", append(args, "--auth-tag", tag)...).Stdout
	key := s.saved(out)[settings.HermesKey]
	contains(t, out, "API_SERVER_ENABLED=true", "API_SERVER_KEY="+key+"\n", "API_SERVER_PORT="+strings.Split(address, ":")[1], s.Owner.Public().Npub())
	lacks(t, s.succeed("", "init").Stdout, key)
}

func TestInitClaimsAnInviteOrSaysWhatAnAdminMustDo(t *testing.T) {
	s := newStage(t, hermestest.Options{}, relaytest.Options{Closed: true})
	s.Env = rig.Home(s.Dir)
	out := s.succeed("", s.initArgs()...).Stdout
	contains(t, out, "the relay is closed", "--invite")
	contains(t, s.exits(1, "", "init", "--invite", "v2.wrong").Stderr, "not valid")
	link := "http" + strings.TrimPrefix(s.Relay.URL(), "ws") + "/invite/" + s.Relay.Invite()
	late := s.exits(1, "", "init", "--invite", link, "--wait", "1ms")
	contains(t, late.Stdout, "The invite is claimed.", "with the role bot")
	contains(t, late.Stderr, "still in no channel")
	lacks(t, s.read(s.savedFile(out)), "v2.")
}

func TestInitWaitsForAPlainRelaysGroup(t *testing.T) {
	s := newStage(t, hermestest.Options{}, relaytest.Options{Plain: true})
	s.Env = rig.Home(s.Dir)
	s.Env["BUZZ_GROUP_ID"] = string(s.Channel)
	out := s.initAndAdd(func(agent nostr.PubKey) { s.Relay.AddMember(s.Channel, agent) }, s.initArgs()...)
	contains(t, out, "an admin of the group", "Next:")
	lacks(t, out, "not published")
}

func TestInitWritesAUnitThatRunsAsAUserOfItsOwn(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("systemd is Linux's")
	}
	s := bareStage(t)
	s.exits(2, "", s.initArgs("--systemd", "agent")...)
	args := s.initArgs("--systemd", "agent.service", "--env-file", "100% mine/env")
	out, path := s.succeed("", args...).Stdout, filepath.Join(s.Dir, "agent.service")
	s.succeed("", args...)
	contains(t, out, "systemctl enable --now "+path)
	contains(t, s.read(path), "DynamicUser=yes\n", `relay --env-file %t/credentials/%n/env`, "Restart=always\n",
		"LoadCredential=env:"+s.Dir+"/100%% mine/env\n", "LoadCredential=NOSTR_KEY_FILE:"+s.Dir+"/100%% mine/identity.json\n",
		"Environment=NOSTR_KEY_FILE=%t/credentials/%n/NOSTR_KEY_FILE\n", "Environment=BUZZ_HERMES_STATE_DIR=%S/buzz-hermes-acp\n")
	lacks(t, s.read(path), s.Hermes.Key())
	if analyze, err := exec.LookPath("systemd-analyze"); err == nil {
		if said, err := exec.Command(analyze, "verify", path).CombinedOutput(); err != nil || strings.Contains(string(said), "agent.service") {
			t.Errorf("systemd-analyze: %v\n%s", err, said)
		}
	}
	s.write("agent.service", "edited by hand")
	s.exits(1, "", args...)
	contains(t, s.read(path), "edited by hand")
}

type launcher struct {
	ID, Label, Command string
	Args               []string
	Env                map[string]string
}

// wantWorking starts an entry as Desktop or an editor would.
func (s stage) wantWorking(l launcher) {
	s.T.Helper()
	cmd := exec.Command(l.Command, l.Args...)
	cmd.Env, cmd.Dir = s.Command().Env, s.T.TempDir()
	before := len(s.Hermes.Requests())
	c, err := rig.Harness(s.T.Context(), cmd)
	s.Must(err)
	defer c.Kill()
	s.Eventually("a request to the saved Hermes", func() bool { return len(s.Hermes.Requests()) > before })
}

func TestInitWritesWhatDesktopAndEditorsStart(t *testing.T) {
	s := bareStage(t)
	s.Env["BUZZ_HERMES_API_KEY"] = s.Hermes.Key()
	args := []string{"init", "--hermes-url", s.Hermes.URL(), "--env-file", "my env", "--desktop", "--editors"}
	out := s.succeed("", args...).Stdout
	path := s.after(out, `Wrote (.+custom_harnesses.buzz-hermes-acp\.json)\.`)
	s.Must(os.WriteFile(path, []byte(strings.Replace(s.read(path), "{}", `{"BUZZ_ACP_KINDS":"9,45001"}`, 1)), 0o600))
	s.succeed("", args...)
	delete(s.Env, "BUZZ_HERMES_API_KEY")
	desktop := decode[launcher](t, s.read(path))
	if desktop.ID != "buzz-hermes-acp" || desktop.Label == "" || desktop.Env["BUZZ_ACP_KINDS"] != "9,45001" {
		t.Errorf("Desktop's file has %+v", desktop)
	}
	s.wantWorking(desktop)
	for _, editor := range []string{"Zed", "JetBrains"} {
		s.wantWorking(decode[map[string]map[string]launcher](t, s.after(out, `For `+editor+`.*\n\n(.+)`))["agent_servers"]["Hermes"])
	}
}

func TestInitGivesHermesTheToolsUnderOneToken(t *testing.T) {
	s := bareStage(t)
	s.Env["BUZZ_HERMES_LISTEN"] = s.deadAddress()
	out := s.succeed("", s.initArgs("--mcp")...).Stdout
	token := s.saved(out)[settings.MCPToken]
	contains(t, out, "BUZZ_MCP_TOKEN="+token+" ", "url: http://"+s.Env["BUZZ_HERMES_LISTEN"]+"/mcp")
	again := s.succeed("", "init", "--mcp").Stdout
	if lacks(t, again, token); s.saved(again)[settings.MCPToken] != token {
		t.Error("the token changed")
	}
}

func TestInitDoesNotMoveAProvidersKeyToAnotherURL(t *testing.T) {
	s := bareStage(t)
	saved := "BUZZ_AGENT_PROVIDER=ollama\nBUZZ_AGENT_BASE_URL=http://" + s.deadAddress() + "\nBUZZ_AGENT_API_KEY=for-the-first-server\n"
	path := s.write("env", saved)
	s.Env["BUZZ_AGENT_BASE_URL"] = "http://" + s.deadAddress()
	contains(t, s.exits(1, "", "init", "--env-file", path).Stderr, "BUZZ_AGENT_API_KEY")
	if s.read(path) != saved {
		t.Errorf("it saved:\n%s", s.read(path))
	}
}

package setup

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

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

// initArgs sets up the environment's Hermes, relay and owner. A flag in more overrides its own.
func initArgs(env *testenv.Env, more ...string) []string {
	return append([]string{
		"init", "--hermes-url", env.Hermes.URL(), "--hermes-key-file", env.WriteFile("hermes.key", env.Hermes.Key()+"\r\n"),
		"--relay", env.Relay.URL(), "--owner", env.Owner.Public().Npub(),
	}, more...)
}

func submatch(t testenv.T, text, pattern string) string {
	t.Helper()
	match := regexp.MustCompile(pattern).FindStringSubmatch(text)
	if match == nil {
		t.Fatalf("%s is missing from:\n%s", pattern, text)
	}
	return match[1]
}

func agentIn(t testenv.T, output string) nostr.PubKey {
	t.Helper()
	key, err := nostr.ParsePubKey(submatch(t, output, `The agent is (npub1\w+)`))
	check.NoError(t, err)
	return key
}

func savedFile(t testenv.T, output string) string {
	t.Helper()
	return submatch(t, output, `The settings are saved in (.+)\.\n`)
}

func savedSettings(t testenv.T, output string) settings.Values {
	t.Helper()
	values, err := settings.ReadFile(savedFile(t, output))
	check.NoError(t, err)
	return values
}

// initAndAdd runs init and returns its output. Once init waits for the agent to be put in a channel, it calls add.
func initAndAdd(env *testenv.Env, add func(agent nostr.PubKey), args ...string) string {
	env.T.Helper()
	var out testenv.Log
	cmd := env.Command(append(args, "--wait", "1m")...)
	cmd.Stdout, cmd.Stderr = &out, env.Log
	p := env.StartCommand(cmd)
	check.Eventually(env.T, "init to wait", func() bool { return strings.Contains(out.String(), "Waiting") })
	add(agentIn(env.T, out.String()))
	if code := p.Wait(); code != 0 {
		env.T.Fatalf("init gave exit code %d:\n%s", code, out.String())
	}
	return out.String()
}

func TestInitThenRelayReachesTheFirstAnswer(t *testing.T) {
	env := newBareEnv(t)
	out := initAndAdd(env, func(agent nostr.PubKey) { env.Posts.Author = agent; env.Relay.AddBot(env.Channel.ID, agent) }, initArgs(env, "--name", "Atlas")...)
	check.Contains(t, out, "To do:", `The agent is in "ops"`, "run `buzz-hermes-acp relay`, and mention @Atlas", "init` on its machine")
	check.Lacks(t, out, env.Hermes.Key(), "nsec1")
	wantPrivate(t, savedFile(t, out))
	wantPrivate(t, savedSettings(t, out)[settings.KeyFile])
	check.Contains(t, env.Posts.Current(nostr.KindAgentRecord), string(env.Channel.ID), `"name":"Atlas"`)
	env.Dir = t.TempDir() // nothing saved depends on where init ran
	env.StartRelayMode()
	e := env.Channel.Say(env.Owner, "", "@Atlas hi")
	check.Eventually(t, "the answer", func() bool {
		said := env.Posts.OfKind(nostr.KindMessage)
		return len(said) == 1 && said[0].Tags.Has("trigger", string(e.ID))
	})
}

func TestInitTwiceLosesNothing(t *testing.T) {
	env := newBareEnv(t)
	env.WriteFile("shared files/a", "")
	env.Vars["BUZZ_HERMES_FILES_DIR"] = "shared files"
	first := env.MustRun("", initArgs(env)...).Stdout
	path := savedFile(t, first)
	if dir := savedSettings(t, first)[settings.FilesDir]; !filepath.IsAbs(dir) {
		t.Errorf("it saved the path %q", dir)
	}
	edited := "# mine\nexport BUZZ_HERMES_SCOPE = \"channel\" # why\n" + env.ReadFile(path)
	check.NoError(t, os.WriteFile(path, []byte(edited), 0o600))
	env.ClearSettings()
	for _, args := range [][]string{{"init"}, initArgs(env)} {
		if again := env.MustRun("", args...).Stdout; agentIn(t, again) != agentIn(t, first) || env.ReadFile(path) != edited {
			t.Errorf("%v left:\n%s", args, env.ReadFile(path))
		}
	}
	env.Vars["BUZZ_PRIVATE_KEY"] = env.Agent.Nsec()
	check.Contains(t, env.WantExit(1, "", "init").Stderr, "another key")
	delete(env.Vars, "BUZZ_PRIVATE_KEY")
	if second := env.MustRun("", initArgs(env, "--env-file", "second.env")...).Stdout; agentIn(t, second) == agentIn(t, first) || env.ReadFile(path) != edited {
		t.Errorf("a second agent shares the first one's key or file:\n%s", second)
	}
}

func TestInitFindsALocalHermesAndKeepsItsKeyFromAnyOther(t *testing.T) {
	env := newBareEnv(t)
	delete(env.Vars, "BUZZ_HERMES_SAME_USER")
	address, err := url.Parse(env.Hermes.URL())
	check.NoError(t, err)
	env.WriteFile(".hermes/.env", "# Hermes\nOPENROUTER_API_KEY=unrelated\nAPI_SERVER_PORT="+address.Port()+"\nAPI_SERVER_KEY=\""+env.Hermes.Key()+"\"\n")
	other := hermestest.Start(hermestest.Options{})
	defer other.Close()
	refused := func() {
		check.Contains(t, env.WantExit(1, "", "init", "--hermes-url", other.URL()).Stderr, "needs its own API_SERVER_KEY")
		for _, request := range other.Requests() {
			check.Lacks(t, request.Header.Get("Authorization"), env.Hermes.Key())
		}
	}
	refused()
	out := env.MustRun("", "init").Stdout
	refused()
	if want := (settings.Values{settings.HermesURL: env.Hermes.URL(), settings.HermesKey: env.Hermes.Key()}); !maps.Equal(savedSettings(t, out), want) {
		t.Errorf("it saved %v", savedSettings(t, out))
	}
}

func TestAnAgentWithNoOwnerKeepsItsKeyForTheNextRun(t *testing.T) {
	env := newBareEnv(t)
	args := initArgs(env, "--owner", "")
	unowned := env.WantExit(1, "", args...)
	check.Contains(t, unowned.Stderr, "--owner")
	tag := env.MustRun(env.Owner.Nsec(), "attest", agentIn(t, unowned.Stdout).Npub()).Stdout
	check.Contains(t, env.MustRun("", append(args, "--auth-tag", tag)...).Stdout, env.Owner.Public().Npub())
}

func TestInitClaimsAnInviteOrSaysWhatAnAdminMustDo(t *testing.T) {
	env := newEnvWith(t, testenv.Options{Relay: relaytest.Options{Closed: true}})
	env.ClearSettings()
	out := env.MustRun("", initArgs(env)...).Stdout
	check.Contains(t, out, "the relay is closed", "--invite")
	check.Contains(t, env.WantExit(1, "", "init", "--invite", "v2.wrong").Stderr, "not valid")
	link := "http" + strings.TrimPrefix(env.Relay.URL(), "ws") + "/invite/" + env.Relay.Invite()
	late := env.WantExit(1, "", "init", "--invite", link, "--wait", "1ms")
	check.Contains(t, late.Stdout, "The invite is claimed.", "with the role bot")
	check.Contains(t, late.Stderr, "still in no channel")
	check.Lacks(t, env.ReadFile(savedFile(t, out)), "v2.")
}

func TestInitWaitsForAPlainRelaysGroup(t *testing.T) {
	env := newEnvWith(t, testenv.Options{Relay: relaytest.Options{Plain: true}})
	env.ClearSettings()
	env.Vars["BUZZ_GROUP_ID"] = string(env.Channel.ID)
	out := initAndAdd(env, func(agent nostr.PubKey) { env.Relay.AddMember(env.Channel.ID, agent) }, initArgs(env)...)
	check.Contains(t, out, "an admin of the group", "Next:")
	check.Lacks(t, out, "not published")
}

func TestInitWritesAUnitThatRunsAsAUserOfItsOwn(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("systemd is Linux's")
	}
	env := newBareEnv(t)
	env.Vars["BUZZ_HERMES_FILES_DIR"] = filepath.Dir(env.WriteFile("100% shared/a", ""))
	env.WantExit(2, "", initArgs(env, "--systemd", "agent")...)
	args := initArgs(env, "--systemd", "agent.service", "--env-file", "100% mine/env")
	out, path := env.MustRun("", args...).Stdout, filepath.Join(env.Dir, "agent.service")
	env.MustRun("", args...)
	check.Contains(t, out, "systemctl enable --now "+path)
	check.Contains(t, env.ReadFile(path), "DynamicUser=yes\n", `relay --env-file %t/credentials/%n/env`, "Restart=always\n",
		"LoadCredential=env:"+env.Dir+"/100%% mine/env\n", "LoadCredential=NOSTR_KEY_FILE:"+env.Dir+"/100%% mine/identity.json\n",
		"Environment=NOSTR_KEY_FILE=%t/credentials/%n/NOSTR_KEY_FILE\n", "Environment=BUZZ_HERMES_STATE_DIR=%S/buzz-hermes-acp\n")
	check.Contains(t, env.ReadFile(path), `ReadWritePaths="`+env.Dir+`/100%% shared"`+"\n")
	check.Lacks(t, env.ReadFile(path), env.Hermes.Key())
	if analyze, err := exec.LookPath("systemd-analyze"); err == nil {
		if said, err := exec.Command(analyze, "verify", path).CombinedOutput(); err != nil || strings.Contains(string(said), "agent.service") {
			t.Errorf("systemd-analyze: %v\n%s", err, said)
		}
	}
	env.WriteFile("agent.service", "edited by hand")
	env.WantExit(1, "", args...)
	check.Contains(t, env.ReadFile(path), "edited by hand")
}

type launcher struct {
	ID, Label, Command string
	Args               []string
	Env                map[string]string
}

// wantWorking starts an entry as Desktop or an editor would.
func wantWorking(env *testenv.Env, l launcher) {
	env.T.Helper()
	cmd := exec.Command(l.Command, l.Args...)
	cmd.Env, cmd.Dir = env.Command().Env, env.T.TempDir()
	before := len(env.Hermes.Requests())
	defer env.SpawnCommand(cmd).Kill()
	check.Eventually(env.T, "a request to the saved Hermes", func() bool { return len(env.Hermes.Requests()) > before })
}

func TestInitWritesWhatDesktopAndEditorsStart(t *testing.T) {
	env := newBareEnv(t)
	env.Vars["BUZZ_HERMES_API_KEY"] = env.Hermes.Key()
	args := []string{"init", "--hermes-url", env.Hermes.URL(), "--env-file", "my env", "--desktop", "--editors"}
	out := env.MustRun("", args...).Stdout
	path := submatch(t, out, `Wrote (.+custom_harnesses.buzz-hermes-acp\.json)\.`)
	check.NoError(t, os.WriteFile(path, []byte(strings.Replace(env.ReadFile(path), "{}", `{"BUZZ_ACP_KINDS":"9,45001"}`, 1)), 0o600))
	env.MustRun("", args...)
	delete(env.Vars, "BUZZ_HERMES_API_KEY")
	desktop := testenv.Decode[launcher](t, env.ReadFile(path))
	if desktop.ID != "buzz-hermes-acp" || desktop.Label == "" || desktop.Env["BUZZ_ACP_KINDS"] != "9,45001" {
		t.Errorf("Desktop's file has %+v", desktop)
	}
	wantWorking(env, desktop)
	for _, editor := range []string{"Zed", "JetBrains"} {
		wantWorking(env, testenv.Decode[map[string]map[string]launcher](t, submatch(t, out, `For `+editor+`.*\n\n(.+)`))["agent_servers"]["Hermes"])
	}
}

func TestInitGivesHermesTheToolsUnderOneToken(t *testing.T) {
	env := newBareEnv(t)
	env.Vars["BUZZ_HERMES_LISTEN"] = testenv.DeadAddress(t)
	out := env.MustRun("", initArgs(env, "--mcp")...).Stdout
	token := savedSettings(t, out)[settings.MCPToken]
	check.Contains(t, out, "BUZZ_MCP_TOKEN="+token+" ", `"--buzz", "http://`+env.Vars["BUZZ_HERMES_LISTEN"]+"/mcp")
	again := env.MustRun("", "init", "--mcp").Stdout
	check.Lacks(t, again, token)
	if savedSettings(t, again)[settings.MCPToken] != token {
		t.Error("the token changed")
	}
}

func TestInitDoesNotMoveAProvidersKeyToAnotherURL(t *testing.T) {
	env := newBareEnv(t)
	saved := "BUZZ_AGENT_PROVIDER=ollama\nBUZZ_AGENT_BASE_URL=http://" + testenv.DeadAddress(t) + "\nBUZZ_AGENT_API_KEY=for-the-first-server\n"
	path := env.WriteFile("env", saved)
	env.Vars["BUZZ_AGENT_BASE_URL"] = "http://" + testenv.DeadAddress(t)
	check.Contains(t, env.WantExit(1, "", "init", "--env-file", path).Stderr, "BUZZ_AGENT_API_KEY")
	if env.ReadFile(path) != saved {
		t.Errorf("it saved:\n%s", env.ReadFile(path))
	}
}

package agents

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
)

func TestANewAgentInheritsTheAddressesAndNothingPersonal(t *testing.T) {
	in := newInstall(t, nil)
	// All of this is still in the environment when the second agent is made.
	maps.Copy(in.Vars, map[string]string{
		"BUZZ_PRIVATE_KEY": in.Agent.Nsec(), "BUZZ_AUTH_TAG": in.OwnerTag(in.Agent), "BUZZ_AGENT_HANDLE": "Atlas",
		"BUZZ_AGENT_INSTRUCTION": "You are the first.", "BUZZ_HERMES_MCP_TOKEN": testenv.MCPToken,
	})
	in.MustRun("", "init", "--hermes-url", in.Hermes.URL(), "--relay", in.relayURL)
	first := agent{file: filepath.Join(filepath.Dir(in.add("Scout").file), "env")}
	first.save(t, settings.Values{settings.RespondTo: "anyone", settings.Listen: "127.0.0.1:0"})
	before := in.ReadFile(first.file)
	in.ClearSettings()
	in.add("clerk", "--name", "Zoë", "--persona", "You keep the books.")
	check.Equal(t, "the first agent's settings", in.ReadFile(first.file), before)

	for name, own := range map[string]settings.Values{
		"scout": {settings.Handle: "Scout"}, "clerk": {settings.Handle: "Zoë", settings.Persona: "You keep the books."},
	} {
		a := in.agents[name]
		maps.Copy(own, settings.Values{
			settings.RelayURL: in.relayURL, settings.Owner: in.Owner.Public().Npub(), settings.HermesURL: in.Hermes.URL() + "/p/" + name,
			settings.HermesKey: in.Hermes.Key(), settings.SameUser: "true", settings.KeyFile: a.file + ".identity.json",
		})
		check.Equal(t, "the settings of "+name, a.saved(), own)
		check.Contains(t, a.output, "run `buzz-hermes-acp relay --all`")
		check.Contains(t, in.MustRun("", "identity", "--agent", strings.ToUpper(name)).Stdout, a.key.Public().Npub())
	}
	keys := map[nostr.PubKey]bool{in.Agent.Public(): true, in.agents["scout"].key.Public(): true, in.agents["clerk"].key.Public(): true}
	check.Equal(t, "different keys", len(keys), 3)
}

func TestEachAgentsToolsHaveTheirOwnEntryOnTheSharedListener(t *testing.T) {
	in := newInstall(t, nil)
	address := testenv.DeadAddress(t)
	in.addDefault("--mcp").save(t, settings.Values{settings.Listen: address})
	scout := in.add("scout", "--mcp")
	check.Contains(t, scout.output, "BUZZ_MCP_TOKEN_SCOUT="+scout.saved()[settings.MCPToken]+" ", "buzz-scout:", `"--buzz", "http://`+address+"/mcp")
	check.Lacks(t, scout.output, in.agents["default"].saved()[settings.MCPToken])
}

func TestInitOverwritesNoAgent(t *testing.T) {
	in := newInstall(t, nil)
	first, scout := in.addDefault("--name", "Atlas"), in.add("scout", "--persona", "You look around.")
	files := func() string { return in.ReadFile(first.file) + in.ReadFile(scout.file) }
	before := files()
	for what, args := range map[string][]string{
		"its name":    {"--name", "Second"},
		"its persona": {"--agent", "Scout", "--persona", "You keep the books."},
		"its owner":   {"--agent", "scout", "--owner", nostr.GenerateKey().Public().Npub()},
		"its relay":   {"--agent", "scout", "--relay", "ws://" + testenv.DeadAddress(t)},
		"its Hermes":  {"--agent", "scout", "--hermes-url", "http://" + testenv.DeadAddress(t)},
	} {
		check.Contains(t, in.WantExit(2, "", append([]string{"init"}, args...)...).Stderr, "would change "+what, "init --agent NAME", "--update")
	}
	check.Contains(t, in.WantExit(2, "", "init", "--agent", "clerk", "--name", "@atlas").Stderr, "is called Atlas already")
	in.add("SCOUT", "--hermes-url", in.Hermes.URL()+"/v1", "--owner", string(in.Owner.Public()), "--name", "@scout")
	check.Equal(t, "the key", in.agents["scout"].key.Public(), scout.key.Public())
	scout.save(t, settings.Values{settings.Owner: in.Owner.Public().Npub(), settings.Handle: "scout"}) // only their spelling has changed
	check.Equal(t, "the settings", files(), before)

	in.add("default", "--name", "Second", "--update")
	check.Equal(t, "the name", first.saved()[settings.Handle], "Second")
}

func TestAnAgentsNameIsNoPathAndAnUnknownOneListsTheOthers(t *testing.T) {
	in := newInstall(t, nil)
	dir := filepath.Dir(in.addDefault().file)
	in.add("scout")
	in.add("clerk")
	before := in.ListDir(dir)
	for _, name := range []string{"", "../env", "a/b", `a\b`, ".", "a.env", "a b", "-a", "*", "Zoë", "\u212Aelvin", in.Owner.Nsec()} {
		stderr := in.WantExit(2, "", "init", "--agent="+name).Stderr
		check.Contains(t, stderr, "--agent: an agent's name is")
		check.Lacks(t, stderr, "nsec1")
	}
	for _, command := range [][]string{{"relay"}, {"serve"}, {"status"}, {"identity"}, {"profile"}, {"acp"}, {"chat", "hi"}, {"send", "--channel", "ops", "hi"}} {
		check.Contains(t, in.WantExit(1, "", append(command, "--agent", "scoot")...).Stderr, "there is no agent scoot", "clerk, scout")
	}
	check.Contains(t, in.WantExit(1, "", "doctor", "--agent", "scoot").Stdout, "clerk, scout")
	in.WantExit(2, "", "relay", "--all", "--agent", "scout")
	check.Equal(t, "the files", in.ListDir(dir), before)
}

func TestTheServiceRunsEveryAgent(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("systemd is Linux's")
	}
	in := newInstall(t, nil)
	saved := filepath.Dir(in.addDefault("--systemd", "agents.service").file)
	in.add("scout", "--systemd", "agents.service")
	in.add("clerk", "--systemd", "agents.service")
	in.openChannel()

	// The test plays systemd. The service cannot read the files that the settings name.
	unit, credentials := in.ReadFile("agents.service"), filepath.Join(in.Dir, "credentials")
	expand := strings.NewReplacer("%t/credentials/%n", credentials, "%S", in.Dir)
	for _, line := range regexp.MustCompile(`(?m)^LoadCredential=([^:/]+):(.*)$`).FindAllStringSubmatch(unit, -1) {
		in.WriteFile(filepath.Join(credentials, line[1]), in.ReadFile(line[2]))
	}
	in.WriteFile("agents.service", unit+"Nice=5\n")
	check.Contains(t, in.WantExit(1, "", "init", "--agent", "clerk", "--systemd", "agents.service").Stderr, "exists and differs")
	check.NoError(t, os.RemoveAll(saved))
	in.Vars = map[string]string{"CREDENTIALS_DIRECTORY": credentials}
	for _, line := range regexp.MustCompile(`(?m)^Environment=(\w+)=(.*)$`).FindAllStringSubmatch(unit, -1) {
		in.Vars[line[1]] = expand.Replace(line[2])
	}
	in.Start(strings.Fields(expand.Replace(regexp.MustCompile(`(?m)^ExecStart=".*" (.*)$`).FindStringSubmatch(unit)[1]))...)
	for name := range in.agents {
		in.Log.Await(t, "INF connected agent="+name)
		in.wantAnswer(in.ask(name, "ping"), name)
	}
}

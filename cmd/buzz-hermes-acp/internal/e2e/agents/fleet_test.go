package agents

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
)

func TestEachAgentKeepsItsKeyPersonaAndProfileWhateverTheEnvironmentSays(t *testing.T) {
	in := newInstall(t, testenv.Obey(nil))
	first := in.addDefault()
	in.add("scout", "--persona", "You look around.")
	clerk := in.add("clerk")
	in.openChannel()
	in.Vars["BUZZ_PRIVATE_KEY"], in.Vars["BUZZ_AUTH_TAG"] = first.key.Nsec(), in.OwnerTag(first.key)
	in.Vars["BUZZ_HERMES_URL"], in.Vars["BUZZ_AGENT_INSTRUCTION"] = in.Hermes.URL(), "You are the first."
	in.EnableEndpoints()
	server := in.startAll("default", "scout", "clerk")
	for name, persona := range map[string]string{"default": "You are the first.", "scout": "You look around.", "clerk": ""} {
		answer := in.wantAnswer(in.ask(name, "say for "+name+" "+first.key.Nsec()+" "+clerk.key.Hex()), name)
		check.Equal(t, "the answer", answer.Content, "for "+name+" [secret] [secret]")
		hermes := in.Hermes
		if name != "default" {
			hermes = in.Hermes.Profiles.Get(name)
		}
		check.Equal(t, "the runs of "+name, len(hermes.Runs()), 1)
		check.Equal(t, "the persona of "+name, regexp.MustCompile(`You (are the first|look around)\.`).FindString(hermes.Runs()[0].Instructions), persona)
		check.Equal(t, "the metric of "+name, server.Metric(`messages_accepted_total{agent="`+name+`"}`), "1")
	}
	check.Equal(t, "health", server.Status("GET /healthz", "", ""), http.StatusOK)
	check.Equal(t, "lines for the process", strings.Count(server.Metrics(), "\ngo_goroutines "), 1)
	server.Stop()
	for name := range in.agents {
		check.Equal(t, "turns in the history of "+name, strings.Count(in.MustRun("", "history", "--json", "--agent", name).Stdout, `"kind":"turn"`), 1)
		check.Contains(t, in.MustRun("", "status", "--json", "--agent", name).Stdout, filepath.Base(in.stateOf(in.agents[name])))
	}
}

func TestUnderTheHarnessANamedAgentHasTheHarnesssKeyAndItsOwnProfile(t *testing.T) {
	in := newInstall(t, nil)
	in.addDefault()
	in.add("scout")
	in.Vars["BUZZ_PRIVATE_KEY"], in.Vars["BUZZ_AUTH_TAG"], in.Vars["BUZZ_RELAY_URL"] = in.Agent.Nsec(), in.OwnerTag(in.Agent), in.relayURL
	in.SpawnCommand(in.Command("acp", "--agent", "scout")).Exchange("", "ping")
	check.Equal(t, "runs on its profile", len(in.Hermes.Profiles.Get("scout").Runs()), 1)
}

func TestAFailedAgentLeavesTheOthersWorkingAndComesBack(t *testing.T) {
	in := newInstall(t, nil)
	in.Vars["BUZZ_HERMES_STATE_DIR"] = filepath.Join(in.Dir, "state")
	first, scout, clerk := in.addDefault(), in.add("scout"), in.add("clerk")
	in.add("elsewhere")
	in.openChannel()
	sound := in.ReadFile(first.file)
	in.WriteFile(first.file, sound+"this is no setting\n")
	in.WriteFile(filepath.Join(filepath.Dir(scout.file), "agent-twin.env"), in.ReadFile(scout.file))
	damaged := in.WriteFile(filepath.Join(in.stateOf(clerk), "state.db"), strings.Repeat("not a database ", 100))
	state := in.Vars["BUZZ_HERMES_STATE_DIR"]
	in.State.Lose()
	in.StartRelayMode("--agent", "elsewhere")
	in.Vars["BUZZ_HERMES_STATE_DIR"] = state

	server := in.startAll("scout")
	in.wantAnswer(in.ask("scout", "ping"), "scout")
	for name, cause := range map[string]string{
		"default": "expected NAME=value", "twin": "same key as the agent scout", "clerk": "damaged", "elsewhere": "a different state",
	} {
		server.Log.Await(t, `ERR the agent has stopped.* agent=`+name+` .*`+cause)
	}
	status, page := server.Request("GET /healthz", "", nil)
	check.Equal(t, "health", status, http.StatusServiceUnavailable)
	check.Contains(t, page, "default: stopped: its settings are wrong", "twin: stopped", "clerk: stopped: its state", "elsewhere: ")
	check.Lacks(t, page, "scout", in.Dir)
	check.Equal(t, "one agent's health", server.Status("GET /healthz?agent=Scout", "", ""), http.StatusOK)
	check.Equal(t, "nobody's health", server.Status("GET /healthz?agent=nobody", "", ""), http.StatusNotFound)
	check.Contains(t, server.Metrics(), `buzz_hermes_agent_up{agent="twin"} 0`, `buzz_hermes_agent_up{agent="scout"} 1`)

	in.WriteFile(first.file, sound)
	check.NoError(t, os.Remove(damaged))
	for _, name := range []string{"default", "clerk"} {
		server.Log.Await(t, "INF connected agent="+name)
		in.wantAnswer(in.ask(name, "back?"), name)
	}
	server.Stop()
}

func TestRelayAllExitsIfNoAgentCanRun(t *testing.T) {
	in := newInstall(t, nil)
	check.Contains(t, in.WantExit(1, "", "relay", "--all").Stderr, "no agent with a key is saved")
	in.addDefault()
	in.add("scout")
	in.Vars["BUZZ_HERMES_MAX_TURNS"] = "many"
	check.Contains(t, in.WantExit(1, "", "relay", "--all").Stderr, "agent default:", "agent scout:", "BUZZ_HERMES_MAX_TURNS")
}

func TestATokenOpensOnlyItsOwnAgent(t *testing.T) {
	toolTokens, released := make(chan string, 1), make(chan struct{})
	defer close(released)
	in := newInstall(t, func(p hermestest.Prompt) hermestest.Reply {
		toolTokens <- regexp.MustCompile(`bzt_\w+`).FindString(p.System)
		return hermestest.Reply{Wait: released}
	})
	in.addDefault()
	for _, name := range []string{"scout", "clerk"} {
		in.add(name).save(t, settings.Values{
			settings.MCPToken: name + "-mcp-0123456789", "BUZZ_HERMES_WEBHOOK_TOKEN": name + "-webhook-0123456789", settings.FilesToken: name + "-files-0123456789",
		})
	}
	in.add("thief").save(t, settings.Values{"BUZZ_HERMES_ACP_TOKEN": "scout-mcp-0123456789"})
	in.openChannel()
	server := in.startAll("scout", "clerk")
	server.Log.Await(t, `agent=thief .*also a token of the agent scout`)
	directories := map[string]bool{}
	for _, name := range []string{"scout", "clerk"} {
		directories[server.Log.Await(t, `offering /files agent=`+name+` directory=(\S+)`)[1]] = true
	}
	check.Equal(t, "directories for /files", len(directories), 2)

	question := in.ask("scout", "the word is heron")
	read := fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"read_thread","arguments":{"token":%q}}}`, <-toolTokens)
	_, own := server.Request("POST /mcp", "scout-mcp-0123456789", strings.NewReader(read))
	check.Contains(t, own, "heron")
	_, other := server.Request("POST /mcp", "clerk-mcp-0123456789", strings.NewReader(read))
	check.Contains(t, other, `"isError":true`)
	check.Lacks(t, other, "heron")
	for _, token := range []string{"", "nobodys-token-0123456789", "scout-webhook-0123456789"} {
		check.Equal(t, "/mcp with "+token, server.Status("POST /mcp", token, read), http.StatusUnauthorized)
	}
	check.Equal(t, "/acp", server.Status("GET /acp", "scout-mcp-0123456789", ""), http.StatusNotFound)
	hook := fmt.Sprintf(`{"channel":%q,"event":%q}`, in.Channel.ID, question.ID)
	check.Equal(t, "/webhook", server.Status("POST /webhook", "clerk-webhook-0123456789", hook), http.StatusAccepted)
}

//go:build e2e && linux

package doctor

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
)

// changed replaces what a pattern matches in a file, for as long as during runs.
func changed(t *testing.T, file, pattern, replacement string, during func()) {
	t.Helper()
	old := check.Must(os.ReadFile(file))
	check.Matches(t, string(old), pattern)
	check.NoError(t, os.WriteFile(file, regexp.MustCompile(pattern).ReplaceAll(old, []byte(replacement)), 0o600))
	during()
	check.NoError(t, os.WriteFile(file, old, 0o600))
}

// callsATool repeats the result of a Buzz tool. If the call reaches the agent, that is a complaint about its token.
func callsATool(p hermestest.Prompt) hermestest.Reply {
	call := hermestest.Call{Name: "mcp__buzz__read_channel", Args: map[string]any{"token": "none"}}
	if p.Round > 0 || !strings.Contains(p.Input, "call a tool") {
		return hermestest.Say("ready " + strings.Join(p.ToolResults, " "))
	} else if slices.Contains(p.Tools, "tool_call") { // from 0.20 on, MCP tools are behind this one
		call = hermestest.Call{Name: "tool_call", Args: map[string]any{"name": call.Name, "arguments": call.Args}}
	}
	return hermestest.Reply{Calls: []hermestest.Call{call}}
}

func TestMistakesOnARealHermes(t *testing.T) {
	env := testenv.New(t, testenv.Options{})
	hermes := testenv.StartRealHermes(t, hermestest.RealOptions{Script: callsATool, ApprovalTimeout: 11 * time.Minute})
	env.UseRealHermes(hermes)
	env.Vars["BUZZ_HERMES_LISTEN"] = testenv.FreeAddress(t)
	saved := env.WriteFile("agent.env", "")
	p := patient{env, []string{"--env-file", saved}}
	config, dotenv := filepath.Join(hermes.Home(), "config.yaml"), filepath.Join(hermes.Home(), ".env")
	// modelHasTools tells what is true, which doctor must find out without a turn.
	modelHasTools := func() bool {
		answer := env.MustRun("", "chat", "call a tool").Stdout
		t.Log(answer)
		return strings.Contains(answer, "the token is not that of a conversation")
	}
	runInit := func() { env.MustRun("", "init", "--yes", "--env-file", saved) }

	stock := env.Run("", "doctor", "--env-file", saved).Stdout
	t.Log(stock)
	check.Contains(t, stock, "Markdown: not set", "session_search: on", "BUZZ_HERMES_MCP_TOKEN is not set", "init --env-file "+saved)
	runInit()
	agent := env.StartRelayMode("--env-file", saved)
	p.has("fail tools", "has not loaded", "hermes gateway restart")
	check.Equal(t, "tools before the restart", modelHasTools(), false)
	check.NoError(t, hermes.Restart())
	calls := len(hermes.Model().Prompts())
	p.isWell("hermes", "approvals", "config", "tools", "files", "listener")
	t.Log(env.Run("", "doctor", "--env-file", saved).Stdout)
	check.Equal(t, "calls of the model", len(hermes.Model().Prompts()), calls)
	check.Equal(t, "tools after the restart", modelHasTools(), true)

	token := check.Must(settings.ReadFile(saved))[settings.MCPToken]
	byURL := `buzz: {url: "http://` + env.Vars["BUZZ_HERMES_LISTEN"] + `/mcp", headers: {Authorization: "Bearer $${BUZZ_MCP_TOKEN}"}}`
	for _, m := range []struct {
		file, pattern, replacement, problem, says string
		initMends                                 bool
	}{
		{config, `mode: manual, `, ``, "fail approvals", "is not set", true},
		{config, `mode: manual`, `mode: smart`, "warn approvals", "is smart", false},
		{config, ` timeout: 660`, ` timeout: 60`, "warn config", "approvals.timeout to `660`", false},
		{config, `replace: .*`, `replace: ""`, "warn config", "Markdown: not set", true},
		{config, `disabled_toolsets: \[session_search\]`, `disabled_toolsets: []`, "warn config", "session_search in scheduled jobs: on", false},
		{config, `api_server: \[`, `api_server: [no_mcp, `, "fail tools", "no_mcp", false},
		{config, `approvals: \{`, `approvals: {{`, "fail approvals", "cannot read its config.yaml", false},
		{config, `buzz: \{.*`, `other: {command: "true"}`, "fail tools", "not set", true},
		{config, `buzz: \{`, `buzz: {enabled: false, `, "fail tools", "turned off", false},
		{config, `command: "[^"]*"`, `command: "/gone/buzz-hermes-acp"`, "fail tools", "/gone/", true},
		{config, `:\d+/mcp`, `:1/mcp`, "fail tools", ":1/mcp", true},
		{config, `buzz: \{.*`, byURL, "warn tools", "five minutes", false},
		{config, `model: \{provider.*`, ``, "warn model", "names no model", false},
		{config, `api_server: \{extra`, `api_server: {enabled: false, extra`, "warn restart", "turned off by platforms.api_server.enabled", false},
		{dotenv, `\z`, "\nAPI_SERVER_KEY=short\n", "warn restart", "fewer than 16 characters", false},
		{dotenv, token, "another-token-0123456789", "fail tools", "token of another agent", false},
		{dotenv, `\z`, "\nAPI_SERVER_KEY=a-new-key-0123456789\n", "warn restart", "another API key", false},
		{dotenv, `\z`, "\nAPI_SERVER_PORT=1\n", "warn restart", "its files have 1", false},
	} {
		changed(t, m.file, m.pattern, m.replacement, func() {
			check.Lacks(t, p.has(m.problem, m.says), token, "0123456789")
			if m.initMends {
				runInit()
				p.isWell("tools", "config", "approvals")
			}
		})
	}
	p.with("BUZZ_HERMES_API_KEY", "a-new-key-0123456789", func() { p.has("fail hermes-key", hermes.URL(), "unset BUZZ_HERMES_API_KEY") })
	for _, wrong := range []string{strings.Replace(hermes.URL(), "http", "https", 1), hermes.URL() + "/api"} {
		p.with("BUZZ_HERMES_URL", wrong, func() { p.has("fail hermes", wrong, "BUZZ_HERMES_URL="+hermes.URL()+" in the environment") })
	}
	p.with("BUZZ_HERMES_GUEST_URL", hermes.URL()+"/p/guest", func() {
		p.has("fail guests", "set `gateway.multiplex_profiles: true`")
		guest := filepath.Join(hermes.Home(), "profiles", "guest")
		check.NoError(t, cmp.Or(os.MkdirAll(guest, 0o700), os.WriteFile(filepath.Join(guest, "config.yaml"), nil, 0o600)))
		changed(t, config, `\z`, "\ngateway: {multiplex_profiles: true}\n", func() {
			check.Equal(t, "the fix", p.has("fail guests", "has not loaded"), "restart Hermes (`hermes gateway restart`)")
		})
	})
	check.Contains(t, env.MustRun("", "history", "--json", "--env-file", saved).Stdout, `"front":"init"`)

	// A new key and a new token are in both sides' files, and neither side has loaded them.
	env.Vars["BUZZ_HERMES_MCP_TOKEN"] = "a-new-token-0123456789"
	p.with("BUZZ_HERMES_API_KEY", "a-new-key-0123456789", func() {
		changed(t, dotenv, token, token+"\nAPI_SERVER_KEY=a-new-key-0123456789", func() {
			p.with("BUZZ_HERMES_MCP_TOKEN", token, func() { p.has("fail hermes-key", "has not loaded", "hermes gateway restart") })
		})
	})
	env.WriteFile("agent.env", strings.ReplaceAll(env.ReadFile("agent.env"), token, "a-new-token-0123456789"))
	check.NoError(t, os.WriteFile(dotenv, []byte("BUZZ_MCP_TOKEN=a-new-token-0123456789\n"), 0o600))
	check.Contains(t, fmt.Sprint(p.problems()), "another token than its files have now", "does not take BUZZ_HERMES_MCP_TOKEN")
	agent.Stop()
	env.StartRelayMode("--env-file", saved)
	hermes.Kill()
	p.has("fail hermes", hermes.URL(), "connection refused")
	check.NoError(t, hermes.StartAgain())
	p.isWell("tools", "listener")
}

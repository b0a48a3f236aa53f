package hermesneeds

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/localhermes"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/runtime/check"
)

func everything() Wants {
	return Wants{
		API: &APIServer{URL: "http://127.0.0.1:8642", NewKey: "a-new-key-0123456789"}, ApprovalTimeout: 5 * time.Minute, Questions: true, InChannels: true,
		Server: &MCPServer{Name: "buzz", Command: "/opt/my tools/b", BuzzURL: "http://127.0.0.1:8643/mcp", Variable: TokenVariable, Token: "a-token"},
	}
}

func gatewayWith(t *testing.T, config, dotenv string) *localhermes.Gateway {
	dir := t.TempDir()
	check.NoError(t, os.WriteFile(filepath.Join(dir, "config.yaml"), []byte(config), 0o600))
	check.NoError(t, os.WriteFile(filepath.Join(dir, ".env"), []byte(dotenv), 0o600))
	return localhermes.OwnGateway(settings.Values{"HERMES_HOME": dir})
}

// meetAll makes every edit, checks that nothing is left to do, and returns the needs that were someone's choice.
func meetAll(t *testing.T, gateway *localhermes.Gateway, wants Wants) (chosen []Name) {
	t.Helper()
	list := Check(gateway.Config(), wants)
	for _, n := range list.Unmet() {
		if n.Chosen {
			chosen = append(chosen, n.Name)
		}
	}
	check.Must(gateway.Apply(list.Edits(list.Unmet()...)))
	check.Equal(t, "unmet afterwards", len(Check(gateway.Config(), wants).Unmet()), 0)
	return chosen
}

func TestOnlyWrittenValuesCountAsChosenAndTheEditsMeetEveryNeed(t *testing.T) {
	for config, want := range map[string][]Name{
		"":                              nil,
		"approvals:\nmcp_servers: {}\n": nil,
		"approvals: {mode: manual, timeout: 900}":                             nil,
		"platform_hints: {api_server: Be brief}":                              nil,
		"platforms: {api_server: {extra: {key: a-key-in-yaml-0123456789}}}":   nil,
		"approvals: {mode: off, timeout: 60}":                                 {ApprovalMode, ApprovalTimeout},
		"platforms: {api_server: {enabled: false}}":                           {API},
		"mcp_servers:\n  buzz:\n    url: http://127.0.0.1:8643/mcp\n":         {Tools},
		"platform_toolsets: {api_server: [hermes-api-server]}":                {SessionSearch, Questions},
		"platform_toolsets:\n  api_server:\n  - session_search\n  - no_mcp\n": {ToolsAllowed, SessionSearch, Questions},
		"platform_toolsets: {api_server: [clarify, a]}\nmcp_servers: {a: {}}": {ToolsAllowed},
	} {
		check.Equal(t, config, meetAll(t, gatewayWith(t, config, ""), everything()), want)
	}
}

func TestAnEditKeepsWhatWasOnAndWhatWasAdded(t *testing.T) {
	wants := everything()
	wants.Toolsets = []string{"terminal", "session_search", "a_plugin"}
	gateway := gatewayWith(t, "platform_hints: {api_server: 'Say ${HASS_TOKEN}'}", "HASS_TOKEN=private\n")
	meetAll(t, gateway, wants)
	check.Equal(t, "toolsets", gateway.Config().List(toolsetsKey), slices.Concat(usualToolsets(), []string{"a_plugin", "homeassistant", "clarify"}))
	check.Equal(t, "the hint", gateway.Config().Written("platform_hints.api_server.append"), "Say ${HASS_TOKEN}")

	check.Must(gateway.Apply([]localhermes.Edit{{Key: "mcp_servers.buzz.timeout", Value: "9"}}))
	wants.Server.Command = "/usr/bin/b"
	check.Equal(t, "chosen after a move", meetAll(t, gateway, wants), []Name(nil))
	wants.Server.Token = "that-of-a-second-agent"
	check.Equal(t, "chosen for another agent", meetAll(t, gateway, wants), []Name{Tools})
	check.Equal(t, "what was added", gateway.Config().Text("mcp_servers.buzz.timeout"), "9")
}

func TestAListWithoutAShellIsNotWidened(t *testing.T) {
	gateway := gatewayWith(t, "platform_toolsets: {api_server: [hermes-webhook]}", "")
	meetAll(t, gateway, everything())
	check.Equal(t, "toolsets", gateway.Config().List(toolsetsKey), []string{"hermes-webhook", "clarify"})
}

// Hermes takes a job's own toolsets over the list for jobs, and the disabled ones over both.
func TestNoScheduledJobCanNameSessionSearch(t *testing.T) {
	for config, want := range map[string]struct {
		disabled []string
		chosen   []Name
	}{
		"":                                 {disabled: []string{"session_search"}},
		"platform_toolsets: {cron: [web]}": {disabled: []string{"session_search"}},
		"platform_toolsets: {cron: [web, session_search]}":  {[]string{"session_search"}, []Name{JobSearch}},
		"agent: {disabled_toolsets: [session_search]}":      {disabled: []string{"session_search"}},
		"agent:\n  disabled_toolsets:\n  - tts\n  - buzz\n": {[]string{"tts", "session_search"}, []Name{Disabled}},
	} {
		gateway := gatewayWith(t, config, "")
		check.Equal(t, "chosen in "+config, meetAll(t, gateway, everything()), want.chosen)
		check.Equal(t, config, gateway.Config().List("agent.disabled_toolsets"), want.disabled)
	}
}

func TestHermesKeepsSessionSearchInItsTerminalIfThereAreNoChannels(t *testing.T) {
	gateway, wants := gatewayWith(t, "", ""), everything()
	wants.InChannels = false
	meetAll(t, gateway, wants)
	check.Equal(t, "something is disabled", gateway.Config().Has("agent.disabled_toolsets"), false)
}

func TestAKeyIsPutWhereEveryVersionOfHermesReadsIt(t *testing.T) {
	gateway := gatewayWith(t, "gateway: {api_server: {enabled: true, key: a-key-in-yaml-0123456789, port: 9000}}", "")
	meetAll(t, gateway, everything())
	config := gateway.Config()
	check.Equal(t, ".env", []string{config.Variable("API_SERVER_KEY"), config.Variable("API_SERVER_PORT")}, []string{"a-key-in-yaml-0123456789", "9000"})
}

func TestAnAPIServerThatTheEnvTurnsOffIsAChoice(t *testing.T) {
	check.Equal(t, "chosen", meetAll(t, gatewayWith(t, "", "API_SERVER_ENABLED=false\n"), everything()), []Name{API})
}

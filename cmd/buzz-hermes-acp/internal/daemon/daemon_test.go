package daemon

import (
	"fmt"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
)

const (
	token = "0123456789abcdef"
	// remoteHermes keeps the number of workers from depending on this machine.
	remoteHermes = "https://hermes.invalid"
)

func TestServeNeedsOnlyWhatItsEndpointsUse(t *testing.T) {
	key, owner := nostr.GenerateKey().Hex(), nostr.GenerateKey().Public().Npub()
	for name, c := range map[string]struct {
		endpoint settings.Name
		owner    string
		agent    bool
		workers  int
		problem  string
	}{
		"acp":               {endpoint: "BUZZ_HERMES_ACP_TOKEN"},
		"mcp":               {endpoint: settings.MCPToken, agent: true},
		"webhook":           {endpoint: "BUZZ_HERMES_WEBHOOK_TOKEN", owner: owner, agent: true, workers: 6},
		"webhook, no owner": {endpoint: "BUZZ_HERMES_WEBHOOK_TOKEN", problem: "BUZZ_ACP_AGENT_OWNER: is not set"},
	} {
		t.Run(name, func(t *testing.T) {
			config, err := ServeConfig(settings.Source{Env: settings.Values{
				c.endpoint: token, settings.RelayURL: "wss://relay.invalid", settings.PrivateKey: key, settings.Owner: c.owner,
				settings.HermesURL: remoteHermes,
			}})
			if c.problem != "" {
				check.Contains(t, fmt.Sprint(err), c.problem)
				return
			}
			check.NoError(t, err)
			check.Equal(t, "address", config.Endpoints.Listen, settings.DefaultListen)
			check.Equal(t, "has an agent", config.Buzz.Key != nil, c.agent)
			check.Equal(t, "workers", config.workers(), c.workers)
		})
	}
}

func TestRelayListsEveryProblemAndListensOnlyIfAsked(t *testing.T) {
	config, err := RelayConfig(settings.Source{Env: settings.Values{settings.MCPToken: "short", settings.PrivateKey: "no key", settings.HermesURL: remoteHermes}})
	check.Contains(t, fmt.Sprint(err), "BUZZ_HERMES_MCP_TOKEN: ", "BUZZ_PRIVATE_KEY: ", "BUZZ_RELAY_URL: ", "BUZZ_ACP_AGENT_OWNER: ")
	check.Equal(t, "address", config.Endpoints.Listen, "")
	check.Equal(t, "workers", config.workers(), 6)
}

package doctor

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/connection"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/setup"
	"buzz-hermes-acp/runtime/transport"
)

// checkListener checks the relay or serve command of this machine, if the settings give it endpoints.
func checkListener(ctx context.Context, out *results, source settings.Source, client *http.Client) {
	const name = "listener"
	e, err := source.Endpoints()
	if source.Get(settings.ServeURL) != "" { // these two are for that machine
		e.FilesToken, e.ACPToken = "", ""
	}
	if err != nil || e == (settings.Endpoints{}) {
		return
	}
	listen := cmp.Or(e.Listen, setup.SharedListener(source))
	address, command := setup.OwnURL(cmp.Or(listen, settings.DefaultListen)), "serve"
	if inBuzz(source) && listen != "" {
		command = "relay"
	}
	// The address is this machine's own, whatever kind it is.
	health, err := connection.Ask(ctx, transport.NewClient(true), address+"/healthz", "")
	switch {
	case err != nil && inBuzz(source) && listen == "":
		out.add(name, warned, "nothing answers at "+address+", and relay opens no endpoint while "+string(settings.Listen)+" is not set",
			"set "+string(settings.Listen)+"="+settings.DefaultListen+", or "+runAdvice(source, command))
	case err != nil:
		out.add(name, warned, fmt.Sprintf("%s is not running: nothing answers at %s (%v)", command, address, err), "start its service, or "+runAdvice(source, command))
	case health.Status == http.StatusServiceUnavailable:
		out.add(name, failed, fmt.Sprintf("%s at %s is not well: %.200s", command, address, health.Text), "read its log")
	case health != connection.Healthy():
		out.add(name, failed, fmt.Sprintf("another program answers at %s (HTTP %d)", address, health.Status), "give "+string(settings.Listen)+" a free port, and "+runAdvice(source, "init"))
	default:
		if stale := staleTokens(ctx, client, address, e); stale != nil {
			out.add(name, failed, "the process at "+address+" does not take "+strings.Join(stale, " or ")+", so it runs with other settings",
				"restart "+command+" or its service. If that process is another agent, run both with `relay --all`, or give "+string(settings.Listen)+" a free port")
		} else {
			out.add(name, passed, "this program answers at "+address, "")
		}
	}
}

// staleTokens returns the names of the tokens that a listener refuses. None of its requests does anything.
func staleTokens(ctx context.Context, client *http.Client, address string, e settings.Endpoints) (names []string) {
	for _, endpoint := range []struct {
		name        settings.Name
		path, token string
	}{{settings.MCPToken, "/mcp", e.MCPToken}, {settings.FilesToken, "/files", e.FilesToken}, {settings.ACPToken, "/acp", e.ACPToken}} {
		if endpoint.token == "" {
			continue
		}
		reply, _ := connection.Ask(ctx, client, address+endpoint.path, endpoint.token) // no reply is no refusal
		if reply.Status == http.StatusUnauthorized || reply.Status == http.StatusNotFound && strings.Contains(reply.Text, "disabled") {
			names = append(names, string(endpoint.name))
		}
	}
	return names
}

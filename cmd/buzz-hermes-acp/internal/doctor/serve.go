package doctor

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/connection"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/localhermes"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/setup"
	"buzz-hermes-acp/runtime/transport"
)

// checkServe checks the serve command on Hermes's machine, and the files and projects that pass through it.
func (d *doctor) checkServe(ctx context.Context) {
	core := d.app.Core
	if address := cmp.Or(core.Files.ServeURL, core.Link.URL); address != "" {
		// A proxy need not pass this route on, so any reply will do.
		if _, err := connection.Ask(ctx, d.app.HTTP, address+"/healthz", ""); err != nil {
			d.add("serve", failed, fmt.Sprintf("nothing answers at %s (%v), so no files or projects pass", address, err),
				"start `"+settings.Program+" serve` on Hermes's machine and any tunnel to it, or correct "+string(settings.ServeURL))
			return
		}
	}
	d.checkFiles(ctx)
	d.checkLink(ctx)
}

func (d *doctor) checkLink(ctx context.Context) {
	const name, steps = "project", "run `" + settings.Program + " init --serve` on Hermes's machine, and give the lines that it prints to init here"
	link := d.app.Core.Link
	if link.URL == "" {
		if d.app.Core.Provider == nil && d.local.Place == localhermes.Elsewhere && !d.inBuzz() {
			d.add(name, skipped, "Hermes is on another machine, and cannot work on an editor's project; for that, "+steps, "")
		}
	} else if err := connection.CheckLink(ctx, d.app.HTTP, link); err != nil {
		d.add(name, failed, fmt.Sprintf("serve at %s takes no project: %v", link.URL, err), steps+". Any proxy between them must pass on /project")
	} else {
		d.add(name, passed, "serve at "+link.URL+" takes an editor's project", "")
	}
}

// checkListener checks the relay or serve command of this machine, if the settings give it endpoints.
func (d *doctor) checkListener(ctx context.Context) {
	const name = "listener"
	s := d.app.Source
	e, err := s.Endpoints()
	if s.Get(settings.ServeURL) != "" { // these two are for that machine
		e.FilesToken, e.ACPToken = "", ""
	}
	if err != nil || e == (settings.Endpoints{}) {
		return
	}
	listen := cmp.Or(e.Listen, setup.SharedListener(s))
	address, command := setup.OwnURL(cmp.Or(listen, settings.DefaultListen)), "serve"
	if d.inBuzz() && listen != "" {
		command = "relay"
	}
	// The address is this machine's own, whatever kind it is.
	health, err := connection.Ask(ctx, transport.NewClient(true), address+"/healthz", "")
	switch {
	case err != nil && d.inBuzz() && listen == "":
		d.add(name, warned, "nothing answers at "+address+", and relay opens no endpoint while "+string(settings.Listen)+" is not set",
			"set "+string(settings.Listen)+"="+settings.DefaultListen+", or "+d.run(command))
	case err != nil:
		d.add(name, warned, fmt.Sprintf("%s is not running: nothing answers at %s (%v)", command, address, err), "start its service, or "+d.run(command))
	case health.Status == http.StatusServiceUnavailable:
		d.add(name, failed, fmt.Sprintf("%s at %s is not well: %.200s", command, address, health.Text), "read its log")
	case health != connection.Healthy():
		d.add(name, failed, fmt.Sprintf("another program answers at %s (HTTP %d)", address, health.Status), "give "+string(settings.Listen)+" a free port, and "+d.run("init"))
	default:
		if stale := d.staleTokens(ctx, address, e); stale != nil {
			d.add(name, failed, "the process at "+address+" does not take "+strings.Join(stale, " or ")+", so it runs with other settings",
				"restart "+command+" or its service. If that process is another agent, run both with `relay --all`, or give "+string(settings.Listen)+" a free port")
		} else {
			d.add(name, passed, "this program answers at "+address, "")
		}
	}
}

// staleTokens returns the names of the tokens that a listener refuses. None of its requests does anything.
func (d *doctor) staleTokens(ctx context.Context, address string, e settings.Endpoints) (names []string) {
	for _, endpoint := range []struct {
		name        settings.Name
		path, token string
	}{{settings.MCPToken, "/mcp", e.MCPToken}, {settings.FilesToken, "/files", e.FilesToken}, {settings.ACPToken, "/acp", e.ACPToken}} {
		if endpoint.token == "" {
			continue
		}
		reply, _ := connection.Ask(ctx, d.app.HTTP, address+endpoint.path, endpoint.token) // no reply is no refusal
		if reply.Status == http.StatusUnauthorized || reply.Status == http.StatusNotFound && strings.Contains(reply.Text, "disabled") {
			names = append(names, string(endpoint.name))
		}
	}
	return names
}

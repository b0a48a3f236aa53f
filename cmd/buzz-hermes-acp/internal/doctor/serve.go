package doctor

import (
	"cmp"
	"context"
	"fmt"
	"net/http"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/connection"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/localhermes"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/runtime/exchange"
)

// serveChecks checks the serve command on Hermes's machine, and the files and projects that pass through it.
type serveChecks struct {
	out    *results
	source settings.Source
	core   settings.Core
	local  localhermes.Hermes
	client *http.Client
	store  exchange.Store // nil if no exchange is set
}

func (c serveChecks) check(ctx context.Context) {
	if address := cmp.Or(c.core.Files.ServeURL, c.core.Link.URL); address != "" {
		// A proxy need not pass this route on, so any reply will do.
		if _, err := connection.Ask(ctx, c.client, address+"/healthz", ""); err != nil {
			c.out.add("serve", failed, fmt.Sprintf("nothing answers at %s (%v), so no files or projects pass", address, err),
				"start `"+settings.Program+" serve` on Hermes's machine and any tunnel to it, or correct "+string(settings.ServeURL))
			return
		}
	}
	c.checkFiles(ctx)
	c.checkLink(ctx)
}

func (c serveChecks) checkLink(ctx context.Context) {
	const name, steps = "project", "run `" + settings.Program + " init --serve` on Hermes's machine, and give the lines that it prints to init here"
	link := c.core.Link
	if link.URL == "" {
		if c.core.Provider == nil && c.local.Place == localhermes.Elsewhere && !inBuzz(c.source) {
			c.out.add(name, skipped, "Hermes is on another machine, and cannot work on an editor's project; for that, "+steps, "")
		}
	} else if err := connection.CheckLink(ctx, c.client, link); err != nil {
		c.out.add(name, failed, fmt.Sprintf("serve at %s takes no project: %v", link.URL, err), steps+". Any proxy between them must pass on /project")
	} else {
		c.out.add(name, passed, "serve at "+link.URL+" takes an editor's project", "")
	}
}

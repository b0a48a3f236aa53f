package main

import (
	"cmp"
	"errors"
	"log/slog"

	"github.com/spf13/cobra"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/settings"
)

func newServe(a *app) *cobra.Command {
	return command("serve", "Open only the HTTP doors: /webhook, /acp and /mcp", 0, func([]string) error { return runServe(a) })
}

func runServe(a *app) error {
	var d daemon
	if err := a.start(slog.LevelInfo, func() error {
		err := d.readDoors(a)
		if d.doors.WebhookToken != "" || d.doors.MCPToken != "" {
			err = errors.Join(err, d.readBuzz(a, d.doors.WebhookToken != ""))
		}
		return err
	}); err != nil {
		return err
	}
	if cmp.Or(d.doors.WebhookToken, d.doors.ACPToken, d.doors.MCPToken) == "" {
		a.log.Warn("every door is shut; set BUZZ_HERMES_WEBHOOK_TOKEN, BUZZ_HERMES_ACP_TOKEN or BUZZ_HERMES_MCP_TOKEN to open one")
	}
	d.doors.Listen = cmp.Or(d.doors.Listen, settings.DefaultListen)
	return d.run(a)
}

package main

import (
	"cmp"
	"log/slog"

	"github.com/spf13/cobra"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/daemon"
)

func newServe(a *app.App) *cobra.Command {
	cmd := command("serve", "Open only the HTTP endpoints: /webhook, /acp, /mcp, /files and /processes", 0, func([]string) error { return runServe(a) })
	cmd.Long = cmd.Short + ".\n\nRun it on Hermes's machine when the agent or your editor is on another; `init --serve` sets that up.\n" +
		"Each endpoint is open only if its token is set."
	return cmd
}

func runServe(a *app.App) error {
	var config daemon.Config
	err := a.Start(slog.LevelInfo, func() (err error) {
		config, err = daemon.ServeConfig(a.Source)
		return err
	})
	if err != nil {
		return err
	}
	if e := config.Endpoints; cmp.Or(e.WebhookToken, e.ACPToken, e.MCPToken, e.FilesToken) == "" {
		a.Log.Warn("every endpoint is disabled; run `" + program + " init --serve`, or set BUZZ_HERMES_WEBHOOK_TOKEN, BUZZ_HERMES_ACP_TOKEN, BUZZ_HERMES_MCP_TOKEN or BUZZ_HERMES_FILES_TOKEN to enable one")
	}
	return daemon.Run(untilStopped(), a, config)
}

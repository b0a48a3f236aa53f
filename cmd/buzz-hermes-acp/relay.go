package main

import (
	"log/slog"

	"github.com/spf13/cobra"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/daemon"
)

func newRelay(a *app.App) *cobra.Command {
	cmd := command("relay", "Join the relay directly, with no harness", 0, func([]string) error { return runRelay(a) })
	cmd.Long = cmd.Short + ".\n\nIt answers until it is stopped, and picks up unfinished work at its next start. Run `init` first."
	return cmd
}

func runRelay(a *app.App) error {
	var config daemon.Config
	err := a.Start(slog.LevelInfo, func() (err error) {
		config, err = daemon.RelayConfig(a.Source)
		return err
	})
	if err != nil {
		return err
	}
	return daemon.Run(untilStopped(), a, config)
}

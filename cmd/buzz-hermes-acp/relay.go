package main

import (
	"log/slog"

	"github.com/spf13/cobra"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/daemon"
)

func newRelay(a *app.App) *cobra.Command {
	var all bool
	cmd := command("relay", "Run the agent in Buzz, connected to its server (the relay)", 0, func([]string) error {
		if all {
			return runAllAgents(a)
		}
		return runRelay(a)
	})
	cmd.Long = cmd.Short + ".\n\nIt answers until it is stopped, and picks up unfinished work at its next start. Run `init` first."
	cmd.SuggestFor = []string{"start", "run", "daemon"}
	cmd.Flags().BoolVar(&all, "all", false, "run every saved agent in this process")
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

func runAllAgents(a *app.App) error {
	if a.AgentFlag != nil {
		return app.Usagef("--all runs every agent, and --agent only one; choose one of them")
	}
	// The process needs only a log. Whatever is wrong with these settings is the default agent's to report.
	_ = a.Load()
	_ = a.Configure(slog.LevelInfo)
	return daemon.RunAll(untilStopped(), a)
}

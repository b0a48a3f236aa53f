package main

import (
	"errors"
	"log/slog"

	"github.com/spf13/cobra"
)

func newRelay(a *app) *cobra.Command {
	cmd := command("relay", "Join the relay directly, with no harness", 0, func([]string) error { return runRelay(a) })
	cmd.Long = cmd.Short + ".\n\nIt answers until it is stopped, and picks up unfinished work at its next start. Run `init` first."
	return cmd
}

func runRelay(a *app) error {
	var d daemon
	if err := a.start(slog.LevelInfo, func() error { return errors.Join(d.readDoors(a), d.readBuzz(a, true)) }); err != nil {
		return err
	}
	d.live = true
	return d.run(a)
}

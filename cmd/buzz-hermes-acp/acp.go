package main

import (
	"fmt"
	"log/slog"
	"os"

	"github.com/spf13/cobra"

	"buzz-hermes-acp/acp"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/acpserver"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/terminal"
)

func newACP(a *app.App) *cobra.Command {
	cmd := command("acp", "Serve ACP on stdio, for buzz-acp or an editor (the default)", 0, func([]string) error { return runACP(a) })
	cmd.Long = cmd.Short + ".\n\nACP is the Agent Client Protocol. An editor starts this command by itself; `init --editors` prints its entry."
	// An editor's terminal login adds "init" to the arguments that it starts us with.
	login := newInit(a)
	login.Hidden = true
	cmd.AddCommand(login)
	return cmd
}

func runACP(a *app.App) error {
	if err := a.Start(slog.LevelWarn); err != nil {
		return err
	}
	ctx := untilStopped()
	agent := acpserver.NewHarnessAgent(a)
	defer agent.Close()
	opts := acpserver.Local(a)
	opts.Buzz, opts.OnHarness = agent, agent.HarnessConnected
	if terminal.IsTerminal(os.Stdin) {
		fmt.Fprintf(os.Stderr, "Serving ACP on stdio, for buzz-acp or an editor. For other commands, see `%s --help`.\n", program)
	}
	return acp.Serve(ctx, os.Stdin, os.Stdout, opts)
}

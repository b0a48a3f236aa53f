package main

import (
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/status"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/terminal"
)

type statusCommand struct {
	All, JSON, Retry bool
	Discard          []int64
}

func newStatus(a *app.App) *cobra.Command {
	var c statusCommand
	cmd := command("status", "Show what is running, waiting, scheduled or undelivered", 0, func([]string) error { return c.run(a) })
	cmd.Long = cmd.Short + ".\n\nIt shows the configured agent or, if no key and relay are set, every agent with state here."
	cmd.Flags().BoolVar(&c.All, "all", false, "take in every agent with state here, even if one is configured")
	cmd.Flags().BoolVar(&c.JSON, "json", false, "print JSON")
	cmd.Flags().BoolVar(&c.Retry, "retry", false, "have the agent send every undelivered message again, refused ones too")
	cmd.Flags().Int64SliceVar(&c.Discard, "discard", nil, "delete the undelivered message with this `NUMBER`")
	return cmd
}

// agentDirs starts the app, and returns the state directories of the agents to show, and the remaining ones.
func agentDirs(a *app.App, all bool) (chosen, others []string, err error) {
	if err := a.StartForPerson(); err != nil {
		return nil, nil, err
	}
	var configured settings.Buzz
	if !all {
		configured, _ = a.Source.Buzz(false) // without a key and a relay, every agent is shown
	}
	return status.Dirs(a.Core.StateDir, configured)
}

func (c statusCommand) run(a *app.App) error {
	dirs, others, err := agentDirs(a, c.All)
	if err != nil {
		return err
	}
	all, err := status.Read(dirs...)
	if err != nil {
		return err
	}
	if err := status.Amend(all, c.Discard, c.Retry); err != nil {
		return err
	}
	if slices.ContainsFunc(others, status.HasUnfinished) {
		defer fmt.Fprintln(os.Stderr, "Another agent with state here has unfinished work, which --all shows.")
	}
	if c.JSON {
		return printJSON(all)
	}
	all = slices.DeleteFunc(all, status.Agent.Idle)
	if len(all) == 0 {
		fmt.Println("Nothing is running, waiting or undelivered.")
	}
	for _, s := range all {
		fmt.Print(terminal.Safe(s.String()))
	}
	return nil
}

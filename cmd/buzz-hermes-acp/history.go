package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/history"
)

type historyCommand struct {
	history.Query
	All, JSON, CSV bool
}

func newHistory(a *app.App) *cobra.Command {
	var c historyCommand
	cmd := command("history", "Show the turns and approvals of the last 90 days", 0, func([]string) error { return c.run(a) })
	cmd.Long = cmd.Short + ".\n\nIt includes those of editors and terminals.\n" + whichAgents
	cmd.SuggestFor = []string{"log", "logs", "usage"}
	cmd.Flags().Func("since", "show only what began after this `TIME`, such as 36h, 7d or 2027-01-01", func(text string) (err error) {
		c.Since, err = history.ParseSince(text, time.Now())
		return err
	})
	cmd.Flags().Func("by", "print totals by `GROUP`: person or channel", func(text string) (err error) {
		c.By, err = history.ParseGrouping(text)
		return err
	})
	cmd.Flags().BoolVar(&c.All, "all", false, allAgentsUsage)
	cmd.Flags().BoolVar(&c.JSON, "json", false, "print JSON, one object a line")
	cmd.Flags().BoolVar(&c.CSV, "csv", false, "print CSV")
	return cmd
}

func (c historyCommand) run(a *app.App) error {
	switch {
	case c.JSON && c.CSV:
		return app.Usagef("--json and --csv do not go together")
	case c.JSON:
		c.Format = history.JSON
	case c.CSV:
		c.Format = history.CSV
	}
	dirs, err := findState(a, c.All)
	if err != nil {
		return err
	}
	if a.AgentFlag != nil && !c.All {
		own := filepath.Base(a.SessionStore().Dir())
		dirs.Sessions = slices.DeleteFunc(dirs.Sessions, func(dir string) bool { return filepath.Base(dir) != own })
	}
	c.Dirs, c.ShowAgent = slices.Concat(dirs.Agents, dirs.Sessions), len(dirs.Agents) > 1
	found, err := history.Write(os.Stdout, c.Query)
	if errors.Is(err, syscall.EPIPE) { // as after `| head`
		return nil
	} else if err != nil {
		return err
	}
	if !found && c.Format == history.Table {
		fmt.Println("No turns or approvals are recorded for that time.")
	}
	if history.HasEntries(dirs.OtherAgents, c.Since) {
		fmt.Fprintln(os.Stderr, "Another agent on this machine has turns too, which --all shows.")
	}
	return nil
}

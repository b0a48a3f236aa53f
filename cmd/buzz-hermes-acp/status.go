package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/service"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/status"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/terminal"
)

// The help that status and history share.
const (
	whichAgents = "It shows the agent whose key and relay the settings name. Without those, as when buzz-acp holds\n" +
		"the key, it shows every agent that has run as this user. For the service, run it with sudo."
	allAgentsUsage = "show the other agents too"
)

type statusCommand struct {
	All, JSON, Retry bool
	Discard          []int64
}

func newStatus(a *app.App) *cobra.Command {
	var c statusCommand
	cmd := command("status", "Show what is running, waiting, scheduled or undelivered", 0, func([]string) error { return c.run(a) })
	cmd.Long = cmd.Short + ".\n\n" + whichAgents
	cmd.Flags().BoolVar(&c.All, "all", false, allAgentsUsage)
	cmd.Flags().BoolVar(&c.JSON, "json", false, "print JSON")
	cmd.Flags().BoolVar(&c.Retry, "retry", false, "have the agent send every undelivered message again, refused ones too")
	cmd.Flags().Func("discard", "delete the undelivered message with this `NUMBER`; may be repeated", c.addDiscards)
	return cmd
}

// addDiscards takes numbers with commas between them.
func (c *statusCommand) addDiscards(text string) error {
	for word := range strings.SplitSeq(text, ",") {
		number, err := strconv.ParseInt(word, 10, 64)
		if err != nil {
			return errors.New("give the number that `status` shows after \"Undelivered\"")
		}
		c.Discard = append(c.Discard, number)
	}
	return nil
}

// findState starts the app, and returns the state directories to show.
func findState(a *app.App, all bool) (status.Dirs, error) {
	if err := a.StartForPerson(); err != nil {
		return status.Dirs{}, err
	}
	dirs, err := status.Find(a, service.Installed("/"), all)
	if dirs.HidesService {
		fmt.Fprintln(os.Stderr, "This leaves out the installed service, which has other settings. To see its work, run the command with sudo.")
	}
	return dirs, err
}

func (c statusCommand) run(a *app.App) error {
	dirs, err := findState(a, c.All)
	if err != nil {
		return err
	}
	all, err := status.Read(dirs.Agents...)
	if err != nil {
		return err
	}
	if err := status.Amend(all, c.Discard, c.Retry); err != nil {
		return err
	}
	if slices.ContainsFunc(dirs.OtherAgents, status.HasUnfinished) {
		defer fmt.Fprintln(os.Stderr, "Another agent on this machine has unfinished work, which --all shows.")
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

package main

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/terminal"
	"buzz-hermes-acp/runtime/buzz"
	"buzz-hermes-acp/runtime/store"
)

type statusCommand struct {
	All, JSON, Retry bool
	Discard          []int64
}

func newStatus(a *app) *cobra.Command {
	var c statusCommand
	cmd := command("status", "Show what is running, waiting or undelivered", 0, func([]string) error { return c.run(a) })
	cmd.Long = cmd.Short + ".\n\nIt shows the configured agent or, if no key and relay are set, every agent with state here."
	cmd.Flags().BoolVar(&c.All, "all", false, "take in every agent with state here, even if one is configured")
	cmd.Flags().BoolVar(&c.JSON, "json", false, "print JSON")
	cmd.Flags().BoolVar(&c.Retry, "retry", false, "have the next sweep send every undelivered message again, refused ones too")
	cmd.Flags().Int64SliceVar(&c.Discard, "discard", nil, "delete the undelivered message with this `NUMBER`")
	return cmd
}

type agentStatus struct {
	State string `json:"state"`
	buzz.Status
}

func (c statusCommand) run(a *app) error {
	if err := a.start(slog.LevelWarn); err != nil {
		return err
	}
	dirs, others, err := c.agentStates(a)
	if err != nil {
		return err
	}
	all := []agentStatus{}
	for _, dir := range dirs {
		status, err := readStatus(dir)
		if err != nil {
			return err
		}
		all = append(all, status)
	}
	if all, err = c.amend(all); err != nil {
		return err
	}
	if slices.ContainsFunc(others, hasUnfinished) {
		defer fmt.Fprintln(os.Stderr, "Another agent with state here has unfinished work, which --all shows.")
	}
	if c.JSON {
		return printJSON(all)
	}
	all = slices.DeleteFunc(all, agentStatus.idle)
	if len(all) == 0 {
		fmt.Println("Nothing is running, waiting or undelivered.")
	}
	for _, s := range all {
		fmt.Print(terminal.Safe(s.String()))
	}
	return nil
}

// agentStates returns the state directories that were asked for, and those of the other agents.
// It works without a key, since under Desktop the user's shell has none.
func (c statusCommand) agentStates(a *app) (chosen, others []string, err error) {
	entries, err := os.ReadDir(a.core.StateDir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, nil, err
	}
	var dirs []string
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), "agent-") {
			dirs = append(dirs, filepath.Join(a.core.StateDir, entry.Name()))
		}
	}
	s, _ := a.source.Buzz(false)
	if c.All || s.Key == nil || s.RelayURL == "" {
		return dirs, nil, nil
	}
	own := filepath.Join(a.core.StateDir, buzz.StateName(s.Key.Public(), s.RelayURL))
	return []string{own}, slices.DeleteFunc(dirs, func(dir string) bool { return dir == own }), nil
}

// hasUnfinished is false for a state that cannot be read, which doctor reports.
func hasUnfinished(dir string) bool {
	status, err := readStatus(dir)
	return err == nil && !status.idle()
}

func readStatus(dir string) (agentStatus, error) {
	db := store.New(dir)
	defer db.Close()
	status, err := buzz.ReadStatus(db)
	return agentStatus{dir, status}, err
}

func (s agentStatus) idle() bool { return len(s.Work)+len(s.Undelivered) == 0 }

// amend carries out --retry and --discard, and returns the status after them.
func (c statusCommand) amend(all []agentStatus) ([]agentStatus, error) {
	for _, number := range c.Discard {
		holders := slices.DeleteFunc(slices.Clone(all), func(s agentStatus) bool { return !s.holds(number) })
		if len(holders) != 1 {
			return nil, usagef("%d agents here have an undelivered message number %d; it must be exactly one", len(holders), number)
		}
	}
	for i, s := range all {
		if len(s.Undelivered) == 0 || !c.Retry && len(c.Discard) == 0 {
			continue
		}
		db := store.New(s.State)
		defer db.Close()
		err := db.Write(func(tx *store.Tx) {
			for _, number := range c.Discard {
				if s.holds(number) {
					tx.DeleteLetter(number)
				}
			}
			if c.Retry {
				tx.RetryLetters()
			}
		})
		if err == nil {
			all[i].Status, err = buzz.ReadStatus(db)
		}
		if err != nil {
			return nil, err
		}
	}
	return all, nil
}

func (s agentStatus) holds(number int64) bool {
	return slices.ContainsFunc(s.Undelivered, func(u buzz.Undelivered) bool { return u.Number == number })
}

func (s agentStatus) String() string {
	var out strings.Builder
	entry := func(heading string, since time.Time, place buzz.Place, text string) {
		fmt.Fprintf(&out, "\n%s, for %s, in channel %s", heading, time.Since(since).Round(time.Second), place.Channel)
		if place.Thread.Root != "" {
			fmt.Fprintf(&out, ", thread %s", place.Thread.Root)
		}
		fmt.Fprintf(&out, "\n    %s\n", strings.ReplaceAll(text, "\n", "\n    "))
	}
	fmt.Fprintf(&out, "State: %s\n", s.State)
	for _, w := range s.Work {
		heading := "Waiting"
		if w.Running {
			heading = strings.TrimSpace("Running " + string(w.Run))
		}
		entry(heading, w.Since, w.Place, w.Text)
	}
	for _, u := range s.Undelivered {
		state := "waits"
		if u.Refused {
			state = "refused"
		}
		entry(fmt.Sprintf("Undelivered %d (%s)", u.Number, strings.TrimSuffix(state+": "+u.Problem, ": ")), u.Since, u.Place, u.Text)
	}
	return out.String()
}

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/terminal"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/terminal/styled"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/terminal/table"
	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/textutil"
)

const (
	defaultSessionLimit = 20
	// maxSessionTitle is the widest that the table's column of titles is, and maxSessionField bounds the others.
	maxSessionTitle, maxSessionField = 40, 500
)

type sessionsCommand struct {
	All, JSON bool
}

// sessionRow is one entry of `sessions --json`. Scripts rely on its fields.
type sessionRow struct {
	ID        string    `json:"id"`
	Title     string    `json:"title"`
	Directory string    `json:"directory"`
	UpdatedAt time.Time `json:"updated_at"`
}

func newSessions(a *app.App) *cobra.Command {
	var c sessionsCommand
	cmd := command("sessions", "List the sessions of editors and terminals, newest first", 0, func([]string) error {
		if err := c.run(a); !errors.Is(err, syscall.EPIPE) { // as after `| head`
			return err
		}
		return nil
	})
	cmd.Long = cmd.Short + ".\n\n`chat --session-id ID` continues one."
	cmd.Flags().BoolVar(&c.All, "all", false, fmt.Sprintf("list all of them, and not only the newest %d", defaultSessionLimit))
	cmd.Flags().BoolVar(&c.JSON, "json", false, "print all of them as a JSON array")
	return cmd
}

func (c sessionsCommand) run(a *app.App) error {
	if err := a.StartForPerson(); err != nil {
		return err
	}
	all := c.All || c.JSON
	rows, err := listSessions(a.SessionRuntime(), all)
	switch {
	case err != nil:
		return err
	case c.JSON:
		return printJSON(rows)
	case len(rows) == 0:
		_, err := fmt.Println("There are no sessions yet.")
		return err
	case !all && len(rows) > defaultSessionLimit:
		rows = rows[:defaultSessionLimit]
		defer fmt.Fprintln(os.Stderr, "There are older ones too, which --all lists.")
	}
	return printSessions(rows)
}

// listSessions returns the first page, or all of them.
func listSessions(rt *runtime.Runtime, all bool) ([]sessionRow, error) {
	rows := []sessionRow{}
	for cursor := ""; ; {
		page, next, err := rt.Sessions.List(context.Background(), "", cursor)
		for _, s := range page {
			rows = append(rows, sessionRow{terminal.Safe(string(s.ID)), terminal.Safe(s.Title), terminal.Safe(s.Cwd), s.UpdatedAt.UTC().Truncate(time.Second)})
		}
		if cursor = next; err != nil || next == "" || !all {
			return rows, err
		}
	}
}

func printSessions(rows []sessionRow) error {
	out := table.New(os.Stdout, []table.Column{{Name: "ID"}, {Name: "UPDATED"}, {Name: "TITLE"}, {Name: "DIRECTORY"}})
	for _, s := range rows {
		title := styled.Text(textutil.OneLine(s.Title, maxSessionField), styled.Plain).Shorten(maxSessionTitle).String()
		if err := out.Add([]string{s.ID, s.UpdatedAt.Local().Format("2006-01-02 15:04"), title, textutil.OneLine(s.Directory, maxSessionField)}); err != nil {
			return err
		}
	}
	return out.Flush()
}

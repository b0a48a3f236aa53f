package main

import (
	"os"

	"github.com/spf13/cobra"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/doctor"
)

type doctorCommand struct{ JSON bool }

func newDoctor(a *app.App) *cobra.Command {
	var c doctorCommand
	cmd := command("doctor", "Check the set-up, and say how to fix what is wrong", 0, func([]string) error { return c.run(a) })
	cmd.Long = cmd.Short + ".\n\nIt exits with 1 if a check fails. It changes nothing, and does not call the model. Hermes's own\nsettings are checked on its machine, and those of a service with sudo."
	cmd.SuggestFor = []string{"check", "test"}
	cmd.Flags().BoolVar(&c.JSON, "json", false, "print JSON")
	return cmd
}

func (c doctorCommand) run(a *app.App) error {
	report := doctor.Diagnose(untilStopped(), a)
	if !c.JSON {
		report.Print(os.Stdout)
	} else if err := printJSON(report); err != nil {
		return err
	}
	if !report.OK {
		return exitError{code: exitFailure}
	}
	return nil
}

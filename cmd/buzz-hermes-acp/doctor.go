package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/settings"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/terminal"
	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz"
	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/skills"
)

// checkLimit bounds each call that doctor makes.
const checkLimit = 8 * time.Second

type doctorCommand struct{ JSON bool }

func newDoctor(a *app) *cobra.Command {
	var c doctorCommand
	cmd := command("doctor", "Check the set-up, and say how to fix what is wrong", 0, func([]string) error { return c.run(a) })
	cmd.Long = cmd.Short + ".\n\nIt exits with 1 if a check fails. It posts nothing and runs no turn."
	cmd.Flags().BoolVar(&c.JSON, "json", false, "print JSON")
	return cmd
}

type verdict string

const (
	passed  verdict = "ok"
	warned  verdict = "warn"
	failed  verdict = "fail"
	skipped verdict = "skip"
)

type finding struct {
	Name   string  `json:"name"`
	Status verdict `json:"status"`
	Detail string  `json:"detail"`
	Fix    string  `json:"fix,omitempty"`
}

type report struct {
	OK     bool      `json:"ok"`
	Checks []finding `json:"checks"`
}

type doctor struct {
	*app
	report
}

func (d *doctor) add(name string, status verdict, detail, fix string) {
	d.OK = d.OK && status != failed
	d.Checks = append(d.Checks, finding{name, status, d.secrets.Mask(detail), d.secrets.Mask(fix)})
}

func (c doctorCommand) run(a *app) error {
	d := &doctor{app: a, report: report{OK: true}}
	d.examine(untilStopped())
	if c.JSON {
		if err := printJSON(d.report); err != nil {
			return err
		}
	} else {
		for _, f := range d.Checks {
			fmt.Printf("%-4s  %-10s  %s\n", f.Status, f.Name, terminal.Safe(f.Detail))
			if f.Fix != "" {
				fmt.Printf("%18sFix: %s\n", "", terminal.Safe(f.Fix))
			}
		}
	}
	if !d.OK {
		return exitError{code: exitFailure}
	}
	return nil
}

func (d *doctor) examine(ctx context.Context) {
	if err := d.load(); err != nil {
		d.checkSettings(err) // any other check would be of defaults that nobody chose
		return
	}
	coreErr := d.configure(noLog)
	var s daemon
	inBuzz := d.source.Get(settings.RelayURL) != ""
	problems := errors.Join(coreErr, s.readDoors(d.app))
	if inBuzz {
		problems = errors.Join(problems, s.readBuzz(d.app, false))
	}
	tagProblem := d.checkSettings(problems)
	if coreErr == nil {
		d.checkBackend(ctx)
		d.checkSkills()
		d.checkState()
	} else {
		d.add("hermes", skipped, "it and the state are checked once the settings are right", "")
	}
	switch {
	case !inBuzz:
		d.add("relay", skipped, "BUZZ_RELAY_URL is not set, which is right for an editor and under buzz-acp", "")
	case s.buzz.Key == nil || s.buzz.RelayURL == "":
		d.add("relay", skipped, "the key or the relay's URL is not usable", "")
	default:
		d.checkOwner(s, tagProblem)
		d.checkRelay(ctx, s)
		if coreErr == nil {
			d.checkKeyPrivacy(s.buzz)
		}
	}
}

// checkSettings returns the problem with the owner tag, which has a check of its own.
func (d *doctor) checkSettings(problems error) (tagProblem string) {
	clean := true
	if problems != nil {
		for line := range strings.SplitSeq(problems.Error(), "\n") {
			if line = strings.TrimPrefix(line, "config: "); strings.HasPrefix(line, string(settings.AuthTag)) {
				tagProblem = line
				continue
			}
			clean = false
			d.add("settings", failed, line, "correct it in the environment or in "+d.source.File)
		}
	}
	for _, name := range d.source.Unknown() {
		d.add("settings", warned, string(name)+" is not a setting", "check its spelling against docs/settings.md")
	}
	if clean {
		d.add("settings", passed, fmt.Sprintf("%d saved in %s", len(d.source.Saved), d.source.File), "")
	}
	return tagProblem
}

func (d *doctor) checkBackend(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, checkLimit)
	defer cancel()
	if d.core.Provider != nil {
		if _, err := d.sessions().Catalog(ctx); err != nil {
			d.add("provider", failed, runtime.Explain(err), "check BUZZ_AGENT_BASE_URL and the provider's key")
		} else {
			d.add("provider", passed, fmt.Sprintf("%s answers; the model is %s", d.core.Provider.BaseURL, d.core.Provider.Model), "")
			d.checkChoice(ctx)
		}
		return
	}
	server, err := d.hermes().Describe(ctx)
	switch {
	case errors.Is(err, runtime.ErrUnauthorized) && d.core.KeyWithheld:
		d.add("hermes-key", failed, "the saved key is for another URL, and is not sent to "+d.core.HermesURL, "set BUZZ_HERMES_API_KEY beside BUZZ_HERMES_URL")
	case errors.Is(err, runtime.ErrUnauthorized):
		d.add("hermes-key", failed, "Hermes at "+d.core.HermesURL+" refuses the API key", "set BUZZ_HERMES_API_KEY to the API_SERVER_KEY in Hermes's .env")
	case err != nil:
		d.add("hermes", failed, runtime.Explain(err), "start `hermes gateway run` with API_SERVER_ENABLED=true, or correct BUZZ_HERMES_URL; `"+program+" init` prints the lines")
	case !server.Runs || !server.Approvals:
		d.add("hermes", warned, "Hermes "+server.Version+" answers, but cannot ask for approvals or be picked up after a crash", "upgrade Hermes to 0.18 or later")
	default:
		d.add("hermes", passed, fmt.Sprintf("Hermes %s at %s has runs and approvals; steering: %s; idempotency keys: %s",
			server.Version, d.core.HermesURL, yesNo(server.Steering), yesNo(server.Idempotency)), "")
	}
	if err == nil {
		d.checkChoice(ctx)
	}
}

// checkChoice only warns of an effort, since turns run without it.
func (d *doctor) checkChoice(ctx context.Context) {
	session := d.sessions().NewSession(runtime.SessionOptions{})
	if err := session.Choose(ctx, runtime.Choice{Model: d.core.Choice.Model}); err != nil {
		d.add("model", failed, runtime.Explain(err), "correct BUZZ_HERMES_MODEL, or add the model to Hermes's model_routes")
	}
	if err := session.Choose(ctx, runtime.Choice{Effort: d.core.Choice.Effort}); err != nil {
		d.add("thinking", warned, runtime.Explain(err), "correct or unset BUZZ_HERMES_THINKING")
	}
}

func yesNo(yes bool) string {
	if yes {
		return "yes"
	}
	return "no"
}

func (d *doctor) checkSkills() {
	_, warnings := skills.Open(d.core.SkillsDir).List()
	for _, warning := range warnings {
		d.add("skills", warned, warning.Error(), "correct that file")
	}
}

func (d *doctor) checkState() {
	const fix = "see the message; BUZZ_HERMES_STATE_DIR chooses the directory"
	probe, err := store.New(d.core.StateDir).Lock(context.Background(), "doctor", nil)
	if err != nil {
		d.add("state", failed, err.Error(), fix)
		return
	}
	probe.Release()
	entries, _ := os.ReadDir(d.core.StateDir) // the lock has shown that it can be read
	before := len(d.Checks)
	for _, entry := range slices.DeleteFunc(entries, func(e os.DirEntry) bool { return !e.IsDir() }) {
		db, letters := store.New(filepath.Join(d.core.StateDir, entry.Name())), 0
		if !db.Exists() {
			continue
		}
		status, err := buzz.ReadStatus(db)
		if err == nil {
			letters, err = len(status.Undelivered), db.Check()
		}
		if db.Close(); err != nil {
			d.add("state", failed, err.Error(), fix)
		} else if letters > 0 {
			d.add("state", warned, fmt.Sprintf("%d undelivered in %s", letters, db.Dir()), "`"+program+" status --all` shows them and why")
		}
	}
	if len(d.Checks) == before {
		d.add("state", passed, d.core.StateDir+" is writable and sound", "")
	}
}

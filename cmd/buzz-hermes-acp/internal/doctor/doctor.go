// Package doctor checks a set-up, and says what it found and how to fix it.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/setup"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/status"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/terminal"
	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/hermes"
	"buzz-hermes-acp/runtime/provider"
	"buzz-hermes-acp/skills"
)

// checkTimeout bounds each call that doctor makes.
const checkTimeout = 8 * time.Second

// Status is the result of one check.
type Status string

const (
	passed  Status = "ok"
	warned  Status = "warn"
	failed  Status = "fail"
	skipped Status = "skip"
)

// Check is one line of a [Report].
type Check struct {
	Name   string `json:"name"`
	Status Status `json:"status"`
	Detail string `json:"detail"`
	Fix    string `json:"fix,omitempty"`
}

// Report is what [Diagnose] found. It holds no secrets.
type Report struct {
	OK     bool    `json:"ok"` // no check failed
	Checks []Check `json:"checks"`
}

// Print writes the report as a table.
func (r Report) Print(w io.Writer) {
	for _, c := range r.Checks {
		fmt.Fprintf(w, "%-4s  %-10s  %s\n", c.Status, c.Name, terminal.Safe(c.Detail))
		if c.Fix != "" {
			fmt.Fprintf(w, "%18sFix: %s\n", "", terminal.Safe(c.Fix))
		}
	}
}

// Diagnose loads the settings and checks everything that they name. It posts nothing and runs no turn.
func Diagnose(ctx context.Context, a *app.App) Report {
	d := &doctor{app: a, report: Report{OK: true}}
	d.checkAll(ctx)
	return d.report
}

type doctor struct {
	app    *app.App
	report Report
}

func (d *doctor) add(name string, status Status, detail, fix string) {
	d.report.OK = d.report.OK && status != failed
	d.report.Checks = append(d.report.Checks, Check{name, status, d.app.Secrets.Mask(detail), d.app.Secrets.Mask(fix)})
}

func (d *doctor) checkAll(ctx context.Context) {
	if err := d.app.Load(); err != nil {
		d.checkSettings(err) // any other check would be of defaults that nobody chose
		return
	}
	coreErr := d.app.Configure(app.NoLog)
	_, endpointsErr := d.app.Source.Endpoints()
	var s settings.Buzz
	var buzzErr error
	inBuzz := d.app.Source.Get(settings.RelayURL) != ""
	if inBuzz {
		s, buzzErr = d.app.Source.Standalone(false)
	} else {
		_, buzzErr = d.app.Source.Guests() // they apply under the harness too
	}
	tagProblem := d.checkSettings(errors.Join(coreErr, endpointsErr, buzzErr))
	if coreErr == nil {
		d.checkBackend(ctx)
		d.checkProfile(ctx)
		d.checkApprovals()
		d.checkGuests(ctx)
		d.checkSkills()
		d.checkState()
	} else {
		d.add("hermes", skipped, "it and the state are checked once the settings are right", "")
	}
	switch {
	case !inBuzz:
		d.add("relay", skipped, "BUZZ_RELAY_URL is not set, which is right for an editor and under buzz-acp", "")
	case s.Key == nil || s.RelayURL == "":
		d.add("relay", skipped, "the key or the relay's URL is not usable", "")
	default:
		d.checkOwner(s, tagProblem)
		d.checkRelay(ctx, s)
		if coreErr == nil {
			d.checkKeyPrivacy(s)
		}
	}
	if coreErr == nil {
		d.checkFiles(ctx)
	}
}

// checkSettings returns the problem with the owner tag, which has a check of its own.
func (d *doctor) checkSettings(problems error) (tagProblem string) {
	clean := true
	if problems != nil {
		for line := range strings.SplitSeq(problems.Error(), "\n") {
			line = strings.TrimPrefix(line, "config: ")
			if strings.HasPrefix(line, string(settings.AuthTag)) {
				tagProblem = line
				continue
			}
			clean = false
			d.add("settings", failed, line, "correct it in the environment or in "+d.app.Source.File)
		}
	}
	for _, name := range d.app.Source.Unknown() {
		d.add("settings", warned, string(name)+" is not a setting", "check its spelling against docs/settings.md")
	}
	if clean {
		d.add("settings", passed, fmt.Sprintf("%d saved in %s", len(d.app.Source.Saved), d.app.Source.File), "")
	}
	return tagProblem
}

func (d *doctor) checkBackend(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	if d.app.Core.Provider != nil {
		if catalog, err := d.app.Sessions().Models.Catalog(ctx); err != nil {
			d.add("provider", failed, runtime.Explain(err), "check BUZZ_AGENT_BASE_URL and the provider's key")
		} else if model, err := provider.DefaultModel(catalog); err != nil {
			d.add("provider", failed, runtime.Explain(err), "set BUZZ_AGENT_MODEL")
		} else {
			d.add("provider", passed, fmt.Sprintf("%s answers; the model is %s", d.app.Core.Provider.BaseURL, model), "")
			d.checkChoice(ctx)
		}
		return
	}
	server, err := d.app.Hermes().Describe(ctx)
	switch {
	case errors.Is(err, runtime.ErrUnauthorized) && d.app.Core.KeyWithheld:
		d.add("hermes-key", failed, "the saved key is for another URL, and is not sent to "+d.app.Core.HermesURL, "set BUZZ_HERMES_API_KEY beside BUZZ_HERMES_URL")
	case errors.Is(err, runtime.ErrUnauthorized):
		d.add("hermes-key", failed, "Hermes at "+d.app.Core.HermesURL+" refuses the API key", "set BUZZ_HERMES_API_KEY to the API_SERVER_KEY in Hermes's .env")
	case err != nil:
		d.add("hermes", failed, runtime.Explain(err), "start `hermes gateway run` with API_SERVER_ENABLED=true, or correct BUZZ_HERMES_URL; `"+settings.Program+" init` turns the API server on")
	case !server.Approvals:
		d.add("hermes", warned, "Hermes "+server.Version+" answers, but cannot ask for approvals", "upgrade Hermes to 0.18 or later")
	default:
		d.add("hermes", passed, fmt.Sprintf("Hermes %s at %s has runs and approvals; steering: %s; idempotency keys: %s",
			server.Version, d.app.Core.HermesURL, yesNo(server.Steering), yesNo(server.Idempotency)), "")
	}
	if err == nil {
		d.checkChoice(ctx)
	}
}

// checkChoice checks the configured model and reasoning effort. An unknown effort is only a warning,
// since turns run without it.
func (d *doctor) checkChoice(ctx context.Context) {
	session := d.app.Sessions().NewSession(runtime.SessionOptions{})
	if err := session.Choose(ctx, runtime.Choice{Model: d.app.Core.Choice.Model}); err != nil {
		d.add("model", failed, runtime.Explain(err), "correct BUZZ_HERMES_MODEL, or add the model to Hermes's model_routes")
	}
	if err := session.Choose(ctx, runtime.Choice{Effort: d.app.Core.Choice.Effort}); err != nil {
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
	_, warnings := skills.Open(d.app.Core.SkillsDir).List()
	for _, warning := range warnings {
		d.add("skills", warned, warning.Error(), "correct that file")
	}
}

func (d *doctor) checkState() {
	const fix = "see the message; BUZZ_HERMES_STATE_DIR chooses the directory"
	if err := status.CheckWritable(d.app.Core.StateDir); err != nil {
		d.add("state", failed, err.Error(), fix)
		return
	}
	entries, _ := os.ReadDir(d.app.Core.StateDir) // the check above has shown that it can be read
	before := len(d.report.Checks)
	for _, entry := range slices.DeleteFunc(entries, func(e os.DirEntry) bool { return !e.IsDir() }) {
		dir := filepath.Join(d.app.Core.StateDir, entry.Name())
		undelivered, err := status.Verify(dir)
		if err != nil {
			d.add("state", failed, err.Error(), fix)
		} else if undelivered > 0 {
			d.add("state", warned, fmt.Sprintf("%d undelivered in %s", undelivered, dir), "`"+settings.Program+" status --all` shows them and why")
		}
	}
	if len(d.report.Checks) == before {
		d.add("state", passed, d.app.Core.StateDir+" is writable and sound", "")
	}
}

// checkProfile checks that a URL with /p/NAME leads to that profile.
func (d *doctor) checkProfile(ctx context.Context) {
	_, name := hermes.SplitProfile(d.app.Core.HermesURL)
	if name == "" || name == "default" || d.app.Core.Provider != nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	switch err := d.app.Hermes().CheckProfile(ctx); {
	case err == nil:
		d.add("memory", passed, "the Hermes profile "+name+" answers, with a memory of its own", "")
	case errors.Is(err, hermes.ErrNoProfile):
		d.add("memory", failed, runtime.Explain(err), setup.ProfileFix(name, err))
	default:
		d.add("memory", skipped, "the profile "+name+" is checked once Hermes answers", "")
	}
}

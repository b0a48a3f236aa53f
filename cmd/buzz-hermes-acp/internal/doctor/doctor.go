// Package doctor checks a set-up, and says what it found and how to fix it.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/localhermes"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/service"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/status"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/terminal"
	"buzz-hermes-acp/skills"
)

const (
	// checkTimeout bounds each group of checks. The groups run side by side, so it is about all that a hang can cost.
	checkTimeout = 15 * time.Second

	restartHermes = "restart Hermes (`hermes gateway restart`)"
)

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

// Diagnose loads the settings and checks everything that they name. It changes nothing and runs no turn.
func Diagnose(ctx context.Context, a *app.App) Report {
	d := &doctor{app: a}
	d.checkAll(ctx)
	return Report{OK: !slices.ContainsFunc(d.checks, func(c Check) bool { return c.Status == failed }), Checks: d.checks}
}

// doctor collects the results of checks that run one after another.
type doctor struct {
	app    *app.App
	local  localhermes.Hermes
	checks []Check
}

func (d *doctor) add(name string, status Status, detail, fix string) {
	d.checks = append(d.checks, Check{name, status, d.app.Secrets.Mask(detail), d.app.Secrets.Mask(fix)})
}

// run returns the advice to run a command with the settings that are being checked.
func (d *doctor) run(command ...string) string {
	return "run `" + d.app.Source.Command(command...) + "`"
}

func (d *doctor) inBuzz() bool { return d.app.Source.Get(settings.RelayURL) != "" }

// group is checks that depend on each other.
type group func(*doctor, context.Context)

// sideBySide runs groups at the same time, and adds their results in the order given.
func (d *doctor) sideBySide(ctx context.Context, groups ...group) {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	var running sync.WaitGroup
	doctors := make([]doctor, len(groups))
	for i, run := range groups {
		doctors[i] = doctor{app: d.app, local: d.local}
		running.Go(func() { run(&doctors[i], ctx) })
	}
	running.Wait()
	for _, other := range doctors {
		d.checks = append(d.checks, other.checks...)
	}
}

func (d *doctor) checkAll(ctx context.Context) {
	if err := d.app.Load(); err != nil {
		d.explainUnread(err) // any other check would be of defaults that nobody chose
		return
	}
	coreErr := d.app.Configure(app.NoLog)
	_, endpointsErr := d.app.Source.Endpoints()
	var s settings.Buzz
	var buzzErr error
	if d.inBuzz() {
		s, buzzErr = d.app.Source.Standalone(false)
	} else {
		buzzErr = d.app.Source.CheckBehaviour() // those settings apply under the harness too
	}
	tagProblem := d.checkSettings(errors.Join(coreErr, endpointsErr, buzzErr))
	buzz := func(d *doctor, ctx context.Context) { d.checkBuzz(ctx, s, tagProblem, coreErr == nil) }
	if coreErr != nil {
		d.add("hermes", skipped, "it and the state are checked once the settings are right", "")
		d.sideBySide(ctx, buzz)
		return
	}
	d.local = d.app.LocalHermes()
	daemon := func(d *doctor, ctx context.Context) { d.checkDaemon(ctx, s) }
	d.sideBySide(ctx, (*doctor).checkHermes, (*doctor).checkDisk, buzz, daemon, (*doctor).checkServe, (*doctor).checkTranscription,
		(*doctor).checkListener, (*doctor).checkService)
}

func (d *doctor) checkHermes(ctx context.Context) {
	server, up := d.checkBackend(ctx)
	d.checkConfig(ctx, server, up)
	d.checkGuests(ctx, up)
}

func (d *doctor) checkDisk(context.Context) {
	d.checkSkills()
	d.checkState()
}

// checkBuzz leaves out what concerns Hermes unless the core settings are right.
func (d *doctor) checkBuzz(ctx context.Context, s settings.Buzz, tagProblem string, coreIsRight bool) {
	switch {
	case !d.inBuzz():
		d.add("relay", skipped, "BUZZ_RELAY_URL is not set, which is right for an editor and under buzz-acp", "")
	case s.Key == nil || s.RelayURL == "":
		d.add("relay", skipped, "the key or the relay's URL is not usable", "")
	default:
		d.checkAudience(s)
		d.checkPicture(s)
		d.checkOwner(s, tagProblem)
		d.checkRelay(ctx, s)
		if coreIsRight {
			d.checkKeyPrivacy(s)
		}
	}
}

func (d *doctor) checkSkills() {
	_, warnings := skills.Open(d.app.Core.SkillsDir).List()
	for _, warning := range warnings {
		d.add("skills", warned, warning.Error(), "correct that file")
	}
}

func (d *doctor) checkState() {
	const fix = "mend that, or choose another directory with BUZZ_HERMES_STATE_DIR"
	if err := status.CheckWritable(d.app.Core.StateDir); err != nil {
		d.add("state", failed, err.Error(), fix)
		return
	}
	dirs, err := status.Find(d.app, service.Installed("/"), true)
	if err != nil {
		d.add("state", failed, err.Error(), fix)
		return
	}
	before := len(d.checks)
	for _, dir := range slices.Concat(dirs.Agents, dirs.Sessions) {
		undelivered, err := status.Verify(dir)
		if err != nil {
			d.add("state", failed, err.Error(), fix)
		} else if undelivered > 0 {
			d.add("state", warned, fmt.Sprintf("undelivered messages in %s: %d", dir, undelivered), d.run("status", "--all")+", which shows them and why")
		}
	}
	if len(d.checks) == before {
		d.add("state", passed, "the state in "+dirs.Root+" is sound", "")
	}
}

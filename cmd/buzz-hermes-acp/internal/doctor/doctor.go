// Package doctor checks a set-up, and says what it found and how to fix it.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/localhermes"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/setup"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/terminal"
	"buzz-hermes-acp/runtime/hermes"
)

const restartHermes = "restart Hermes (`hermes gateway restart`)"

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
	checks := checkAll(ctx, a)
	return Report{OK: !slices.ContainsFunc(checks, func(c Check) bool { return c.Status == failed }), Checks: checks}
}

// checkAll gives each group of checks the parts of the App that it needs, and sets the order of the report.
func checkAll(ctx context.Context, a *app.App) []Check {
	if err := a.Load(); err != nil {
		out := &results{secrets: a.Secrets}
		settingsChecks{out: out, source: a.Source}.explainUnread(err) // any other check would be of defaults that nobody chose
		return out.checks
	}
	coreErr := a.Configure(app.NoLog)
	_, endpointsErr := a.Source.Endpoints()
	var s settings.Buzz
	var buzzErr error
	if inBuzz(a.Source) {
		s, buzzErr = a.Source.Standalone(false)
	} else {
		buzzErr = a.Source.CheckBehaviour() // those settings apply under the harness too
	}
	all := &results{secrets: a.Secrets}
	tagProblem := settingsChecks{out: all, source: a.Source, usesHermes: a.Core.Provider == nil}.check(errors.Join(coreErr, endpointsErr, buzzErr))
	if coreErr != nil {
		all.add("hermes", skipped, "it and the state are checked once the settings are right", "")
		all.sideBySide(ctx, func(ctx context.Context, out *results) { checkBuzz(ctx, out, a, s, tagProblem, nil) })
		return all.checks
	}
	local := a.LocalHermes()
	all.sideBySide(ctx,
		func(ctx context.Context, out *results) { checkBackends(ctx, out, a, local) },
		func(_ context.Context, out *results) {
			checkSkills(out, a.Core.SkillsDir)
			checkState(out, a)
		},
		func(ctx context.Context, out *results) { checkBuzz(ctx, out, a, s, tagProblem, &local) },
		func(ctx context.Context, out *results) {
			hireChecks{out: out, source: a.Source, daemon: a.ARC402(s.Hires)}.check(ctx, s.Approvers, local)
		},
		func(ctx context.Context, out *results) {
			serveChecks{out: out, source: a.Source, core: a.Core, local: local, client: a.HTTP, store: a.FileStore()}.check(ctx)
		},
		func(ctx context.Context, out *results) { checkTranscription(ctx, out, a.Transcriber()) },
		func(ctx context.Context, out *results) { checkListener(ctx, out, a.Source, a.HTTP) },
		func(ctx context.Context, out *results) {
			serviceChecks{out: out, source: a.Source, files: a.Core.Files, hermesUser: local.User}.check(ctx)
		},
	)
	return all.checks
}

// checkBackends checks the direct provider or the main Hermes, and then the guests' Hermes.
func checkBackends(ctx context.Context, out *results, a *app.App, local localhermes.Hermes) {
	api := hermesChecks{out: out, source: a.Source, core: a.Core, local: local}
	up := false // whether the main Hermes answers
	if a.Core.Provider != nil {
		if checkProvider(ctx, out, a.SessionRuntime(), a.Core.Provider.BaseURL) {
			checkChoice(ctx, out, a.SessionRuntime(), a.Core.Choice)
		}
	} else {
		var server hermes.Description
		var toolsets []string
		server, up = api.check(ctx, a.Hermes())
		if up {
			checkChoice(ctx, out, a.SessionRuntime(), a.Core.Choice)
			api.checkProfile(ctx, a.Hermes())
			toolsets, _ = a.Hermes().Inspect().EnabledToolsets(ctx) // a proxy may hide them
		}
		configChecks{out: out, source: a.Source, local: local}.check(server, toolsets, up)
	}
	if s, err := a.Source.Guests(); s.URL != "" && err == nil { // the check of the settings reports any error
		api.checkGuests(ctx, a.GuestHermes(s), s.URL, up)
	}
}

// checkBuzz checks the agent, its relay and its channels. Local is nil if the core settings are wrong,
// and what concerns Hermes is then left out.
func checkBuzz(ctx context.Context, out *results, a *app.App, s settings.Buzz, tagProblem string, local *localhermes.Hermes) {
	switch {
	case !inBuzz(a.Source):
		out.add("relay", skipped, "BUZZ_RELAY_URL is not set, which is right for an editor and under buzz-acp", "")
		return
	case s.Key == nil || s.RelayURL == "":
		out.add("relay", skipped, "the key or the relay's URL is not usable", "")
		return
	}
	agentChecks{out: out, source: a.Source, buzz: s}.check(tagProblem)
	agent := a.Agent(s, false)
	channels, admitted := relayChecks{out: out, source: a.Source, agent: agent, identitySteps: setup.IdentitySteps(a)}.check(ctx)
	if admitted {
		channelChecks{out: out, source: a.Source, agent: agent}.check(ctx, channels)
	}
	if local != nil {
		checkKeyPrivacy(out, a.Source, s, *local)
	}
}

package daemon

import (
	"context"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/localhermes"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/runtime/wait"
)

// How often the daemon looks again at a local Hermes that is down, and at one that is up.
const (
	downInterval = time.Second
	upInterval   = 30 * time.Second
)

// guard checks the local Hermes at the daemon's start and from then on, since Hermes may start later.
type guard struct {
	*daemon
	place  localhermes.Place
	logged string // the last problem with approvals
	// othersChecked says that the other agents' keys have been checked against this Hermes.
	othersChecked bool
}

// check fails if Hermes can read the key. It logs once that Hermes will get no turns.
func (g *guard) check() error {
	local := g.app.LocalHermes()
	g.place = local.Place
	if err := app.CheckKey(g.app.Source, local, g.Buzz); err != nil {
		return err
	}
	if local.User != nil && !g.othersChecked {
		g.othersChecked = true
		g.reportOthersKeys(local)
	}
	var problem string
	if err := app.CheckApprovals(local.Config()); err != nil && g.workers() > 0 {
		problem = err.Error()
	}
	if problem != "" && problem != g.logged {
		g.app.Log.Error(problem)
	}
	g.logged = problem
	return nil
}

// reportOthersKeys logs each agent with another backend whose key this Hermes can read. That agent checks only its own backend.
func (g *guard) reportOthersKeys(local localhermes.Hermes) {
	for _, other := range g.app.Source.Others() {
		other.Env[settings.SameUser] = g.app.Source.Env[settings.SameUser]
		// Each agent reports the problems of its own settings.
		if core, _ := other.Core(); core.Provider == nil && settings.SameGateway(core.HermesURL, g.app.Core.HermesURL) {
			continue
		}
		b, _ := other.Buzz(false)
		if b.Key == nil || !b.GuardKey {
			continue
		}
		if how := local.Exposure(b.Key, other.FilesWithKey(b.Identity)); how != "" {
			g.app.Log.Error("this agent's Hermes can read the key of another agent, because "+how+". "+app.KeyRemedies, "other", other.Agent)
		}
	}
}

// watch repeats the check until it fails or ctx ends.
func (g *guard) watch(ctx context.Context) error {
	for {
		interval := upInterval
		if g.place == localhermes.Unseen && localhermes.SeesListeners {
			interval = downInterval
		}
		if !wait.For(ctx, interval) {
			return nil
		}
		if err := g.check(); err != nil {
			return err
		}
	}
}

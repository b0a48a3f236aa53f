package daemon

import (
	"context"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/localhermes"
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
}

// check fails if Hermes can read the key. It logs once that Hermes will get no turns.
func (g *guard) check() error {
	local := g.app.LocalHermes()
	g.place = local.Place
	if err := g.app.CheckKey(local, g.Buzz); err != nil {
		return err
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

// watch repeats the check until it fails or ctx ends.
func (g *guard) watch(ctx context.Context) error {
	for {
		interval := upInterval
		if g.place == localhermes.Unseen && localhermes.SeesListeners {
			interval = downInterval
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(interval):
		}
		if err := g.check(); err != nil {
			return err
		}
	}
}

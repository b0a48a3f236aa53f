package app

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/runtime/buzz"
	"buzz-hermes-acp/runtime/federated"
	"buzz-hermes-acp/runtime/panics"
	"buzz-hermes-acp/runtime/wait"
)

const (
	// GrantWarning is how long before a grant ends its owner is told.
	GrantWarning = 24 * time.Hour
	// grantPoll is how often the grant is looked at for that.
	grantPoll = 30 * time.Second
)

// Adapter returns a client of the agent's identity adapter, which must be set.
func (a *App) Adapter(s settings.Buzz) *federated.Adapter {
	return &federated.Adapter{URL: s.Federation.URL, Key: s.Key, HTTP: a.HTTP}
}

// Run is [buzz.Agent.Run], and also warns the owner of a grant that is about to end.
func (a *Agent) Run(ctx context.Context, workers int) {
	if a.warner != nil {
		var watching sync.WaitGroup
		defer watching.Wait()
		watching.Go(panics.Contained(ctx, func() { wait.Loop(ctx, nil, func() time.Duration { return a.warner.warn(ctx) }) }))
	}
	a.Agent.Run(ctx, workers)
}

// grantWarner tells the owner of a grant that is about to end.
type grantWarner struct {
	agent        *buzz.Agent
	federation   settings.Federation
	loginCommand string
	log          *slog.Logger
}

// warn returns the time until it should be called again.
func (w *grantWarner) warn(ctx context.Context) time.Duration {
	grant, _, err := w.federation.Grant()
	left := time.Until(grant.Expires)
	switch {
	case err != nil, left <= 0: // the relay would take no message
		return grantPoll
	case left > GrantWarning:
		return min(left-GrantWarning, grantPoll)
	}
	text := fmt.Sprintf("My sign-in to this community ends at %s. From then on I can neither hear nor answer anybody. To renew it, run `%s` where I run.",
		GrantEnd(grant), w.loginCommand)
	if err := w.agent.TellOwnerOnce(ctx, "sign-in", grant.Issued.Format(time.RFC3339Nano), text); err != nil && ctx.Err() == nil {
		w.log.Warn("cannot warn the owner that the agent's grant ends", "ends", GrantEnd(grant), "err", err)
	}
	return grantPoll
}

// GrantEnd writes the time at which a grant ends.
func GrantEnd(grant federated.Grant) string {
	if grant.Expires.IsZero() {
		return "a time that the adapter did not name"
	}
	return grant.Expires.UTC().Format("2006-01-02 15:04 MST")
}

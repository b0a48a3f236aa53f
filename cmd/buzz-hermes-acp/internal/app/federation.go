package app

import (
	"context"
	"fmt"
	"sync"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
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
	return &federated.Adapter{URL: s.Federation.URL, Key: s.Key, HTTP: a.http}
}

func (a *App) assertions(s settings.Buzz) *federated.Assertions {
	assertions := federated.New(federated.Options{
		Adapter: a.Adapter(s), RelayURL: s.RelayURL, LoginCommand: a.LoginCommand(), Secrets: a.changing, Log: a.Log,
		Grant: func() (federated.Grant, error) {
			grant, _, err := s.Federation.Grant()
			return grant, err
		},
	})
	a.onClose(assertions.Close)
	return assertions
}

// LoginCommand returns what the owner runs to get the agent a new grant.
func (a *App) LoginCommand() string {
	in, prefix := a.Source.Installation, ""
	if a.Source.Env["CREDENTIALS_DIRECTORY"] != "" { // the service reads a copy of root's settings
		in, prefix = settings.Installation{}, "sudo "
	}
	return prefix + settings.ShellLine(in.Arguments(a.Source.Agent, "init", "--login"))
}

// Run is [buzz.Agent.Run], and also warns the owner of a grant that is about to end.
func (a *Agent) Run(ctx context.Context, workers int) {
	if s := a.Settings; s.Federation.URL != "" && s.Owner != "" && s.Publish {
		var watching sync.WaitGroup
		defer watching.Wait()
		watching.Go(panics.Contained(ctx, func() { wait.Loop(ctx, nil, func() time.Duration { return a.warnOfGrant(ctx) }) }))
	}
	a.Agent.Run(ctx, workers)
}

// warnOfGrant returns the time until it should be called again.
func (a *Agent) warnOfGrant(ctx context.Context) time.Duration {
	grant, _, err := a.Settings.Federation.Grant()
	left := time.Until(grant.Expires)
	switch {
	case err != nil, left <= 0: // the relay would take no message
		return grantPoll
	case left > GrantWarning:
		return min(left-GrantWarning, grantPoll)
	}
	text := fmt.Sprintf("My sign-in to this community ends at %s. From then on I can neither hear nor answer anybody. To renew it, run `%s` where I run.",
		GrantEnd(grant), a.app.LoginCommand())
	if err := a.TellOwnerOnce(ctx, "sign-in", grant.Issued.Format(time.RFC3339Nano), text); err != nil && ctx.Err() == nil {
		a.app.Log.Warn("cannot warn the owner that the agent's grant ends", "ends", GrantEnd(grant), "err", err)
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

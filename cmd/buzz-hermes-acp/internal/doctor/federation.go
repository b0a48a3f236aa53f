package doctor

import (
	"context"
	"errors"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/setup"
	"buzz-hermes-acp/runtime/federated"
	"buzz-hermes-acp/runtime/relay"
)

// checkFederation judges what the relay says of itself, and the error of a signed call to it. It reports
// whether the other checks of the relay can go on. It adds no line where federated identity plays no part.
func (d *doctor) checkFederation(ctx context.Context, agent *app.Agent, info relay.Info, callErr error) bool {
	const name = "identity"
	s, denial, login := agent.Settings, relay.DenialOf(callErr), "run `"+d.app.Source.LoginCommand()+"`"
	if s.Federation.URL == "" {
		required := info.RequiresIdentity || denial == relay.IdentityMissing
		if required {
			d.add(name, failed, "the community at "+s.RelayURL+" requires federated identity", setup.IdentitySteps(d.app))
		}
		return !required
	}
	_, err := agent.Assertions.Assertion(ctx)
	switch {
	case errors.Is(err, federated.ErrLogin):
		d.add(name, failed, err.Error(), login+", or unset "+string(settings.IdentityURL)+" if the community needs none")
		return false
	case err != nil:
		d.add(name, failed, err.Error(), "check "+string(settings.IdentityURL)+", and that the adapter is up")
		return false
	case denial != "":
		d.add(name, failed, callErr.Error(), "see the message; answers wait meanwhile")
		return false
	}
	grant, file, _ := s.Federation.Grant() // it has just served
	switch detail := "the agent's grant ends at " + app.GrantEnd(grant); {
	case isShared(file):
		d.add(name, warned, "other users may read the grant in "+file, makePrivate(file))
	case !grant.Expires.IsZero() && time.Until(grant.Expires) < app.GrantWarning:
		d.add(name, warned, detail, login)
	default:
		d.add(name, passed, detail, "")
	}
	return true
}

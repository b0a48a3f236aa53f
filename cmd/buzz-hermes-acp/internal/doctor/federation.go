package doctor

import (
	"context"
	"errors"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/runtime/federated"
	"buzz-hermes-acp/runtime/relay"
)

// checkFederation judges what the relay says of itself, and the error of a signed call to it. It reports
// whether the other checks of the relay can go on. It adds no line where federated identity plays no part.
func (c relayChecks) checkFederation(ctx context.Context, info relay.Info, callErr error) bool {
	const name = "identity"
	s, denial, login := c.agent.Settings, relay.DenialOf(callErr), "run `"+c.source.LoginCommand()+"`"
	if s.Federation.URL == "" {
		required := info.RequiresIdentity || denial == relay.IdentityMissing
		if required {
			c.out.add(name, failed, "the community at "+s.RelayURL+" requires federated identity", c.identitySteps)
		}
		return !required
	}
	_, err := c.agent.Assertions.Assertion(ctx)
	switch {
	case errors.Is(err, federated.ErrLogin):
		c.out.add(name, failed, err.Error(), login+", or unset "+string(settings.IdentityURL)+" if the community needs none")
		return false
	case err != nil:
		c.out.add(name, failed, err.Error(), "check "+string(settings.IdentityURL)+", and that the adapter is up")
		return false
	case denial != "":
		c.out.add(name, failed, callErr.Error(), "see the message; answers wait meanwhile")
		return false
	}
	grant, file, _ := s.Federation.Grant() // it has just served
	switch detail := "the agent's grant ends at " + app.GrantEnd(grant); {
	case isShared(file):
		c.out.add(name, warned, "other users may read the grant in "+file, makePrivate(file))
	case !grant.Expires.IsZero() && time.Until(grant.Expires) < app.GrantWarning:
		c.out.add(name, warned, detail, login)
	default:
		c.out.add(name, passed, detail, "")
	}
	return true
}

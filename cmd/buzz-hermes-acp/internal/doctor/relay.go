package doctor

import (
	"context"
	"errors"
	"fmt"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/setup"
	"buzz-hermes-acp/runtime/buzz/directory"
	"buzz-hermes-acp/runtime/relay"
)

// maxSkew is how far from its own clock the relay accepts a signed request.
const maxSkew = time.Minute

// relayChecks checks that the relay answers and admits the agent.
type relayChecks struct {
	out           *results
	source        settings.Source
	agent         *app.Agent
	identitySteps string // the fix if the community requires federated identity and none is set up
}

// check reports whether the relay admits the agent, and if so returns its channels, with direct messages.
func (c relayChecks) check(ctx context.Context) (channels []directory.Channel, admitted bool) {
	agent, s := c.agent, c.agent.Settings
	info, infoErr := agent.Relay.Info(ctx)
	channels, err := agent.ActiveChannels(ctx)
	if !c.checkFederation(ctx, info, err) {
		return nil, false
	}
	refusal, _ := errors.AsType[*relay.Refusal](err)
	notMember := refusal != nil && refusal.Cause == relay.NotMember
	if err != nil && infoErr != nil && !relay.RefusedFor(err, relay.NotMember, relay.Unauthenticated) {
		if !errors.Is(err, relay.ErrNoAnswer) { // which has the address
			err = fmt.Errorf("%s: %w", s.RelayURL, err)
		}
		c.out.add("relay", failed, err.Error(), "see that the relay is up, and that BUZZ_RELAY_URL in "+whereSet(c.source, settings.RelayURL)+
			" is your community's address, such as wss://buzz.example, and not a link to a channel")
		return nil, false
	}
	c.out.add("relay", passed, s.RelayURL+" answers", "")
	skew := time.Since(info.Clock).Abs().Round(time.Second)
	switch {
	case info.Clock.IsZero():
		c.out.add("clock", skipped, "the relay does not tell its time", "")
	case skew > maxSkew*5/6:
		c.out.add("clock", failed, fmt.Sprintf("this machine's clock is %s from the relay's, which allows %s", skew, maxSkew), "synchronise the clock, as with `timedatectl set-ntp true`")
		if err != nil {
			return nil, false
		}
	default:
		c.out.add("clock", passed, "it agrees with the relay's", "")
	}
	switch {
	case notMember:
		c.out.add("membership", failed, "the relay does not admit this key: "+refusal.Reason, setup.AdmissionSteps(c.source, agent.Self()))
	case err != nil:
		c.out.add("membership", failed, s.RelayURL+": "+err.Error(), "BUZZ_RELAY_URL must be the relay's public address, with the same scheme and host")
	default:
		c.out.add("membership", passed, agent.Self().Npub()+" is admitted", "")
		c.checkSocket(ctx)
		return channels, true
	}
	return nil, false
}

// checkSocket finds a proxy that lets the HTTP bridge through, but not the socket that relay listens on.
func (c relayChecks) checkSocket(ctx context.Context) {
	socket, err := c.agent.Relay.Connect(ctx)
	if err != nil {
		c.out.add("socket", failed, err.Error(), "have any proxy in front of the relay pass WebSocket upgrades")
		return
	}
	socket.Close()
	c.out.add("socket", passed, "the relay's WebSocket opens", "")
}

package doctor

import (
	"context"
	"errors"
	"fmt"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/setup"
	"buzz-hermes-acp/runtime/relay"
)

// maxSkew is how far from its own clock the relay accepts a signed request.
const maxSkew = time.Minute

func (d *doctor) checkRelay(ctx context.Context, s settings.Buzz) {
	agent := d.app.Agent(s, false)
	info, infoErr := agent.Relay.Info(ctx)
	channels, err := agent.ActiveChannels(ctx)
	if !d.checkFederation(ctx, agent, info, err) {
		return
	}
	refusal, _ := errors.AsType[*relay.Refusal](err)
	notMember := refusal != nil && refusal.Cause == relay.NotMember
	if err != nil && infoErr != nil && !relay.RefusedFor(err, relay.NotMember, relay.Unauthenticated) {
		if !errors.Is(err, relay.ErrNoAnswer) { // which has the address
			err = fmt.Errorf("%s: %w", s.RelayURL, err)
		}
		d.add("relay", failed, err.Error(), "see that the relay is up, and that BUZZ_RELAY_URL in "+d.whereSet(settings.RelayURL)+
			" is your community's address, such as wss://buzz.example, and not a link to a channel")
		return
	}
	d.add("relay", passed, s.RelayURL+" answers", "")
	skew := time.Since(info.Clock).Abs().Round(time.Second)
	switch {
	case info.Clock.IsZero():
		d.add("clock", skipped, "the relay does not tell its time", "")
	case skew > maxSkew*5/6:
		d.add("clock", failed, fmt.Sprintf("this machine's clock is %s from the relay's, which allows %s", skew, maxSkew), "synchronise the clock, as with `timedatectl set-ntp true`")
		if err != nil {
			return
		}
	default:
		d.add("clock", passed, "it agrees with the relay's", "")
	}
	switch {
	case notMember:
		d.add("membership", failed, "the relay does not admit this key: "+refusal.Reason, setup.AdmissionSteps(d.app.Source, agent.Self()))
	case err != nil:
		d.add("membership", failed, s.RelayURL+": "+err.Error(), "BUZZ_RELAY_URL must be the relay's public address, with the same scheme and host")
	default:
		d.add("membership", passed, agent.Self().Npub()+" is admitted", "")
		d.checkSocket(ctx, agent.Relay)
		d.checkChannels(ctx, agent, channels)
		d.checkOwnerIsThere(ctx, agent, channels)
		d.checkTeam(ctx, agent)
		d.checkHome(ctx, agent)
		d.checkHiresChannel(ctx, agent)
	}
}

// checkSocket finds a proxy that lets the HTTP bridge through, but not the socket that relay listens on.
func (d *doctor) checkSocket(ctx context.Context, client *relay.Client) {
	socket, err := client.Connect(ctx)
	if err != nil {
		d.add("socket", failed, err.Error(), "have any proxy in front of the relay pass WebSocket upgrades")
		return
	}
	socket.Close()
	d.add("socket", passed, "the relay's WebSocket opens", "")
}

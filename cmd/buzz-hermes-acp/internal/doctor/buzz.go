package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/setup"
	"buzz-hermes-acp/runtime/buzz/directory"
	"buzz-hermes-acp/runtime/buzz/rights"
	"buzz-hermes-acp/runtime/relay"
)

// maxSkew is how far from its own clock the relay accepts a signed request.
const maxSkew = time.Minute

func (d *doctor) checkOwner(s settings.Buzz, tagProblem string) {
	attest := fmt.Sprintf("have the owner enter %s in Buzz under Settings, Security, \"Authorize external identity\", "+
		"or run `%s attest %s`, and set BUZZ_AUTH_TAG to the tag", s.Key.Public(), settings.Program, s.Key.Public().Npub())
	switch {
	case tagProblem != "":
		problem, _, _ := strings.Cut(tagProblem, ";")
		d.add("owner-tag", failed, problem, attest)
	case s.Auth != nil:
		d.add("owner-tag", passed, s.Owner.Npub()+" vouches for this key", "")
	case s.Owner == s.Key.Public():
		d.add("owner-tag", failed, "BUZZ_ACP_AGENT_OWNER is the agent's own key", "set it to your public key (npub1…), or "+attest)
	case s.Owner != "":
		d.add("owner-tag", passed, "there is no tag; the owner is "+s.Owner.Npub(), "")
	case d.app.Source.Get(settings.Owner) != "": // the check of the settings has said what is wrong with it
	case s.Rights.Audience == rights.OwnerOnly:
		d.add("owner-tag", failed, "no owner is known, so nobody may ask or approve", "set BUZZ_ACP_AGENT_OWNER to your public key (npub1…), or "+attest)
	case len(s.Approvers) == 0:
		d.add("owner-tag", warned, "no owner is known, so every command that needs approval is denied", "set BUZZ_ACP_AGENT_OWNER or BUZZ_HERMES_APPROVERS")
	default:
		d.add("owner-tag", passed, "there is no owner, so direct messages are not answered", "")
	}
}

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
		d.add("relay", failed, err.Error(), "check BUZZ_RELAY_URL, and that the relay is up")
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
		d.add("membership", failed, err.Error(), "BUZZ_RELAY_URL must be the relay's public address, with the same scheme and host")
	default:
		d.add("membership", passed, agent.Self().Npub()+" is admitted", "")
		d.checkSocket(ctx, agent.Relay)
		d.checkChannels(ctx, agent, channels)
		d.checkTeam(ctx, agent)
		d.checkHome(ctx, agent)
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

func (d *doctor) checkChannels(ctx context.Context, agent *app.Agent, withDMs []directory.Channel) {
	channels := directory.WithoutDMs(withDMs)
	switch group, unmatched := agent.Settings.Group, agent.Settings.Channels.Missing(withDMs); {
	case len(withDMs) == 0:
		d.add("channels", failed, "the agent is in no channel", setup.ChannelSteps(agent))
		return
	case len(channels) == 0:
		d.add("channels", warned, "the agent is in no channel, and hears only direct messages", setup.ChannelSteps(agent))
		return
	case group != "":
		d.add("channels", passed, "the agent may read "+string(group)+", which BUZZ_GROUP_ID names", "")
		return
	case len(unmatched) > 0:
		d.add("channels", warned, fmt.Sprintf("the agent is in %s, but not in %q, which BUZZ_HERMES_CHANNELS names", setup.ChannelNames(channels), unmatched),
			"correct that setting, or add the agent there")
	default:
		d.add("channels", passed, "the agent is in "+setup.ChannelNames(channels), "")
	}
	listed, err := agent.Profile.Listed(ctx)
	missing := slices.DeleteFunc(channels, func(c directory.Channel) bool { return slices.Contains(listed, c.ID) })
	switch {
	case err != nil:
		d.add("directory", warned, err.Error(), "run doctor again")
	case len(missing) > 0:
		d.add("directory", warned, fmt.Sprintf("the agent's entry in Buzz's list of agents leaves out %d of its channels, where typing @ may not offer it", len(missing)), d.run("profile"))
	default:
		d.add("directory", passed, "the agent's entry in Buzz's list of agents has its channels", "")
	}
}

func (d *doctor) checkTeam(ctx context.Context, agent *app.Agent) {
	policy := agent.Settings.Rights
	if policy.Team == "" {
		return
	}
	members, err := agent.Admission.Rights.TeamMembers(ctx)
	problem, judged := errors.AsType[*rights.TeamError](err)
	switch {
	case judged:
		d.add("team", failed, fmt.Sprintf("the channel %s %s", policy.Team, problem.Cause), problem.Fix)
	case err != nil:
		d.add("team", failed, err.Error(), "check that the relay is up")
	case policy.Audience == rights.Anyone && !policy.Guests:
		d.add("team", warned, "BUZZ_ACP_RESPOND_TO is anyone, so in channels everybody has the team's rights", "unset it, or give others a guest profile with `init --guests`")
	default:
		d.add("team", passed, fmt.Sprintf("the private channel %q; members: %d", agent.Directory.Channel(policy.Team).Name, members), "")
	}
}

// checkHome checks the channel in which scheduled jobs post. The relay takes any id, so the agent must be seen in it.
func (d *doctor) checkHome(ctx context.Context, agent *app.Agent) {
	const name = "home"
	wanted := agent.Settings.Home
	if wanted == "" {
		return
	}
	joined, err := agent.Directory.FetchJoined(ctx)
	if err != nil {
		d.add(name, failed, err.Error(), "check that the relay is up")
		return
	}
	setting := fmt.Sprintf("%s is %q", settings.Home, wanted)
	const fix = "set it to one of the agent's channels, or add the agent to that one in Buzz"
	switch home, err := agent.Channels.Find(ctx, wanted); {
	case err != nil:
		d.add(name, failed, setting+": "+err.Error(), fix)
	case home.ID != agent.Settings.Group && !slices.ContainsFunc(joined, func(c directory.Channel) bool { return c.ID == home.ID && !c.Archived }):
		d.add(name, failed, setting+", which does not exist, is archived, or does not have the agent in it", fix)
	default:
		d.add(name, passed, fmt.Sprintf("scheduled jobs can post in %q", cmp.Or(home.Name, wanted)), "")
	}
}

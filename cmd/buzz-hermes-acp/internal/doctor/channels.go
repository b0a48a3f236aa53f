package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/setup"
	"buzz-hermes-acp/runtime/buzz/directory"
	"buzz-hermes-acp/runtime/buzz/rights"
)

// channelChecks checks the channels of an agent that the relay has admitted.
type channelChecks struct {
	out    *results
	source settings.Source
	agent  *app.Agent
}

// check is given the channels that the agent hears, with its direct messages.
func (c channelChecks) check(ctx context.Context, withDMs []directory.Channel) {
	c.checkJoined(ctx, withDMs)
	c.checkOwnerIsThere(ctx, withDMs)
	c.checkTeam(ctx)
	c.checkPostsIn(ctx, "home", settings.Home, c.agent.Settings.Home, "scheduled jobs can post in")
	c.checkPostsIn(ctx, hiresCheck, settings.ARC402Channel, c.agent.Settings.Hires.Channel, "hires are shown in")
}

func (c channelChecks) checkJoined(ctx context.Context, withDMs []directory.Channel) {
	channels := directory.WithoutDMs(withDMs)
	switch group, unmatched := c.agent.Settings.Group, c.agent.Settings.Channels.Missing(withDMs); {
	case len(channels) == 0 && len(unmatched) > 0:
		status := warned
		if len(withDMs) == 0 {
			status = failed
		}
		c.out.add("channels", status, fmt.Sprintf("the agent hears no channel, since it is in none of %q, which BUZZ_HERMES_CHANNELS names", unmatched),
			"correct that setting, or "+setup.ChannelSteps(c.agent))
		return
	case len(withDMs) == 0:
		c.out.add("channels", failed, "the agent is in no channel", setup.ChannelSteps(c.agent))
		return
	case len(channels) == 0:
		c.out.add("channels", warned, "the agent is in no channel, and hears only direct messages", setup.ChannelSteps(c.agent))
		return
	case group != "":
		c.out.add("channels", passed, "the agent may read "+string(group)+", which BUZZ_GROUP_ID names", "")
		return
	case len(unmatched) > 0:
		c.out.add("channels", warned, fmt.Sprintf("the agent is in %s, but not in %q, which BUZZ_HERMES_CHANNELS names", setup.ChannelNames(channels), unmatched),
			"correct that setting, or add the agent there")
	default:
		c.out.add("channels", passed, "the agent is in "+setup.ChannelNames(channels), "")
	}
	listed, err := c.agent.Profile.Listed(ctx)
	missing := slices.DeleteFunc(channels, func(ch directory.Channel) bool { return slices.Contains(listed, ch.ID) })
	switch {
	case err != nil:
		c.out.add("directory", warned, err.Error(), "run doctor again")
	case len(missing) > 0:
		c.out.add("directory", warned, fmt.Sprintf("the agent's entry in Buzz's list of agents leaves out %d of its channels, where typing @ may not offer it", len(missing)), runAdvice(c.source, "profile"))
	default:
		c.out.add("directory", passed, "the agent's entry in Buzz's list of agents has its channels", "")
	}
}

// checkOwnerIsThere finds an owner's key that is well formed and wrong, such as that of another account.
func (c channelChecks) checkOwnerIsThere(ctx context.Context, withDMs []directory.Channel) {
	s, channels := c.agent.Settings, directory.WithoutDMs(withDMs)
	hasOwner := func(ch directory.Channel) bool { return slices.Contains(ch.Members, s.Owner) }
	if s.Owner == "" || s.Auth != nil || s.Group != "" || len(channels) == 0 || slices.ContainsFunc(channels, hasOwner) {
		return
	}
	if person, err := c.agent.Directory.FetchPerson(ctx, s.Owner); err == nil && person.Name == "" {
		c.out.add("owner-tag", warned, "the owner, "+s.Owner.Npub()+", has no name in Buzz and is in none of the agent's channels",
			"compare that key with the one in your Buzz profile, and correct "+string(settings.Owner)+" in "+whereSet(c.source, settings.Owner))
	}
}

func (c channelChecks) checkTeam(ctx context.Context) {
	policy := c.agent.Settings.Rights
	if policy.Team == "" {
		return
	}
	members, err := c.agent.Admission.Rights.TeamMembers(ctx)
	problem, judged := errors.AsType[*rights.TeamError](err)
	switch {
	case judged:
		c.out.add("team", failed, fmt.Sprintf("the channel %s %s", policy.Team, problem.Cause), problem.Fix)
	case err != nil:
		c.out.add("team", failed, err.Error(), "check that the relay is up")
	case policy.Audience == rights.Anyone && !policy.Guests:
		c.out.add("team", warned, "BUZZ_ACP_RESPOND_TO is anyone, so in channels everybody has the team's rights", "unset it, or give others a guest profile with `init --guests`")
	default:
		c.out.add("team", passed, fmt.Sprintf("the private channel %q; members: %d", c.agent.Directory.Channel(policy.Team).Name, members), "")
	}
}

// checkPostsIn checks the channel that a variable names, if it is set. Success comes before the channel's name in the report.
// The relay takes any id, so the agent must be seen in the channel.
func (c channelChecks) checkPostsIn(ctx context.Context, name string, variable settings.Name, wanted, success string) {
	if wanted == "" {
		return
	}
	joined, err := c.agent.Directory.FetchJoined(ctx)
	if err != nil {
		c.out.add(name, failed, err.Error(), "check that the relay is up")
		return
	}
	setting := fmt.Sprintf("%s is %q", variable, wanted)
	const fix = "set it to one of the agent's channels, or add the agent to that one in Buzz"
	switch found, err := c.agent.Channels.Find(ctx, wanted); {
	case err != nil:
		c.out.add(name, failed, setting+": "+err.Error(), fix)
	case found.ID != c.agent.Settings.Group && !slices.ContainsFunc(joined, func(ch directory.Channel) bool { return ch.ID == found.ID && !ch.Archived }):
		c.out.add(name, failed, setting+", which does not exist, is archived, or does not have the agent in it", fix)
	default:
		c.out.add(name, passed, fmt.Sprintf("%s %q", success, cmp.Or(found.Name, wanted)), "")
	}
}

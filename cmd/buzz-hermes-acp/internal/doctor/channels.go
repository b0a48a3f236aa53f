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

func (d *doctor) checkChannels(ctx context.Context, agent *app.Agent, withDMs []directory.Channel) {
	channels := directory.WithoutDMs(withDMs)
	switch group, unmatched := agent.Settings.Group, agent.Settings.Channels.Missing(withDMs); {
	case len(channels) == 0 && len(unmatched) > 0:
		status := warned
		if len(withDMs) == 0 {
			status = failed
		}
		d.add("channels", status, fmt.Sprintf("the agent hears no channel, since it is in none of %q, which BUZZ_HERMES_CHANNELS names", unmatched),
			"correct that setting, or "+setup.ChannelSteps(agent))
		return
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

// checkOwnerIsThere finds an owner's key that is well formed and wrong, such as that of another account.
func (d *doctor) checkOwnerIsThere(ctx context.Context, agent *app.Agent, withDMs []directory.Channel) {
	s, channels := agent.Settings, directory.WithoutDMs(withDMs)
	hasOwner := func(c directory.Channel) bool { return slices.Contains(c.Members, s.Owner) }
	if s.Owner == "" || s.Auth != nil || s.Group != "" || len(channels) == 0 || slices.ContainsFunc(channels, hasOwner) {
		return
	}
	if person, err := agent.Directory.FetchPerson(ctx, s.Owner); err == nil && person.Name == "" {
		d.add("owner-tag", warned, "the owner, "+s.Owner.Npub()+", has no name in Buzz and is in none of the agent's channels",
			"compare that key with the one in your Buzz profile, and correct "+string(settings.Owner)+" in "+d.whereSet(settings.Owner))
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
	d.checkPostsIn(ctx, agent, "home", settings.Home, agent.Settings.Home, "scheduled jobs can post in")
}

// checkPostsIn checks the channel that a variable names, if it is set. Success comes before the channel's name in the report.
func (d *doctor) checkPostsIn(ctx context.Context, agent *app.Agent, name string, variable settings.Name, wanted, success string) {
	if wanted == "" {
		return
	}
	joined, err := agent.Directory.FetchJoined(ctx)
	if err != nil {
		d.add(name, failed, err.Error(), "check that the relay is up")
		return
	}
	setting := fmt.Sprintf("%s is %q", variable, wanted)
	const fix = "set it to one of the agent's channels, or add the agent to that one in Buzz"
	switch found, err := agent.Channels.Find(ctx, wanted); {
	case err != nil:
		d.add(name, failed, setting+": "+err.Error(), fix)
	case found.ID != agent.Settings.Group && !slices.ContainsFunc(joined, func(c directory.Channel) bool { return c.ID == found.ID && !c.Archived }):
		d.add(name, failed, setting+", which does not exist, is archived, or does not have the agent in it", fix)
	default:
		d.add(name, passed, fmt.Sprintf("%s %q", success, cmp.Or(found.Name, wanted)), "")
	}
}

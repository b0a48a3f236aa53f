package setup

import (
	"context"
	"errors"
	"fmt"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/runtime/buzz/channel"
	"buzz-hermes-acp/runtime/buzz/rights"
)

// chooseTeam saves the team that --team names. Without that flag it asks for one, if this is the time to.
func (j *joiner) chooseTeam(ctx context.Context, name string, asks bool) error {
	if name != "" || !asks || !j.ui.CanAsk() || j.app.Source.Get(settings.Team)+j.app.Source.Get("BUZZ_GROUP_ID") != "" {
		return j.saveTeam(ctx, name)
	}
	j.ui.Print("\nSo far only you can give the agent work. Everyone in one private channel can be given the same right.\n")
	j.ui.Accepted("The name of that channel, or nothing for no team", func(name string) error {
		if _, _, err := j.findTeam(ctx, name); isUnseen(err) {
			return fmt.Errorf("the agent is in no channel called %q. Add it there in Buzz, with the role bot, and answer again", name)
		}
		return j.saveTeam(ctx, name)
	})
	return nil
}

// saveTeam finds the channel that --team names, and saves its id once the relay shows that it can be a team's.
func (j *joiner) saveTeam(ctx context.Context, name string) error {
	if name == "" {
		return nil
	}
	policy, members, err := j.findTeam(ctx, name)
	if isUnseen(err) && j.wait > 0 {
		j.ui.Printf("\nTo do: add the agent to the team's channel, with the role bot. Waiting for that, for up to %s.\n", j.wait)
	}
	for deadline := time.Now().Add(j.wait); isUnseen(err) && time.Now().Before(deadline); {
		time.Sleep(channelPollInterval)
		policy, members, err = j.findTeam(ctx, name)
	}
	if isUnseen(err) {
		return fmt.Errorf("the team is not saved: %w. Once the agent (%s) is in that channel, run init with --team again", err, j.agent.Self().Npub())
	} else if err != nil {
		return fmt.Errorf("the team is not saved: %w", err)
	}
	if err := settings.Save(j.app.Source.File, settings.Values{settings.Team: string(policy.Team)}); err != nil {
		return err
	}
	j.ui.Printf("\nThe team is the private channel %q (%s); members: %d. Each of them can use Hermes's shell, and add others.\n",
		j.agent.Directory.Channel(policy.Team).Name, policy.Team, members)
	return nil
}

func (j *joiner) findTeam(ctx context.Context, name string) (policy rights.Policy, members int, _ error) {
	found, err := j.agent.Channels.Find(ctx, name)
	if err != nil {
		return policy, 0, err
	}
	policy = rights.Policy{Owner: j.agent.Settings.Owner, Team: found.ID}
	members, err = rights.New(policy, j.agent.Directory, j.app.Log).TeamMembers(ctx)
	return policy, members, err
}

// isUnseen reports whether err may only mean that the agent has not been added to the channel yet.
func isUnseen(err error) bool {
	problem, judged := errors.AsType[*rights.TeamError](err)
	return judged && problem.Unseen || errors.Is(err, channel.ErrNoChannel)
}

package setup

import (
	"context"
	"errors"
	"fmt"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/runtime/buzz/channel"
	"buzz-hermes-acp/runtime/buzz/rights"
)

// chooseTeam saves the team that --team names. Without that flag it asks for one, if this is the time to.
func (w *wizard) chooseTeam(ctx context.Context, agent *app.Agent, asks bool) error {
	if w.Team != "" || !asks || w.in == nil || w.app.Source.Get(settings.Team)+w.app.Source.Get("BUZZ_GROUP_ID") != "" {
		return w.saveTeam(ctx, agent)
	}
	fmt.Fprint(w.out, "\nSo far only you can give the agent work. Everyone in one private channel can be given the same right.\n")
	for {
		w.Team = w.answer("The name of that channel, or nothing for no team")
		if _, _, err := w.findTeam(ctx, agent); w.Team != "" && isUnseen(err) {
			fmt.Fprintf(w.out, "The agent is in no channel called %q. Add it there in Buzz, with the role bot, and answer again.\n", w.Team)
		} else if err := w.saveTeam(ctx, agent); err != nil {
			fmt.Fprintf(w.out, "That will not do: %v.\n", err)
		} else {
			return nil
		}
	}
}

// saveTeam finds the channel that --team names, and saves its id once the relay shows that it can be a team's.
func (w *wizard) saveTeam(ctx context.Context, agent *app.Agent) error {
	if w.Team == "" {
		return nil
	}
	policy, members, err := w.findTeam(ctx, agent)
	if isUnseen(err) && w.Wait > 0 {
		fmt.Fprintf(w.out, "\nTo do: add the agent to the team's channel, with the role bot. Waiting for that, for up to %s.\n", w.Wait)
	}
	for deadline := time.Now().Add(w.Wait); isUnseen(err) && time.Now().Before(deadline); {
		time.Sleep(channelPollInterval)
		policy, members, err = w.findTeam(ctx, agent)
	}
	if isUnseen(err) {
		return fmt.Errorf("the team is not saved: %w. Once the agent (%s) is in that channel, run init with --team again", err, agent.Self().Npub())
	} else if err != nil {
		return fmt.Errorf("the team is not saved: %w", err)
	}
	if err := settings.Save(w.app.Source.File, settings.Values{settings.Team: string(policy.Team)}); err != nil {
		return err
	}
	fmt.Fprintf(w.out, "\nThe team is the private channel %q (%s); members: %d. Each of them can use Hermes's shell, and add others.\n",
		agent.Directory.Channel(policy.Team).Name, policy.Team, members)
	return nil
}

func (w *wizard) findTeam(ctx context.Context, agent *app.Agent) (policy rights.Policy, members int, _ error) {
	found, err := agent.Channels.Find(ctx, w.Team)
	if err != nil {
		return policy, 0, err
	}
	policy = rights.Policy{Owner: agent.Settings.Owner, Team: found.ID}
	members, err = rights.New(policy, agent.Directory, w.app.Log).TeamMembers(ctx)
	return policy, members, err
}

// isUnseen reports whether err may only mean that the agent has not been added to the channel yet.
func isUnseen(err error) bool {
	problem, judged := errors.AsType[*rights.TeamError](err)
	return judged && problem.Unseen || errors.Is(err, channel.ErrNoChannel)
}

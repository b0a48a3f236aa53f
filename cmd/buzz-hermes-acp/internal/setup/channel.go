package setup

import (
	"context"
	"errors"
	"fmt"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app"
	"buzz-hermes-acp/runtime/buzz/directory"
)

// joinOpenChannel joins the channel that --channel names. Without that flag it offers the open channels to
// an agent that is in none, if there is someone to ask. It reports whether it joined one.
func (j *joiner) joinOpenChannel(ctx context.Context, name string, joined []directory.Channel) (bool, error) {
	joined = directory.WithoutDMs(joined)
	_, err := directory.Find(joined, name)
	if name == "" && (!j.ui.CanAsk() || len(joined) > 0) || !errors.Is(err, directory.ErrUnknownChannel) {
		return false, nil
	}
	open, err := j.agent.Directory.FetchOpen(ctx)
	if name != "" {
		if err == nil {
			err = joinByName(ctx, j.agent, name, open)
		}
		return err == nil, err
	}
	if len(open) == 0 { // without the list, a person can still add the agent
		return false, nil
	}
	question := fmt.Sprintf("\nAn open channel to join (%s), or nothing to add the agent yourself", ChannelNames(open))
	name = j.ui.Accepted(question, func(name string) error { return joinByName(ctx, j.agent, name, open) })
	return name != "", nil
}

func joinByName(ctx context.Context, agent *app.Agent, name string, open []directory.Channel) error {
	found, err := directory.Find(open, name)
	switch {
	case len(open) == 0:
		return fmt.Errorf("the relay lists no open channel, so a member of %q must add the agent", name)
	case errors.Is(err, directory.ErrUnknownChannel):
		return fmt.Errorf("no open channel is called %q (open: %s); only a member can add the agent to a private one", name, ChannelNames(open))
	case err != nil:
		return fmt.Errorf("of the open channels, %w", err)
	}
	if err := agent.Directory.Join(ctx, agent.Profile.Signer, found.ID); err != nil {
		return fmt.Errorf("the agent cannot join %q: %w", name, err)
	}
	return nil
}

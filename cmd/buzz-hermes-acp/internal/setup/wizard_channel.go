package setup

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app"
	"buzz-hermes-acp/runtime/buzz/directory"
)

// joinOpenChannel joins the channel that --channel names. Without that flag it offers the open channels to
// an agent that is in none, if there is someone to ask. It reports whether it joined one.
func (w *wizard) joinOpenChannel(ctx context.Context, agent *app.Agent, joined []directory.Channel) (bool, error) {
	inChannel := slices.ContainsFunc(joined, func(c directory.Channel) bool { return !c.DM })
	if w.Channel == "" && (w.in == nil || inChannel) || len(channelsCalled(w.Channel, joined)) > 0 {
		return false, nil
	}
	open, err := agent.Directory.FetchOpen(ctx)
	if w.Channel != "" {
		if err == nil {
			err = joinByName(ctx, agent, w.Channel, open)
		}
		return err == nil, err
	}
	for len(open) > 0 { // without the list, a person can still add the agent
		name := w.answer(fmt.Sprintf("\nAn open channel to join (%s), or nothing to add the agent yourself", channelNames(open)))
		if name == "" {
			break
		}
		err := joinByName(ctx, agent, name, open)
		if err == nil {
			return true, nil
		}
		fmt.Fprintf(w.out, "That will not do: %v.\n", err)
	}
	return false, nil
}

func joinByName(ctx context.Context, agent *app.Agent, name string, open []directory.Channel) error {
	found := channelsCalled(name, open)
	switch {
	case len(found) == 0 && len(open) == 0:
		return fmt.Errorf("the relay lists no open channel, so a member of %q must add the agent", name)
	case len(found) == 0:
		return fmt.Errorf("no open channel is called %q (open: %s); only a member can add the agent to a private one", name, channelNames(open))
	case len(found) > 1:
		var ids []string
		for _, c := range found {
			ids = append(ids, string(c.ID))
		}
		return fmt.Errorf("several open channels are called %q, so give one of their ids: %s", name, strings.Join(ids, ", "))
	}
	if err := agent.Directory.Join(ctx, agent.Profile.Signer, found[0].ID); err != nil {
		return fmt.Errorf("the agent cannot join %q: %w", name, err)
	}
	return nil
}

// channelsCalled returns the channels that have a name, with or without its #, or an id.
func channelsCalled(name string, channels []directory.Channel) []directory.Channel {
	name = strings.TrimPrefix(strings.TrimSpace(name), "#")
	return slices.DeleteFunc(slices.Clone(channels), func(c directory.Channel) bool {
		return name == "" || c.DM || !strings.EqualFold(c.Name, name) && !strings.EqualFold(string(c.ID), name)
	})
}

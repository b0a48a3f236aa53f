package setup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app"
	"buzz-hermes-acp/runtime/buzz/directory"
	"buzz-hermes-acp/runtime/relay"
)

const (
	channelPollInterval = 2 * time.Second
	// maxNamed keeps a list of channels to a line or two.
	maxNamed = 8
)

// join gets the agent onto the relay and into a channel, saying what only a person can do.
func (w *wizard) join(ctx context.Context, agent *app.Agent, keyRefused, asksForTeam bool) error {
	if w.Invite != "" {
		if err := agent.Relay.ClaimInvite(ctx, w.Invite); err != nil {
			return fmt.Errorf("the invite was not claimed: %w", err)
		}
		fmt.Fprintln(w.out, "The invite is claimed.")
	}
	ready, err := w.awaitChannel(ctx, agent)
	if err != nil {
		return err
	}
	if err := w.chooseTeam(ctx, agent, asksForTeam && ready); err != nil {
		return err
	}
	start := w.startCommand()
	if keyRefused {
		w.printKeyRemedies()
		start = w.commandLine("init")
	}
	if !ready && w.Wait > 0 {
		return fmt.Errorf("the agent is still in no channel after %s; once it is, run `%s`", w.Wait, start)
	} else if keyRefused {
		return nil
	}
	if _, fix := ApprovalsProblem(w.app.LocalHermes().Config()); fix != "" {
		fmt.Fprintf(w.out, "\nTo do: %s. Until then the agent takes no requests.\n", fix)
	}
	me, _ := agent.Directory.FetchPerson(ctx, agent.Self()) // without a profile it goes by the settings
	return w.finish(ctx, "mention @"+cmp.Or(me.Name, agent.Settings.Handle, app.DefaultName))
}

func (w *wizard) awaitChannel(ctx context.Context, agent *app.Agent) (bool, error) {
	shown, published, offered := "", false, false
	for deadline := time.Now().Add(w.Wait); ; time.Sleep(channelPollInterval) {
		channels, err := agent.ActiveChannels(ctx)
		if err == nil && !offered { // only now is the agent known to be admitted
			offered = true
			joined, joinErr := w.joinOpenChannel(ctx, agent, channels)
			if joinErr != nil {
				return false, joinErr
			}
			if joined {
				channels, err = agent.ActiveChannels(ctx)
			}
		}
		refusal, _ := errors.AsType[*relay.Refusal](err)
		channels = directory.WithoutDMs(channels)
		ready, step := len(channels) > 0, ChannelSteps(agent)
		switch {
		case refusal != nil && refusal.Cause == relay.NotMember:
			step = "the relay is closed, so " + AdmissionSteps(agent.Self())
		case err != nil && shown == "":
			return false, fmt.Errorf("the relay at %s: %w; `%s` may tell why", agent.Settings.RelayURL, err, w.commandLine("doctor"))
		case err != nil: // a relay that has answered before may be restarting
			step = shown
		case !published || ready:
			// Published early, the profile lets whoever adds the agent find it by name.
			if err := agent.SyncProfile(ctx, channels); err != nil {
				fmt.Fprintf(w.out, "\nThe profile was not published: %v\n", err)
			}
			published = true
		}
		if ready {
			fmt.Fprintf(w.out, "\nThe agent is in %s.\n", ChannelNames(channels))
			return true, nil
		}
		if step != shown {
			fmt.Fprintf(w.out, "\nTo do: %s.\n", step)
			if w.Wait == 0 {
				return false, nil
			}
			fmt.Fprintf(w.out, "Waiting for that, for up to %s. Ctrl-C loses nothing", w.Wait)
			shown = step
		}
		fmt.Fprint(w.out, ".")
		if time.Now().After(deadline) {
			fmt.Fprintln(w.out)
			return false, nil
		}
	}
}

// ChannelNames lists channels for people.
func ChannelNames(channels []directory.Channel) string {
	var names []string
	for _, c := range channels {
		names = append(names, strconv.Quote(c.Name))
	}
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	if len(names) > maxNamed {
		return fmt.Sprintf("%d channels", len(channels))
	}
	return strings.Join(names, ", ")
}

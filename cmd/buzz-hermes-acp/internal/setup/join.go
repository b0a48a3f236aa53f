package setup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/setup/dialog"
	"buzz-hermes-acp/runtime/buzz/directory"
	"buzz-hermes-acp/runtime/relay"
)

// joiner gets an agent into a channel, and settles its team.
type joiner struct {
	app   *app.App
	ui    *dialog.Dialog
	agent *app.Agent
	wait  time.Duration // for someone to add the agent to a channel
}

const (
	channelPollInterval = 2 * time.Second
	// maxNamed keeps a list of channels to a line or two.
	maxNamed = 8
)

// awaitChannel reports whether the agent is in a channel. It first joins the open one with a name, unless that is "".
func (j *joiner) awaitChannel(ctx context.Context, name string) (bool, error) {
	shown, published, offered := "", false, false
	for deadline := time.Now().Add(j.wait); ; time.Sleep(channelPollInterval) {
		channels, err := j.agent.ActiveChannels(ctx)
		if err == nil && !offered { // only now is the agent known to be admitted
			offered = true
			joined, joinErr := j.joinOpenChannel(ctx, name, channels)
			if joinErr != nil {
				return false, joinErr
			}
			if joined {
				channels, err = j.agent.ActiveChannels(ctx)
			}
		}
		refusal, _ := errors.AsType[*relay.Refusal](err)
		channels = directory.WithoutDMs(channels)
		ready, step := len(channels) > 0, ChannelSteps(j.agent)
		switch {
		case refusal != nil && refusal.Cause == relay.NotMember:
			step = "the relay is closed, so " + AdmissionSteps(j.app.Source, j.agent.Self())
		case err != nil && shown == "":
			return false, fmt.Errorf("the relay at %s: %w; `%s` may tell why", j.agent.Settings.RelayURL, err, j.app.Source.Command("doctor"))
		case err != nil: // a relay that has answered before may be restarting
			step = shown
		case !published || ready:
			// Published early, the profile lets whoever adds the agent find it by name.
			if err := j.agent.SyncProfile(ctx, channels); err != nil {
				j.ui.Printf("\nThe profile was not published: %v\n", err)
			}
			published = true
		}
		if ready {
			j.ui.Printf("\nThe agent is in %s.\n", ChannelNames(channels))
			return true, nil
		}
		if step != shown {
			j.ui.Printf("\nTo do: %s.\n", step)
			if j.wait == 0 {
				return false, nil
			}
			j.ui.Printf("Waiting for that, for up to %s. Ctrl-C loses nothing", j.wait)
			shown = step
		}
		j.ui.Print(".")
		if time.Now().After(deadline) {
			j.ui.Print("\n")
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

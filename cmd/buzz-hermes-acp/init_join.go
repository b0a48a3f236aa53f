package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"buzz-hermes-acp/runtime/buzz"
	"buzz-hermes-acp/runtime/relay"
)

const (
	channelPoll = 2 * time.Second
	// maxNamed keeps a list of channels to a line or two.
	maxNamed = 8
)

// join gets the agent onto the relay and into a channel, saying what only a person can do.
func (s *setup) join(ctx context.Context, d daemon) error {
	ag := s.agent(d.buzz, false)
	if s.Invite != "" {
		if err := ag.relay.ClaimInvite(ctx, s.Invite); err != nil {
			return fmt.Errorf("the invite was not claimed: %w", err)
		}
		fmt.Println("The invite is claimed.")
	}
	ready, err := s.awaitChannel(ctx, ag, d)
	if err != nil {
		return err
	}
	start := s.commandLine("relay")
	if s.Systemd != "" {
		start = "systemctl enable --now " + shellWord(s.Systemd)
	}
	if !ready && s.Wait > 0 {
		return fmt.Errorf("the agent is still in no channel after %s; once it is, run `%s`", s.Wait, start)
	}
	me, _ := ag.Person(ctx, ag.Self()) // without a profile it goes by the settings
	fmt.Printf("\nNext: run `%s`, and mention @%s.\n", start, cmp.Or(me.Name, d.buzz.Handle, defaultName))
	return nil
}

func (s *setup) awaitChannel(ctx context.Context, ag agent, d daemon) (bool, error) {
	told, published := "", false
	for deadline := time.Now().Add(s.Wait); ; time.Sleep(channelPoll) {
		channels, err := d.channels(ctx, ag)
		refusal, _ := errors.AsType[*relay.Refusal](err)
		ready, step := len(channels) > 0, channelSteps(ag.Self(), d.buzz.Group)
		switch {
		case refusal != nil && refusal.Cause == relay.NotMember:
			step = "the relay is closed, so " + admissionSteps(ag.Self())
		case err != nil && told == "":
			return false, fmt.Errorf("the relay at %s: %w; `%s` may tell why", d.buzz.RelayURL, err, s.commandLine("doctor"))
		case err != nil: // a relay that has answered before may be restarting
			step = told
		case !published || ready:
			// Published early, the profile lets whoever adds the agent find it by name.
			if _, err := ag.PublishProfile(ctx, s.profile(d.buzz, d.hearing), channels); err != nil && !d.isPlain(err) {
				fmt.Printf("\nThe profile was not published: %v\n", err)
			}
			published = true
		}
		if ready {
			fmt.Printf("\nThe agent is in %s.\n", channelNames(channels))
			return true, nil
		}
		if step != told {
			if fmt.Printf("\nTo do: %s.\n", step); s.Wait == 0 {
				return false, nil
			}
			fmt.Printf("Waiting for that, for up to %s. Ctrl-C loses nothing", s.Wait)
			told = step
		}
		if fmt.Print("."); time.Now().After(deadline) {
			fmt.Println()
			return false, nil
		}
	}
}

func channelNames(channels []buzz.Channel) string {
	var names []string
	for _, c := range channels {
		if c.DM {
			names = append(names, "a direct message")
		} else {
			names = append(names, strconv.Quote(c.Name))
		}
	}
	if names = slices.Compact(slices.Sorted(slices.Values(names))); len(names) > maxNamed {
		return fmt.Sprintf("%d channels", len(channels))
	}
	return strings.Join(names, ", ")
}

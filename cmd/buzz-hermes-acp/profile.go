package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/service"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/status"
	"buzz-hermes-acp/runtime/buzz/channel"
	"buzz-hermes-acp/runtime/buzz/directory"
	"buzz-hermes-acp/runtime/buzz/profile"
	"buzz-hermes-acp/runtime/nostr"
)

type profileCommand struct {
	Intro   bool
	Channel string
}

func newProfile(a *app.App) *cobra.Command {
	var c profileCommand
	cmd := command("profile", "Publish the agent's name and picture, and its entry in Buzz's list of agents", 0, func([]string) error { return c.run(a) })
	cmd.Long = cmd.Short + ".\n\nThat entry is what offers the agent when somebody types @. `relay` publishes both by itself;\nunder buzz-acp, run this once, and again after the agent has joined a channel."
	cmd.Flags().BoolVar(&c.Intro, "intro", false, "also post an introduction")
	cmd.Flags().StringVar(&c.Channel, "channel", "", "the `CHANNEL` for the introduction, if not the home channel or the only one")
	return cmd
}

func (c profileCommand) run(a *app.App) error {
	if c.Channel != "" && !c.Intro {
		return app.Usagef("--channel is where the introduction goes, and needs --intro")
	}
	var s settings.Buzz
	err := a.StartForPerson(func() (err error) {
		s, err = a.Source.Standalone(false)
		return err
	})
	if err != nil {
		return err
	}
	explain := status.UseServiceOutbox(a, service.Installed("/"), s)
	ctx, agent := untilStopped(), a.Agent(s, false)
	channels, err := agent.ActiveChannels(ctx)
	if err != nil {
		return err
	}
	home := cmp.Or(c.Channel, s.Home, onlyChannel(channels))
	if c.Intro && home == "" {
		return app.Usagef("say where the introduction goes, with --channel")
	}
	wanted := agent.WantedProfile()
	wanted.RecordOnly = false
	changed, err := agent.Profile.Publish(ctx, wanted, channels)
	if err != nil && !agent.IsPlainRelay(err) {
		return err
	}
	for _, kind := range []nostr.Kind{nostr.KindProfile, nostr.KindAgentRecord} {
		what, state := "The profile", "is up to date"
		if kind == nostr.KindAgentRecord {
			what = "The directory record"
		}
		if slices.Contains(changed, kind) {
			state = "was published"
		} else if kind == nostr.KindAgentRecord && err != nil {
			state = "is not something that this relay keeps"
		}
		fmt.Printf("%s %s.\n", what, state)
	}
	if !c.Intro {
		return nil
	}
	return explain(c.introduce(ctx, agent, wanted, home))
}

func onlyChannel(channels []directory.Channel) string {
	if shared := directory.WithoutDMs(channels); len(shared) == 1 {
		return string(shared[0].ID)
	}
	return ""
}

func (profileCommand) introduce(ctx context.Context, agent *app.Agent, wanted profile.Profile, where string) error {
	text, textErr := agent.Profile.Introduction(ctx, wanted)
	client, clientErr := agent.Channels.Open(ctx, where)
	if err := errors.Join(textErr, clientErr); err != nil {
		return err
	}
	if _, err := client.Post(ctx, channel.Post{Text: text}); err != nil {
		return err
	}
	fmt.Println("The introduction was posted.")
	return nil
}

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/spf13/cobra"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/settings"
	"buzz-hermes-acp/runtime/buzz"
	"buzz-hermes-acp/runtime/buzz/listen"
	"buzz-hermes-acp/runtime/nostr"
)

type profileCommand struct {
	Intro   bool
	Channel string
}

func newProfile(a *app) *cobra.Command {
	var c profileCommand
	cmd := command("profile", "Publish the agent's profile and directory record", 0, func([]string) error { return c.run(a) })
	cmd.Flags().BoolVar(&c.Intro, "intro", false, "also post an introduction")
	cmd.Flags().StringVar(&c.Channel, "channel", "", "the `CHANNEL` for the introduction, if not the home channel or the only one")
	return cmd
}

func (c profileCommand) run(a *app) error {
	if c.Channel != "" && !c.Intro {
		return usagef("--channel is where the introduction goes, and needs --intro")
	}
	var d daemon
	if err := a.start(slog.LevelWarn, func() error { return d.readBuzz(a, false) }); err != nil {
		return err
	}
	ctx, ag := untilStopped(), a.agent(d.buzz, false)
	channels, err := d.channels(ctx, ag)
	if err != nil {
		return err
	}
	home := cmp.Or(c.Channel, d.buzz.Home, onlyChannel(channels))
	if c.Intro && home == "" {
		return usagef("say where the introduction goes, with --channel")
	}
	profile := a.profile(d.buzz, d.hearing)
	profile.RecordOnly = false
	changed, err := ag.PublishProfile(ctx, profile, channels)
	if err != nil && !d.isPlain(err) {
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
	return c.introduce(ctx, ag, profile, home)
}

func onlyChannel(channels []buzz.Channel) string {
	if shared := slices.DeleteFunc(slices.Clone(channels), func(c buzz.Channel) bool { return c.DM }); len(shared) == 1 {
		return string(shared[0].ID)
	}
	return ""
}

func (profileCommand) introduce(ctx context.Context, ag agent, profile buzz.Profile, channel string) error {
	text, textErr := ag.Introduction(ctx, profile)
	desk, deskErr := ag.Desk(ctx, channel, false)
	if err := errors.Join(textErr, deskErr); err != nil {
		return err
	}
	if _, err := desk.Post(ctx, buzz.Post{Text: text}); err != nil {
		return err
	}
	fmt.Println("The introduction was posted.")
	return nil
}

// profile offers the agent to exactly those whom the gate admits.
func (a *app) profile(s settings.Buzz, h settings.Hearing) buzz.Profile {
	p := buzz.Profile{
		Handle: s.Handle, Picture: s.Picture, Description: a.core.Instruction, Anyone: h.Gate.Audience == listen.Anyone, RecordOnly: !h.PublishProfile,
	}
	if s.Owner != "" {
		p.Allowed = []nostr.PubKey{s.Owner}
	}
	switch h.Gate.Audience {
	case listen.Allowlist:
		p.Allowed = append(p.Allowed, slices.DeleteFunc(slices.Clone(h.Gate.Allow), func(k nostr.PubKey) bool { return k == s.Owner })...)
	case listen.Nobody:
		p.Allowed = []nostr.PubKey{}
	}
	return p
}

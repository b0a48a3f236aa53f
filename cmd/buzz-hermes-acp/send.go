package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/service"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/status"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/terminal"
	"buzz-hermes-acp/runtime/buzz/channel"
	"buzz-hermes-acp/runtime/exchange"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay"
)

type sendCommand struct {
	Channel, ReplyTo string
	File, Text       []string
}

func newSend(a *app.App) *cobra.Command {
	var c sendCommand
	cmd := command("send --channel CHANNEL [TEXT]", "Post one message to a channel", anyArgs, func(args []string) error {
		c.Text = args
		if c.Channel == "" {
			return app.Usagef("say where the message goes, with --channel")
		}
		return c.run(a)
	})
	cmd.Long = cmd.Short + `, and print its id. With no TEXT it reads stdin.
Put -- before a TEXT that starts with a dash.

Exit codes:
  0  posted
  1  not posted
  2  wrong arguments, or no such channel or message
  3  refused by the relay
  4  stored and not posted yet; relay, or the next send to that channel, posts it`
	cmd.Flags().StringVar(&c.Channel, "channel", "", "the name or id of the `CHANNEL`")
	cmd.Flags().StringVar(&c.ReplyTo, "reply-to", "", "post in the thread of the message with this `ID`")
	cmd.Flags().StringArrayVar(&c.File, "file", nil, "attach a `FILE`; may be repeated")
	return cmd
}

func (c sendCommand) run(a *app.App) error {
	var s settings.Buzz
	err := a.Start(app.NoLog, func() (err error) {
		s, err = a.Source.Buzz(false)
		return err
	})
	if err != nil {
		return err
	}
	post, err := c.read()
	if err != nil {
		return exitError{exitUsage, err}
	}
	ctx := untilStopped()
	explain := status.UseServiceOutbox(a, service.Installed("/"), s)
	client, err := a.Agent(s, false).Channels.Open(ctx, c.Channel)
	var id nostr.ID
	if err == nil {
		id, err = client.Post(ctx, post)
	}
	switch {
	case err == nil:
		_, err = fmt.Println(id)
	case errors.Is(err, channel.ErrQueued):
		err = exitError{exitQueued, explain(err)}
	case errors.Is(err, channel.ErrRefused), relay.RefusedFor(err, relay.Permanent, relay.NotMember):
		err = exitError{exitRefused, err}
	case errors.Is(err, channel.ErrNoChannel), errors.Is(err, channel.ErrNoMessage):
		err = exitError{exitUsage, err}
	}
	return err
}

func (c sendCommand) read() (channel.Post, error) {
	post := channel.Post{Text: strings.Join(c.Text, " "), ReplyTo: nostr.ID(c.ReplyTo)}
	for _, name := range c.File {
		file, err := exchange.OpenLocal(name) // it is closed when the command exits
		if err != nil {
			return post, fmt.Errorf("%s: %w", name, err)
		}
		if file.Size == 0 {
			return post, fmt.Errorf("%s is empty, and the relay stores no empty file", name)
		}
		post.Files = append(post.Files, file)
	}
	var err error
	if len(c.Text) == 0 && (len(c.File) == 0 || !terminal.IsTerminal(os.Stdin)) {
		post.Text, err = readStdin()
	}
	if err == nil && strings.TrimSpace(post.Text) == "" && len(post.Files) == 0 {
		err = errors.New("there is nothing to send: give text, as an argument or on stdin, or --file")
	}
	return post, err
}

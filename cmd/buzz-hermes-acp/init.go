package main

import (
	"context"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/setup"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/terminal"
)

// interactiveWait is the default of --wait at a terminal.
const interactiveWait = 15 * time.Minute

func newInit(a *app.App) *cobra.Command {
	opts := setup.Options{Piped: os.Stdin}
	var noInput bool
	var cmd *cobra.Command
	cmd = command("init", "Set everything up, step by step or from flags", 0, func([]string) error {
		var answers io.Reader
		if !noInput && terminal.IsTerminal(os.Stdin) {
			answers = os.Stdin
			if !cmd.Flags().Changed("wait") {
				opts.Wait = interactiveWait
			}
		}
		return setup.Init(context.Background(), a, opts, answers, os.Stdout)
	})
	cmd.Long = cmd.Short + ".\n\nIt saves what the flags, the environment and your answers say, and keeps everything else,\nso it is safe to run again. With --agent NAME it makes another agent, which has its own key,\npersona and Hermes profile."
	flags := cmd.Flags()
	flags.StringVar(&opts.HermesURL, "hermes-url", "", "the `URL` of Hermes's API server")
	flags.StringVar(&opts.HermesKeyFile, "hermes-key-file", "", "a `FILE` with Hermes's API_SERVER_KEY; a local Hermes's is found without it")
	flags.StringVar(&opts.Relay, "relay", "", "the Buzz relay's `URL`; leave it out for an editor or buzz-acp")
	flags.StringVar(&opts.Owner, "owner", "", "your own `NPUB`")
	flags.StringVar(&opts.AuthTag, "auth-tag", "", "the `TAG` from Buzz's \"Authorize external identity\" or from attest, in place of --owner")
	flags.StringVar(&opts.Channel, "channel", "", "the name or id of an open `CHANNEL` to join")
	flags.StringVar(&opts.Name, "name", "", "the `NAME` that people type after @")
	flags.StringVar(&opts.Persona, "persona", "", "the agent's private instructions, as `TEXT`")
	flags.BoolVar(&opts.Update, "update", false, "allow a saved agent's name, or a named agent's persona, owner or addresses, to change")
	flags.StringVar(&opts.Invite, "invite", "", "an invite `LINK` or code, for a closed relay")
	flags.BoolVar(&opts.Login, "login", false, "sign in, to enrol the agent in a community that requires federated identity")
	flags.DurationVar(&opts.Wait, "wait", 0, "the `TIME` to wait for a channel; 15m at a terminal")
	flags.BoolVar(&opts.MCP, "mcp", false, "give Hermes the Buzz tools, and print its mcp_servers entry")
	flags.StringVar(&opts.Team, "team", "", "the name or id of a private `CHANNEL` whose people may ask, as the owner may")
	flags.BoolVar(&opts.Guests, "guests", false, "make a Hermes profile with no shell, for people who are not members")
	flags.StringVar(&opts.Systemd, "systemd", "", "write a unit `FILE` that runs relay as a user of its own")
	flags.BoolVar(&opts.SameUser, "same-user", false, "accept a local Hermes that can read the agent's key")
	flags.BoolVar(&opts.Desktop, "desktop", false, "write the custom-harness file of the legacy Buzz Desktop; Buzz 1.0 needs relay")
	flags.BoolVar(&opts.Editors, "editors", false, "print the entries for Zed and JetBrains")
	flags.BoolVar(&noInput, "no-input", false, "ask nothing, even at a terminal")
	return cmd
}

package main

import (
	"context"
	"errors"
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
	cmd.Long = cmd.Short + ".\n\nRun it on Hermes's machine, with sudo to install the agent as a service. It shows what it would change\nin Hermes's files, and asks first.\n\nIt saves what the flags, the environment and your answers say, and keeps everything else,\nso it is safe to run again. With --agent NAME it makes another agent, which has its own key,\npersona and Hermes profile."
	cmd.SuggestFor = []string{"setup", "install", "config", "configure", "login"}
	flags := cmd.Flags()
	flags.BoolVarP(&opts.Yes, "yes", "y", false, "take every default without a question; it accepts no risk, and keeps your own choices")
	flags.StringVar(&opts.HermesURL, "hermes-url", "", "the `URL` of Hermes's API server")
	flags.StringVar(&opts.HermesKeyFile, "hermes-key-file", "", "a `FILE` with Hermes's API_SERVER_KEY; a local Hermes's is found without it")
	flags.StringVar(&opts.Connect, "connect", "", "a `FILE` with the lines that init printed on Hermes's machine")
	flags.BoolVar(&opts.Serve, "serve", false, "set this machine's Hermes up for an agent or editor on another, and print those lines")
	flags.StringVar(&opts.Address, "address", "", "for --serve, this machine's private `IP` address; without it, use an SSH tunnel")
	flags.StringVar(&opts.AgentAddress, "agent-address", "", "for --serve, the private `IP` address of the agent's machine, which has the Buzz tools")
	flags.StringVar(&opts.Relay, "relay", "", "the Buzz relay's `URL`; leave it out for an editor or buzz-acp")
	flags.StringVar(&opts.Owner, "owner", "", "your own `NPUB`")
	flags.StringVar(&opts.AuthTag, "auth-tag", "", "the `TAG` from Buzz's \"Authorize external identity\" or from attest, in place of --owner")
	flags.StringVar(&opts.Channel, "channel", "", "the name or id of an open `CHANNEL` to join")
	flags.StringVar(&opts.Name, "name", "", "the `NAME` that people type after @")
	flags.StringVar(&opts.Persona, "persona", "", "the agent's private instructions, as `TEXT`")
	flags.BoolVar(&opts.Update, "update", false, "allow a saved agent's name, or a named agent's persona, owner or addresses, to change")
	flags.StringVar(&opts.Invite, "invite", "", "an invite `LINK` or code, for a closed relay")
	flags.BoolVar(&opts.Login, "login", false, "sign in, to enrol the agent in a community that requires federated identity")
	flags.Func("wait", "the `TIME` to wait for Hermes to restart, and for a channel; 15m at a terminal", func(text string) (err error) {
		if opts.Wait, err = time.ParseDuration(text); err != nil {
			return errors.New("give a time with its unit, such as 30s or 10m")
		}
		return nil
	})
	flags.BoolVar(&opts.MCP, "mcp", false, "print the mcp_servers entry for a Hermes whose files init does not change")
	flags.StringVar(&opts.Team, "team", "", "the name or id of a private `CHANNEL` whose people may ask, as the owner may")
	flags.BoolVar(&opts.Guests, "guests", false, "make a Hermes profile with no shell, for people who are not members")
	flags.StringVar(&opts.Systemd, "systemd", "", "write the service's unit to `FILE`; with sudo, init installs one by itself")
	flags.BoolVar(&opts.SameUser, "same-user", false, "accept a local Hermes that can read the agent's key")
	flags.BoolVar(&opts.Desktop, "desktop", false, "write the custom-harness file of the legacy Buzz Desktop; Buzz 1.0 needs relay")
	flags.BoolVar(&opts.Editors, "editors", false, "set up for an editor, and print the entries for Zed and JetBrains")
	flags.BoolVar(&noInput, "no-input", false, "ask nothing, even at a terminal, and so agree to nothing")
	return cmd
}

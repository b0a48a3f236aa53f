package main

import (
	"cmp"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/terminal"
	"buzz-hermes-acp/runtime/nostr"
)

type attestCommand struct{ Agent, Conditions string }

func newAttest() *cobra.Command {
	var c attestCommand
	cmd := command("attest NPUB", "As the owner, print the tag that vouches for an agent", 1, func(args []string) error {
		c.Agent = cmp.Or(args...)
		if c.Agent == "" {
			return app.Usagef("give the agent's npub (its public key), which `%s identity` prints on its machine", program)
		}
		return c.run()
	})
	cmd.Long = cmd.Short + ".\n\nNPUB is the agent's public key, which `identity` prints. The tag is your signed word that the agent is yours.\nIt reads the owner's secret key (nsec1…) from a hidden prompt or from stdin, uses no network and\n" +
		"stores nothing. Set what it prints as the agent's BUZZ_AUTH_TAG."
	cmd.Flags().StringVar(&c.Conditions, "conditions", "", "limit the tag to `TEXT`, such as created_at<1900000000")
	return cmd
}

func (c attestCommand) run() error {
	agent, err := nostr.ParsePubKey(c.Agent)
	if err != nil {
		return app.Usagef("the agent's key: %w", err)
	}
	var text string
	if terminal.IsTerminal(os.Stdin) {
		text, err = terminal.AskHidden("The owner's secret key (nsec or hex)")
	} else {
		text, err = readStdin()
	}
	if err != nil {
		return err
	}
	owner, err := nostr.ParseSecretKey(text)
	if err != nil {
		return fmt.Errorf("the owner's key: %w", err)
	}
	tag, err := owner.Attest(agent, c.Conditions)
	if err != nil {
		return err
	}
	_, err = fmt.Println(tag)
	return err
}

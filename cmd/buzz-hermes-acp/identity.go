package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
)

func newIdentity(a *app.App) *cobra.Command {
	cmd := command("identity", "Print the agent's public key, creating a key if there is none", 0, func([]string) error { return runIdentity(a) })
	cmd.Long = cmd.Short + ".\n\nBuzz knows the agent by this key, which is safe to share. It is printed in two spellings: npub, and hex."
	return cmd
}

func runIdentity(a *app.App) error {
	if err := a.Load(); err != nil {
		return err
	}
	id, err := a.Source.Identity()
	if err != nil {
		return err
	}
	if id.Key == nil {
		if id.Key, err = settings.CreateIdentity(id.File); err != nil {
			return err
		}
		fmt.Fprintf(os.Stderr, "Created a key in %s. Keep it from Hermes, and back it up.\n", id.File)
	}
	_, err = fmt.Printf("npub: %s\npubkey: %s\n", id.Key.Public().Npub(), id.Key.Public())
	return err
}

package setup

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/localhermes"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/setup/dialog"
	"buzz-hermes-acp/runtime/buzz/rights"
	"buzz-hermes-acp/runtime/nostr"
)

// identityChooser settles the agent's key and its owner, and whether Hermes may be able to read that key.
type identityChooser struct {
	app    *app.App
	ui     *dialog.Dialog
	hermes *hermesProbe
}

const sameUserChoice = `
Hermes can read the agent's key, because %s.
Whoever can talk it into running a command could then act as the agent, so relay and serve will not start like this.
The safe way is to run the agent as a user of its own, and Hermes as a user other than root.
`

// chooseSameUser explains the choice if Hermes can read the key, and reports whether relay would still refuse to start.
func (c *identityChooser) chooseSameUser(b settings.Buzz) (refused bool) {
	if !b.GuardKey {
		return false
	}
	local := c.app.LocalHermes()
	awaited := c.hermes.isAwaited(local)
	if awaited {
		local.User = localhermes.Installer(c.app.Source.Env)
	}
	how := app.KeyExposure(c.app.Source, local, b)
	if how == "" {
		if awaited && local.User == nil {
			c.ui.Println("Start Hermes as a user of its own. If it runs as this user or as root it can read the key, and relay then stops.")
		}
		return false
	}
	c.ui.Printf(sameUserChoice, how)
	if c.ui.Confirm("Accept the risk instead?", false) {
		c.app.Source.Env[settings.SameUser] = "true"
		return false
	}
	return true
}

// printKeyRemedies ends an init after which relay would refuse to start.
func (c *identityChooser) printKeyRemedies() {
	c.ui.Print("\nNext, do one of these:\n\n")
	if os.Geteuid() == 0 {
		c.ui.Print("  - Keep the key from Hermes: run Hermes as a user other than root, and let only root read the key.\n")
	} else {
		c.ui.Printf("  - Keep the key from Hermes: run `%s`. On Linux with systemd, that gives the agent a user of its own.\n", app.ServiceCommand)
	}
	c.ui.Printf("  - Accept the risk: run `%s --same-user`, which saves %s.\n", c.app.Source.Command("init"), settings.SameUser)
}

// choose returns the agent's settings, and whether relay would refuse that key.
func (c *identityChooser) choose() (b settings.Buzz, keyRefused bool, err error) {
	agent, err := c.chooseKey()
	if err != nil {
		return b, false, err
	}
	// This comes before the owner's tag, which cannot be revoked, and would be wasted on a key that is given up.
	b, _ = c.app.Source.Buzz(false) // its problems are reported below
	if keyRefused = c.chooseSameUser(b); keyRefused && c.ui.MayAct() {
		c.printKeyRemedies()
		return b, true, errors.New("nothing is set up, since Hermes could read the agent's key")
	}
	c.chooseOwner(agent)
	if b, err = c.app.Source.Standalone(true); err != nil {
		if c.app.Source.Get(settings.Owner)+c.app.Source.Get(settings.AuthTag) == "" && b.Rights.Audience == rights.OwnerOnly {
			err = fmt.Errorf("%w\n%s", err, "Run init again with --owner or --auth-tag. The agent keeps its key.")
		}
		return b, keyRefused, err
	}
	if b.Owner != "" {
		c.ui.Printf("Its owner is %s.\n", b.Owner.Npub())
	}
	return b, keyRefused, nil
}

// chooseKey finds the agent's key, or creates one.
func (c *identityChooser) chooseKey() (nostr.PubKey, error) {
	id, err := c.app.Source.Identity()
	if err != nil {
		return "", err
	}
	// Saving another key would cost the agent its channels, and perhaps the only copy of the old one.
	if saved := c.app.Source.SavedKey(); saved != nil && (id.Key == nil || id.Key.Public() != saved.Public()) {
		return "", fmt.Errorf("%s has another key than the environment; unset one, or use --agent for a second agent", c.app.Source.File)
	}
	if id.Key == nil {
		if c.app.Source.Get(settings.KeyFile) == "" {
			// Named after the settings file, so that two agents never share a key by accident.
			id.File = c.app.Source.File + ".identity.json"
			if filepath.Base(c.app.Source.File) == "env" {
				id.File = filepath.Join(filepath.Dir(c.app.Source.File), "identity.json")
			}
		}
		if id.Key, err = settings.CreateIdentity(id.File); err != nil {
			return "", err
		}
	}
	if c.app.Source.Get(settings.PrivateKey+"_FILE")+c.app.Source.Get(settings.NostrKey+"_FILE") == "" && id.File != "" {
		c.app.Source.Env[settings.KeyFile] = id.File
		c.ui.Printf("The agent's key is in %s; back it up.\n", id.File)
	}
	c.ui.Printf("The agent is %s.\nIn hex, that is %s.\n", id.Key.Public().Npub(), id.Key.Public())
	if c.app.Source.SavedKey() != nil && c.app.Source.Saved[settings.Handle] == "" && c.app.Source.Get(settings.Handle) != "" {
		c.ui.Printf("It was set up before with no name, and gets the name %s. For another agent, use --agent.\n", handleOf(c.app.Source))
	}
	return id.Key.Public(), nil
}

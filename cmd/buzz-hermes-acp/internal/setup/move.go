package setup

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strings"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/localhermes"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/proc"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/setup/dialog"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/nostr"
)

const newKeyNote = `The agent %s, which %s describes, is not moved to the service: Hermes can read its key, because %s.
The service gets a key that Hermes has never seen. To move the old one all the same, remove %s and run this again with --same-user.
`

// earlierAgent is the agent that a person ran as themselves, before they set up the service with sudo.
// The zero value is no agent.
type earlierAgent struct {
	source settings.Source
	key    *nostr.SecretKey
}

// sudoersAgent returns the saved agent of the person who ran sudo.
func sudoersAgent(env settings.Values, name settings.AgentName) earlierAgent {
	account, err := user.Lookup(env["SUDO_USER"])
	if err != nil {
		return earlierAgent{}
	}
	return agentInHome(account.HomeDir, name)
}

func agentInHome(home string, name settings.AgentName) earlierAgent {
	environ := []string{"HOME=" + home, "XDG_STATE_HOME=" + filepath.Join(home, ".local", "state")}
	source, err := settings.Installation{EnvFile: filepath.Join(home, ".config", settings.Program, "env"), Environ: environ}.Load(name, false)
	if err != nil {
		return earlierAgent{}
	}
	return earlierAgent{source, source.SavedKey()}
}

// exposure returns how Hermes can read the agent's key, or "".
func (e earlierAgent) exposure() string {
	core, _ := e.source.Core() // settings that are wrong are reported once they are taken over
	if core.Provider != nil {
		return ""
	}
	local := (&localhermes.Finder{URL: core.HermesURL, Key: core.HermesKey, Env: e.source.Env}).Find()
	if local.Place == localhermes.Unseen && local.User == nil {
		local.User = localhermes.Installer(e.source.Env)
	}
	id, _ := e.source.Identity()
	return local.Exposure(e.key, e.source.FilesWithKey(id))
}

// adopt takes over an earlier agent's key and settings, unless the service has some already. It returns
// what is to be saved. A key that Hermes can read may be in its memory, so that agent is left behind.
func adopt(a *app.App, ui *dialog.Dialog, earlier earlierAgent, sameUser bool) settings.Values {
	values := settings.Values{}
	if id, _ := a.Source.Identity(); earlier.key == nil || id.Key != nil || len(a.Source.Saved) > 0 {
		return values
	}
	npub, file := earlier.key.Public().Npub(), earlier.source.File
	if how := earlier.exposure(); how != "" && !sameUser {
		ui.Printf(newKeyNote, npub, file, how, ownFiles(a))
		return values
	}
	ui.Printf("The service takes over the agent %s, with the settings in %s.\n", npub, file)
	for _, name := range slices.Sorted(maps.Keys(earlier.source.Saved)) {
		switch name {
		case settings.PrivateKey + "_FILE", settings.NostrKey, settings.NostrKey + "_FILE", settings.KeyFile, settings.StateDir:
		case settings.FilesDir: // a service cannot write in a home directory, and is given another exchange
			if dir := earlier.source.Saved[name]; !strings.HasPrefix(dir, earlier.source.Env["HOME"]+"/") {
				values[name] = dir
			}
		default:
			// Root opens the files that its settings name, so another user's settings may not choose them.
			if strings.HasSuffix(string(name), "_FILE") {
				ui.Printf("%s is left out; set it for this command if the service needs it.\n", name)
			} else {
				values[name] = earlier.source.Saved[name]
			}
		}
	}
	values[settings.PrivateKey] = earlier.key.Nsec()
	a.Source.Saved = maps.Clone(values)
	return values
}

// ownFiles names what is to be removed for the agent to be set up afresh. The directory may hold other agents.
func ownFiles(a *app.App) string {
	s := a.Source
	if s.Agent == settings.DefaultAgent && len(s.Installation.Named()) == 0 {
		return filepath.Dir(s.File)
	}
	return s.File + " and its key's file"
}

// moveState copies the agent's state to the directory of a service that has never run, so that it goes
// on where the agent stopped.
func moveState(a *app.App, ui *dialog.Dialog, b settings.Buzz, earlier earlierAgent, to string) error {
	from, name := a.Core.StateDir, message.StateName(b.Key.Public(), b.RelayURL)
	if earlier.key != nil && earlier.key.Public() == b.Key.Public() {
		core, _ := earlier.source.Core()
		from = cmp.Or(core.StateDir, from)
	}
	database, err := filepath.EvalSymlinks(filepath.Join(from, name, "state.db"))
	if _, statErr := os.Lstat(to); err != nil || statErr == nil {
		return nil //nolint:nilerr // there is no state to copy, or the service has one
	}
	for process := range proc.Holders(database) {
		return fmt.Errorf("process %d is using the agent's state in %s; stop it, and run this again", process, from)
	}
	staging, err := os.MkdirTemp(filepath.Dir(to), "."+settings.Program)
	if err != nil {
		return err
	}
	defer os.RemoveAll(staging)
	if err := os.Mkdir(filepath.Join(staging, name), 0o700); err != nil {
		return err
	}
	for _, file := range []string{"state.db", "state.db-wal"} {
		// The log is there only if the last process was killed.
		if err := copyFile(from, staging, filepath.Join(name, file)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("cannot copy the agent's state: %w", err)
		}
	}
	if err := os.Rename(staging, to); err != nil {
		return err
	}
	ui.Printf("Copied the agent's state from %s to %s.\n", from, to)
	return nil
}

// copyFile copies a file from one directory to another, and follows no link that leaves the first.
func copyFile(from, to, name string) error {
	source, err := os.OpenInRoot(from, name)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.OpenFile(filepath.Join(to, name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Sync(), target.Close())
}

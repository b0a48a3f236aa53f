package status

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/service"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/runtime/buzz/message"
)

// Dirs are the state directories that belong to some settings. None of them need hold a state yet.
type Dirs struct {
	// Root holds the agents' directories.
	Root string
	// Agents are the ones to show, and OtherAgents the rest.
	Agents, OtherAgents []string
	Sessions            []string
	// HidesService says that a service is installed, and that its state is not among these.
	HidesService bool
}

// Find lists the state directories. If the service that unit describes runs with the app's settings, the agents
// are the service's. Unless all is set, settings that name a key and a relay choose that one agent.
func Find(a *app.App, unit service.Unit, all bool) (Dirs, error) {
	var dirs Dirs
	shared := unit.JoinState(a.Source)
	root := cmp.Or(shared, a.Core.StateDir)
	dirs.HidesService = shared == "" && unit.StateDir() != "" && a.Source.Env[settings.StateDir] == ""
	dirs.Root = root
	var err error
	if dirs.Agents, err = subdirs("agent-", root); err != nil {
		return dirs, err
	}
	if dirs.Sessions, err = subdirs(app.SessionStatePrefix, slices.Compact([]string{root, a.Core.StateDir})...); err != nil {
		return dirs, err
	}
	s, _ := a.Source.Buzz(false) // only the key and the relay matter here
	if all || s.Key == nil || s.RelayURL == "" {
		return dirs, nil
	}
	own := filepath.Join(root, message.StateName(s.Key.Public(), s.RelayURL))
	dirs.Agents, dirs.OtherAgents = []string{own}, slices.DeleteFunc(dirs.Agents, func(dir string) bool { return dir == own })
	return dirs, nil
}

// subdirs returns the entries of some directories whose names begin with prefix.
func subdirs(prefix string, roots ...string) (dirs []string, err error) {
	for _, root := range roots {
		entries, err := os.ReadDir(root)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		for _, entry := range entries {
			if strings.HasPrefix(entry.Name(), prefix) {
				dirs = append(dirs, filepath.Join(root, entry.Name()))
			}
		}
	}
	return dirs, nil
}

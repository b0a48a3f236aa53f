package service

import (
	"path/filepath"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/runtime/store"
)

// JoinState returns the service's state directory if a command with these settings should work on that, and
// otherwise "". It also sees to it that the service can open the lock files that the command makes there.
func (u Unit) JoinState(s settings.Source) string {
	if s.Env[settings.StateDir] != "" || !u.Uses(s.Installation) || u.StateDir() == "" {
		return ""
	}
	useDefaultUmask()
	return u.StateDir()
}

// JoinAgentState is [Unit.JoinState] for a command that writes to the state with a name. It returns ""
// until the service has made that state, since the service could not open one that root made.
func (u Unit) JoinAgentState(s settings.Source, name string) string {
	root := u.JoinState(s)
	if root == "" {
		return ""
	}
	if !store.New(filepath.Join(root, name)).IsComplete() {
		return ""
	}
	return root
}

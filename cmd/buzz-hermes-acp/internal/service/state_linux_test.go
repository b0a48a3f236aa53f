package service

import (
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/store"
)

// withState returns a service that has made the state "agent-a", and the settings that it runs with.
func withState(t *testing.T) (Unit, settings.Source) {
	root, file := t.TempDir(), filepath.Join(t.TempDir(), "env")
	db := store.New(filepath.Join(root, "agent-a"))
	defer db.Close()
	check.NoError(t, db.CheckWritable())
	return Unit{"Environment=BUZZ_HERMES_STATE_DIR=" + root, "LoadCredential=env:" + file},
		settings.Source{Installation: settings.Installation{EnvFile: file}}
}

func TestACommandWritesOnlyToAStateThatTheServiceHasMade(t *testing.T) {
	unit, source := withState(t)
	check.Equal(t, "the service's agent", unit.JoinAgentState(source, "agent-a"), unit.StateDir())
	check.Equal(t, "an agent that it has never run", unit.JoinAgentState(source, "agent-b"), "")
	check.Equal(t, "with no service", Unit(nil).JoinAgentState(source, "agent-a"), "")

	other := source
	other.Installation.EnvFile += "2"
	check.Equal(t, "with other settings", unit.JoinAgentState(other, "agent-a"), "")
	source.Env = settings.Values{settings.StateDir: t.TempDir()}
	check.Equal(t, "with a directory in the environment", unit.JoinAgentState(source, "agent-a"), "")
}

func TestACommandMakesNoPartThatTheServicesStateLacks(t *testing.T) {
	for _, part := range []string{"state.db", "locks"} {
		unit, source := withState(t)
		check.NoError(t, os.Remove(filepath.Join(unit.StateDir(), "agent-a", part)))
		check.Equal(t, "without "+part, unit.JoinAgentState(source, "agent-a"), "")
	}
}

func TestTheServiceCanOpenACommandsLockWhateverItsUmask(t *testing.T) {
	unit, source := withState(t)
	defer syscall.Umask(syscall.Umask(0o077))
	state := filepath.Join(unit.JoinAgentState(source, "agent-a"), "agent-a")
	defer check.Must(store.New(state).TryLock("outbox")).Release()
	files := check.Must(os.ReadDir(filepath.Join(state, "locks")))
	check.Equal(t, "the mode", check.Must(files[0].Info()).Mode().Perm(), fs.FileMode(0o644))
}

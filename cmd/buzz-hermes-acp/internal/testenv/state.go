package testenv

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/record"
	"buzz-hermes-acp/runtime/store"
)

// State is the agent's state directory.
type State struct{ env *Env }

// Status is one agent's entry in the output of `status --json`.
type Status struct {
	Work []struct {
		Message nostr.ID
		Text    string
		Running bool
		Run     string
	}
	Undelivered []struct {
		Number  int
		Text    string
		Refused bool
		Problem string
	}
}

// Status asks the status command what the agent has not finished.
func (s *State) Status() Status {
	s.env.T.Helper()
	return Decode[[]Status](s.env.T, s.env.MustRun("", "status", "--json").Stdout)[0]
}

// Idle reports whether nothing is running, waiting or undelivered.
func (s *State) Idle() bool {
	s.env.T.Helper()
	status := s.Status()
	return len(status.Work) == 0 && len(status.Undelivered) == 0
}

// AwaitUndelivered waits until exactly n messages are in the outbox.
func (s *State) AwaitUndelivered(n int) {
	s.env.T.Helper()
	check.Eventually(s.env.T, fmt.Sprint(n, " undelivered messages"), func() bool { return len(s.Status().Undelivered) == n })
}

// AwaitPause waits until a turn has been asked to end between two steps, which no command shows.
func (s *State) AwaitPause() {
	s.env.T.Helper()
	db := store.New(filepath.Dir(s.File()))
	defer db.Close()
	check.Eventually(s.env.T, "the request to pause", func() (asked bool) {
		check.NoError(s.env.T, db.Read(func(tx *store.Tx) { asked = slices.ContainsFunc(store.TurnsIn(tx).All(), store.Turn.IsPausing) }))
		return asked
	})
}

// History returns the record, as the history command prints it with the given flags.
func (s *State) History(flags ...string) (entries []record.Entry) {
	s.env.T.Helper()
	for line := range strings.Lines(s.env.MustRun("", append([]string{"history", "--json"}, flags...)...).Stdout) {
		entries = append(entries, Decode[record.Entry](s.env.T, line))
	}
	return entries
}

// File returns the path of the agent's database, which must exist and be the only agent's.
func (s *State) File() string {
	s.env.T.Helper()
	files, err := filepath.Glob(filepath.Join(s.env.Vars["BUZZ_HERMES_STATE_DIR"], "agent-*", "state.db"))
	if len(files) != 1 {
		s.env.T.Fatalf("the agents' databases are %q: %v", files, err)
	}
	return files[0]
}

// Lose gives later commands an empty state.
func (s *State) Lose() { s.env.Vars["BUZZ_HERMES_STATE_DIR"] = s.env.T.TempDir() }

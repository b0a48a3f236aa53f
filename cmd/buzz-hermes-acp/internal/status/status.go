// Package status reads the unfinished work in agents' state directories, and retries or discards
// undelivered messages. It needs no key, since under Buzz Desktop the user's shell has none.
package status

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app"
	"buzz-hermes-acp/runtime/buzz"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/buzz/outbox"
	"buzz-hermes-acp/runtime/store"
)

// Agent is the unfinished work of one agent.
type Agent struct {
	State string `json:"state"` // the directory
	buzz.Status
}

// Read returns the status in each of dirs. It creates nothing.
func Read(dirs ...string) ([]Agent, error) {
	all := []Agent{}
	for _, dir := range dirs {
		db := store.New(dir)
		status, err := buzz.ReadStatus(db)
		db.Close()
		if err != nil {
			return nil, err
		}
		all = append(all, Agent{dir, status})
	}
	return all, nil
}

// HasUnfinished is false for a state that cannot be read, which doctor reports.
func HasUnfinished(dir string) bool {
	agents, err := Read(dir)
	return err == nil && !agents[0].Idle()
}

// CheckWritable reports why a state cannot be kept in a directory. It leaves nothing behind, not even that directory.
func CheckWritable(stateDir string) error {
	parent := stateDir
	probe, err := os.MkdirTemp(parent, ".check")
	for errors.Is(err, fs.ErrNotExist) && parent != filepath.Dir(parent) {
		parent = filepath.Dir(parent)
		probe, err = os.MkdirTemp(parent, ".check")
	}
	if err != nil {
		return fmt.Errorf("the state cannot be written to %s: %w", stateDir, cmp.Or(errors.Unwrap(err), err))
	}
	defer os.RemoveAll(probe)
	lock, err := store.New(probe).TryLock("check")
	if lock != nil {
		lock.Release()
	}
	return err
}

// Verify checks the integrity of the state in dir, if there is one, and counts its undelivered messages.
func Verify(dir string) (undelivered int, err error) {
	db := store.New(dir)
	defer db.Close()
	if !db.Exists() {
		return 0, nil
	}
	status, err := buzz.ReadStatus(db)
	if err != nil {
		return 0, err
	}
	return len(status.Undelivered), db.Check()
}

// Amend deletes the undelivered messages with the numbers in discard and, if retry is set, has the
// rest sent again. It updates all to match. Nothing changes unless each number is in exactly one agent.
func Amend(all []Agent, discard []int64, retry bool) error {
	for _, number := range discard {
		holders := slices.DeleteFunc(slices.Clone(all), func(s Agent) bool { return !s.holds(number) })
		if len(holders) == 0 {
			return app.Usagef("there is no undelivered message number %d; `status` lists them", number)
		} else if len(holders) > 1 {
			return app.Usagef("%d agents here have an undelivered message number %d; choose one with --agent, or set its key and relay", len(holders), number)
		}
	}
	if !retry && len(discard) == 0 {
		return nil
	}
	for i := range all {
		if err := all[i].amend(discard, retry); err != nil {
			return err
		}
	}
	return nil
}

func (s *Agent) amend(discard []int64, retry bool) error {
	if len(s.Undelivered) == 0 {
		return nil
	}
	db := store.New(s.State)
	defer db.Close()
	err := db.Write(func(tx *store.Tx) {
		for _, number := range discard {
			if s.holds(number) {
				outbox.Discard(tx, number)
			}
		}
		if retry {
			outbox.RetryAll(tx)
		}
	})
	if err == nil {
		s.Status, err = buzz.ReadStatus(db)
	}
	return err
}

// Idle reports whether nothing is running, waiting, followed or undelivered.
func (s Agent) Idle() bool { return len(s.Work)+len(s.Undelivered)+len(s.FollowUps) == 0 }

func (s Agent) holds(number int64) bool {
	return slices.ContainsFunc(s.Undelivered, func(u outbox.Undelivered) bool { return u.Number == number })
}

func (s Agent) String() string {
	var out strings.Builder
	entry := func(heading string, since time.Time, place message.Place, text string) {
		fmt.Fprintf(&out, "\n%s, for %s, in channel %s", heading, time.Since(since).Round(time.Second), place.Channel)
		if place.Thread.Root != "" {
			fmt.Fprintf(&out, ", thread %s", place.Thread.Root)
		}
		fmt.Fprintf(&out, "\n    %s\n", strings.ReplaceAll(text, "\n", "\n    "))
	}
	fmt.Fprintf(&out, "State: %s\n", s.State)
	for _, w := range s.Work {
		heading := "Waiting"
		if w.Running {
			heading = strings.TrimSpace("Running " + string(w.Run))
		}
		entry(heading, w.Since, w.Place, w.Text)
	}
	for _, f := range s.FollowUps {
		entry("Follow-up", f.Since, f.Place, f.Text)
	}
	for _, u := range s.Undelivered {
		state := "waits"
		if u.Refused {
			state = "refused"
		}
		entry(fmt.Sprintf("Undelivered %d (%s)", u.Number, strings.TrimSuffix(state+": "+u.Problem, ": ")), u.Since, u.Place, u.Text)
	}
	return out.String()
}

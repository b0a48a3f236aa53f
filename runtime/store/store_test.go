package store

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
)

// openAs returns the store as a program with further migrations would.
func openAs(t *testing.T, dir string, further ...string) *Store {
	db := New(dir)
	db.migrations = slices.Concat(migrations(), further)
	t.Cleanup(db.Close)
	return db
}

func counter(t *testing.T, db *Store) (n int64) {
	t.Helper()
	check.NoError(t, db.Read(func(tx *Tx) { n = HopsIn(tx).Chain("n").LastPerson }))
	return n
}

func increment(tx *Tx) {
	HopsIn(tx).PutChain("n", HopChain{LastPerson: HopsIn(tx).Chain("n").LastPerson + 1})
}

func wantProblem(t *testing.T, err error, problem string) {
	t.Helper()
	if e, ok := errors.AsType[*Error](err); !ok || !strings.Contains(e.Problem, problem) {
		t.Fatalf("got %v, want a problem with %q", err, problem)
	}
}

func TestProcessesThatOpenAFreshStateTogetherLoseNoWrite(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "a dir with ?, # and %20")
	var processes sync.WaitGroup
	for range 10 {
		db := openAs(t, dir)
		processes.Go(func() {
			if err := errors.Join(db.Write(increment), db.Sync(increment)); err != nil {
				t.Error(err)
			}
		})
	}
	processes.Wait()
	if n := counter(t, openAs(t, dir)); n != 20 {
		t.Errorf("%d of 20 writes", n)
	}
}

func TestMigrationKeepsRowsAndIsAllOrNothing(t *testing.T) {
	dir := t.TempDir()
	old := openAs(t, dir)
	check.NoError(t, old.Write(increment))
	const next = "UPDATE hop_chains SET last_person = last_person + 10"
	if err := openAs(t, dir, next, "not SQL").Write(increment); err == nil || counter(t, old) != 1 {
		t.Fatalf("a broken migration gave %v and left %d", err, counter(t, old))
	}
	for range 2 {
		if n := counter(t, openAs(t, dir, next)); n != 11 {
			t.Errorf("got %d, want one migration", n)
		}
	}
	wantProblem(t, old.Write(increment), "newer")
}

func TestNewerStateOfAKilledProcessIsLeftAsItIs(t *testing.T) {
	live, dead := t.TempDir(), t.TempDir()
	check.NoError(t, openAs(t, live, "SELECT 1").Write(increment))
	files := map[string][]byte{"state.db": nil, "state.db-wal": nil}
	for name := range files {
		data, err := os.ReadFile(filepath.Join(live, name))
		files[name] = data
		check.NoError(t, errors.Join(err, os.WriteFile(filepath.Join(dead, name), data, 0o600)))
	}
	wantProblem(t, openAs(t, dead).Write(increment), "newer")
	for name, want := range files {
		if got, _ := os.ReadFile(filepath.Join(dead, name)); !slices.Equal(got, want) {
			t.Errorf("%s has changed", name)
		}
	}
	if n := counter(t, openAs(t, dead, "SELECT 1")); n != 1 {
		t.Errorf("its own program reads %d", n)
	}
}

func TestFileThatIsNoDatabaseIsLeftAsItIs(t *testing.T) {
	db, text := openAs(t, t.TempDir()), strings.Repeat("my notes\n", 100)
	check.NoError(t, os.WriteFile(db.path(), []byte(text), 0o600))
	wantProblem(t, db.Write(increment), "damaged")
	if got, _ := os.ReadFile(db.path()); string(got) != text {
		t.Error("the file has changed")
	}
}

func TestFullDiskUndoesTheWholeWriteAndPasses(t *testing.T) {
	db := openAs(t, t.TempDir())
	check.NoError(t, db.Write(increment))
	check.NoError(t, db.main.script("PRAGMA max_page_count = 1"))
	write := func(tx *Tx) { increment(tx); OutboxIn(tx).Add(OutboxItem{Body: make([]byte, 1<<20)}); increment(tx) }
	wantProblem(t, db.Write(write), "disk is full")
	check.NoError(t, db.main.script("PRAGMA max_page_count = 100000"))
	check.NoError(t, db.Write(write))
	if n := counter(t, db); n != 3 {
		t.Errorf("got %d, want 3", n)
	}
}

func TestPruningKeepsWhatIsRecentUnfinishedUndeliveredOrChosen(t *testing.T) {
	check.NoError(t, openAs(t, t.TempDir()).Write(func(tx *Tx) {
		states := []ClaimState{Queued, Taken, Steering, Steered, Cancelled, Failed, Settled}
		for _, state := range states {
			ClaimsIn(tx).Put(Claim{ID: nostr.ID(fmt.Sprint(state)), Conversation: "plain", State: state})
		}
		OutboxIn(tx).Add(OutboxItem{Queue: Queue{Conversation: "plain"}, Body: []byte("answer")})
		ConversationsIn(tx).Update("plain", func(*Conversation) {})
		ConversationsIn(tx).Update("chosen", func(c *Conversation) { c.Model = "fast" })
		SeenMessagesIn(tx).Add("plain", "e", 1)
		for _, days := range []time.Duration{7, 365} {
			tx.Prune(time.Now().Add(days * 24 * time.Hour))
			for _, state := range states {
				if kept := ClaimsIn(tx).State(nostr.ID(fmt.Sprint(state))) == state; kept != (days == 7 || state.Open()) {
					t.Errorf("after %d days, a claim in state %d: kept is %t", days, state, kept)
				}
			}
			_, plain := ConversationsIn(tx).Get("plain")
			_, chosen := ConversationsIn(tx).Get("chosen")
			if plain != (days == 7) || SeenMessagesIn(tx).Has("plain", "e") != plain || !chosen || len(OutboxIn(tx).All()) != 1 {
				t.Errorf("after %d days: plain %t, chosen %t, %d outbox items", days, plain, chosen, len(OutboxIn(tx).All()))
			}
		}
	}))
}

func TestAReadDoesNotWaitForABlockedWrite(t *testing.T) {
	dir := t.TempDir()
	db, other := openAs(t, dir), openAs(t, dir)
	check.NoError(t, db.Write(increment))
	var blocked sync.WaitGroup
	check.NoError(t, other.Write(func(*Tx) { // holds the file's write lock
		blocked.Go(func() { check.NoError(t, db.Write(increment)) })
		check.Eventually(t, "the write to begin", func() bool { return len(db.main.inUse) == 1 })
		check.Equal(t, "read", counter(t, db), 1)
	}))
	blocked.Wait()
	check.Equal(t, "read afterwards", counter(t, db), 2)
}

func TestCallbacksRunOnlyAfterACommitAndMayUseTheStore(t *testing.T) {
	db, failure := openAs(t, t.TempDir()), errors.New("no")
	var seen []int64
	for _, err := range []error{failure, nil} {
		check.ErrorIs(t, db.Write(func(tx *Tx) {
			tx.OnCommit(func() { seen = append(seen, counter(t, db)) })
			increment(tx)
			tx.Fail(err)
		}), err)
	}
	check.Equal(t, "seen", seen, []int64{1})
}

func TestLockHasOneHolderAndLeavesNoFile(t *testing.T) {
	dir := t.TempDir()
	var holders atomic.Int32
	var processes sync.WaitGroup
	for range 8 {
		processes.Go(func() {
			for range 100 {
				lock, err := New(dir).Lock(t.Context(), "turn/a")
				if err != nil {
					t.Error(err)
					return
				}
				if holders.Add(1) != 1 {
					t.Error("two holders")
				}
				time.Sleep(50 * time.Microsecond)
				holders.Add(-1)
				lock.Release()
			}
		})
	}
	processes.Wait()
	if files, _ := os.ReadDir(filepath.Join(dir, "locks")); len(files) > 0 {
		t.Errorf("%d files are left", len(files))
	}
}

func TestWaitingForALockCanBeGivenUp(t *testing.T) {
	db := New(t.TempDir())
	held, err := db.TryLock("a")
	check.NoError(t, err)
	defer held.Release()
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	_, err = db.Lock(ctx, "a")
	check.ErrorIs(t, err, context.DeadlineExceeded)
}

func TestAStateThatIsRemovedWhileInUseIsRestored(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows removes no file that is open")
	}
	for _, removed := range []string{".", "state.db"} {
		dir := t.TempDir()
		first, second := openAs(t, dir), openAs(t, dir)
		check.NoError(t, errors.Join(first.Write(increment), second.Write(increment)))
		check.NoError(t, os.RemoveAll(filepath.Join(dir, removed)))
		check.NoError(t, errors.Join(first.Write(increment), second.Write(increment), first.CheckWritable()))
		check.Equal(t, "what a new process reads after the removal of "+removed, counter(t, openAs(t, dir)), 4)
		file, err := os.Stat(first.path())
		check.NoError(t, err)
		check.Equal(t, "permissions", file.Mode().Perm(), 0o600)
	}
}

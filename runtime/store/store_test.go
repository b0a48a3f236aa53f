package store

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// openAs returns the store as a program with further migrations would.
func openAs(t *testing.T, dir string, further ...string) *Store {
	db := New(dir)
	db.steps = slices.Concat(migrations, further)
	t.Cleanup(db.Close)
	return db
}

func mark(t *testing.T, db *Store) (n int64) {
	t.Helper()
	must(t, db.Read(func(tx *Tx) { n = tx.Mark("n") }))
	return n
}

func increment(tx *Tx) { tx.SetMark("n", tx.Mark("n")+1) }

func wantProblem(t *testing.T, err error, problem string) {
	t.Helper()
	if e, ok := errors.AsType[*Error](err); !ok || !strings.Contains(e.Problem, problem) {
		t.Fatalf("got %v, want a problem with %q", err, problem)
	}
}

func TestCopiesThatOpenAFreshStateTogetherLoseNoWrite(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "a dir with ?, # and %20")
	var copies sync.WaitGroup
	for range 10 {
		db := openAs(t, dir)
		copies.Go(func() {
			if err := errors.Join(db.Write(increment), db.Sync(increment)); err != nil {
				t.Error(err)
			}
		})
	}
	copies.Wait()
	if n := mark(t, openAs(t, dir)); n != 20 {
		t.Errorf("%d of 20 writes", n)
	}
}

func TestMigrationKeepsRowsAndIsAllOrNothing(t *testing.T) {
	dir := t.TempDir()
	old := openAs(t, dir)
	must(t, old.Write(increment))
	const next = "UPDATE marks SET value = value + 10"
	if err := openAs(t, dir, next, "not SQL").Write(increment); err == nil || mark(t, old) != 1 {
		t.Fatalf("a broken migration gave %v and left %d", err, mark(t, old))
	}
	for range 2 {
		if n := mark(t, openAs(t, dir, next)); n != 11 {
			t.Errorf("got %d, want one migration", n)
		}
	}
	wantProblem(t, old.Write(increment), "newer")
}

func TestNewerStateOfAKilledProcessIsLeftAsItIs(t *testing.T) {
	live, dead := t.TempDir(), t.TempDir()
	must(t, openAs(t, live, "SELECT 1").Write(increment))
	files := map[string][]byte{"state.db": nil, "state.db-wal": nil}
	for name := range files {
		data, err := os.ReadFile(filepath.Join(live, name))
		files[name] = data
		must(t, errors.Join(err, os.WriteFile(filepath.Join(dead, name), data, 0o600)))
	}
	wantProblem(t, openAs(t, dead).Write(increment), "newer")
	for name, want := range files {
		if got, _ := os.ReadFile(filepath.Join(dead, name)); !slices.Equal(got, want) {
			t.Errorf("%s has changed", name)
		}
	}
	if n := mark(t, openAs(t, dead, "SELECT 1")); n != 1 {
		t.Errorf("its own program reads %d", n)
	}
}

func TestFileThatIsNoDatabaseIsLeftAsItIs(t *testing.T) {
	db, text := openAs(t, t.TempDir()), strings.Repeat("my notes\n", 100)
	must(t, os.WriteFile(db.path(), []byte(text), 0o600))
	wantProblem(t, db.Write(increment), "damaged")
	if got, _ := os.ReadFile(db.path()); string(got) != text {
		t.Error("the file has changed")
	}
}

func TestFullDiskUndoesTheWholeWriteAndPasses(t *testing.T) {
	db := openAs(t, t.TempDir())
	must(t, db.Write(increment))
	must(t, db.script("PRAGMA max_page_count = 1"))
	write := func(tx *Tx) { increment(tx); tx.AddLetter("c", "e", make([]byte, 1<<20)); increment(tx) }
	wantProblem(t, db.Write(write), "disk is full")
	must(t, db.script("PRAGMA max_page_count = 100000"))
	must(t, db.Write(write))
	if n := mark(t, db); n != 3 {
		t.Errorf("got %d, want 3", n)
	}
}

func TestPruningKeepsWhatIsRecentUnfinishedUndeliveredOrChosen(t *testing.T) {
	must(t, openAs(t, t.TempDir()).Write(func(tx *Tx) {
		states := []ClaimState{Queued, Taken, Steering, Steered, Cancelled, Failed, Settled}
		for _, state := range states {
			tx.PutClaim(Claim{ID: fmt.Sprint(state), Conversation: "plain", State: state})
		}
		tx.AddLetter("plain", "e", []byte("answer"))
		tx.UpdateConversation("plain", func(*Conversation) {})
		tx.UpdateConversation("chosen", func(c *Conversation) { c.Model = "fast" })
		tx.MarkSeen("plain", "e", 1)
		for _, days := range []time.Duration{7, 365} {
			tx.Prune(time.Now().Add(days * 24 * time.Hour))
			for _, state := range states {
				if _, kept := tx.Claim(fmt.Sprint(state)); kept != (days == 7 || state.Open()) {
					t.Errorf("after %d days, a claim in state %d: kept is %t", days, state, kept)
				}
			}
			_, plain := tx.Conversation("plain")
			_, chosen := tx.Conversation("chosen")
			if plain != (days == 7) || tx.Seen("plain", "e") != plain || !chosen || len(tx.Letters()) != 1 {
				t.Errorf("after %d days: plain %t, chosen %t, %d letters", days, plain, chosen, len(tx.Letters()))
			}
		}
	}))
}

func TestOnlyOneCopySignsALetterAnew(t *testing.T) {
	must(t, openAs(t, t.TempDir()).Write(func(tx *Tx) {
		mine, _ := tx.Letter(tx.AddLetter("c", "old", []byte("body")))
		theirs := mine
		mine.EventID, theirs.EventID = "mine", "theirs"
		if !tx.UpdateLetter(mine, "old") || tx.UpdateLetter(theirs, "old") {
			t.Error("the first change must win, and the second fail")
		}
	}))
}

func TestLockHasOneHolderAndLeavesNoFile(t *testing.T) {
	dir := t.TempDir()
	var holders atomic.Int32
	var copies sync.WaitGroup
	for range 8 {
		copies.Go(func() {
			for range 100 {
				lock, err := New(dir).Lock(t.Context(), "turn/a", nil)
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
	copies.Wait()
	if files, _ := os.ReadDir(filepath.Join(dir, "locks")); len(files) > 0 {
		t.Errorf("%d files are left", len(files))
	}
}

func TestWaitingForALockCanBeGivenUp(t *testing.T) {
	db := New(t.TempDir())
	held, err := db.TryLock("a")
	must(t, err)
	defer held.Release()
	ctx, cancel := context.WithCancel(t.Context())
	if _, err := db.Lock(ctx, "a", cancel); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

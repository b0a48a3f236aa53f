package record

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/secret"
	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/runtime/wait"
)

// env is a recorder whose meter is the env itself, for one session.
type env struct {
	t *testing.T
	*Recorder
	db    *store.Store
	log   strings.Builder
	tally Tally
	turns int

	mu    sync.Mutex
	total SessionTotal
	down  atomic.Bool
	delay atomic.Int64 // of a reading, in nanoseconds
	reads int
}

func withEnv(t *testing.T, test func(*env)) {
	synctest.Test(t, func(t *testing.T) {
		e := &env{t: t, db: store.New(t.TempDir())}
		defer e.db.Close()
		e.Recorder = New(Options{
			Store: e.db, Meter: e, Tally: &e.tally, Secrets: secret.Set{}.With("our-own-key"), Log: slog.New(slog.NewTextHandler(&e.log, nil)),
		})
		defer e.Close()
		test(e)
	})
}

func (e *env) SessionTotal(ctx context.Context, _ store.SessionID) (SessionTotal, error) {
	if !wait.For(ctx, time.Duration(e.delay.Load())) {
		return SessionTotal{}, ctx.Err()
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.reads++; e.down.Load() {
		return SessionTotal{}, errors.New("down")
	}
	return e.total, nil
}

func (e *env) write(fn func(*store.Tx)) { check.NoError(e.t, e.db.Write(fn)) }

// spend makes the session's totals grow.
func (e *env) spend(tokens int, cost float64) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.total.Usage = plus(e.total.Usage, store.Usage{Input: tokens, Cost: cost})
}

// open starts a turn in a session.
func (e *env) open(lock *store.TurnLock, session store.SessionID) {
	e.write(func(tx *store.Tx) {
		store.ConversationsIn(tx).Update("c", func(c *store.Conversation) { c.Session = session })
		lock.Open(tx)
	})
}

// end records a turn for which the backend reported some tokens, and lets a tenth of a second pass.
func (e *env) end(reported int) {
	e.turns++
	entry := Entry{TurnID: store.TurnKey(fmt.Sprint(e.turns)), Conversation: "c", Turn: &Turn{Outcome: Answered, Input: reported}}
	entry.Time, entry.Seconds = Span(time.Now())
	e.write(func(tx *store.Tx) { e.AddTurn(tx, entry, "s") })
	time.Sleep(readEvery / 10)
}

func entries(t *testing.T, since time.Time, stores ...*store.Store) (found []Entry) {
	for body, err := range Read(stores, since) {
		check.NoError(t, err)
		found = append(found, check.Must(Decode(body)))
	}
	return found
}

func (e *env) wantUsage(want ...string) {
	e.t.Helper()
	time.Sleep(time.Minute)
	var got []string
	var sum store.Usage
	for _, entry := range entries(e.t, time.Time{}, e.db) {
		got, sum = append(got, fmt.Sprint(entry.Input, " $", entry.usage().Cost)), plus(sum, entry.usage())
	}
	check.Equal(e.t, "tokens and cost", got, want)
	check.Equal(e.t, "the tally", e.tally.Counts().Usage, sum)
}

func TestATurnCostsWhatItsSessionsTotalGrewBy(t *testing.T) {
	for name, test := range map[string]func(*env){
		"each turn at its own price": func(e *env) {
			e.spend(100, 1)
			e.end(100)
			e.wantUsage("100 $1")
			e.spend(200, 0.5)
			e.end(200)
			e.wantUsage("100 $1", "200 $0.5")
		},
		"turns in quick succession share one reading": func(e *env) {
			for _, tokens := range []int{100, 100, 300} {
				e.spend(tokens, float64(tokens)/100)
				e.end(tokens)
			}
			e.wantUsage("100 $1", "100 $1", "300 $3")
			check.Equal(e.t, "readings", e.reads, 2)
		},
		"a paused turn waits for the one that goes on": func(e *env) {
			lock := check.Must(e.db.TryLockTurns("c"))
			defer lock.Release()
			e.open(lock, "s")
			e.spend(100+50, 1.5)
			e.end(0)
			e.wantUsage("0 $0")
			e.spend(250, 2.5)
			e.write(func(tx *store.Tx) { lock.Close(tx, false) })
			e.end(300)
			e.wantUsage("100 $1", "300 $3")
		},
		"a stopped turn does not wait for one in a new session": func(e *env) {
			lock := check.Must(e.db.TryLockTurns("c"))
			defer lock.Release()
			e.open(lock, "new")
			e.spend(100, 1)
			e.end(0)
			e.wantUsage("100 $1")
		},
		"a reading that failed is made up for": func(e *env) {
			e.down.Store(true)
			e.spend(100, 1)
			e.end(100)
			e.wantUsage("100 $0")
			e.down.Store(false)
			e.spend(100, 1)
			e.end(100)
			e.wantUsage("100 $1", "100 $1")
		},
		"what no turn reported goes to the latest": func(e *env) {
			e.spend(100, 1)
			e.end(0)
			e.wantUsage("100 $1")
			e.spend(50+200, 2.5) // the stopped run's last call ended after the reading
			e.end(200)
			e.wantUsage("100 $1", "250 $2.5")
		},
		"a session's recent past is not charged to a turn that has its tokens": func(e *env) {
			e.total.Began = time.Now()
			e.spend(900+100, 10)
			e.end(100)
			e.wantUsage("100 $1")
		},
		"no token is lost in sharing": func(e *env) {
			e.down.Store(true)
			e.end(0)
			e.down.Store(false)
			e.spend(101, 1)
			e.end(0)
			e.wantUsage("50 $0.5", "51 $0.5")
		},
		"a session's past is not charged to a stopped turn": func(e *env) {
			e.total.Began = time.Now().Add(-time.Hour)
			e.spend(9000, 90)
			e.end(0)
			e.wantUsage("0 $0")
			e.spend(100, 1)
			e.end(0)
			e.wantUsage("0 $0", "100 $1")
		},
		"a backend that has lost the session counts from zero": func(e *env) {
			e.spend(500, 5)
			e.end(500)
			e.spend(-500, -5)
			e.spend(100, 2)
			e.end(100)
			e.wantUsage("500 $5", "100 $2")
		},
	} {
		t.Run(name, func(t *testing.T) { withEnv(t, test) })
	}
}

// sessionMeter has a price for every session, and notes which were asked for.
type sessionMeter struct{ asked []store.SessionID }

func (m *sessionMeter) SessionTotal(_ context.Context, session store.SessionID) (SessionTotal, error) {
	m.asked = append(m.asked, session)
	return SessionTotal{Usage: store.Usage{Input: 100, Cost: 1}}, nil
}

func TestAMissedTurnIsCompletedAfterAnyLaterTurnOnItsBackend(t *testing.T) {
	withEnv(t, func(e *env) {
		add := func(r *Recorder, session store.SessionID, role Role) {
			entry := Entry{TurnID: store.TurnKey(session), Source: Source{Askers: []Person{{Role: role}}}, Turn: &Turn{}}
			entry.Time, entry.Seconds = Span(time.Now())
			e.write(func(tx *store.Tx) { r.AddTurn(tx, entry, session) })
			time.Sleep(time.Hour)
		}
		e.down.Store(true)
		add(e.Recorder, "missed", Member)
		add(e.Recorder, "a guest's", Guest)
		meter := new(sessionMeter)
		next := New(Options{Store: e.db, Meter: meter, Tally: &e.tally, Log: slog.New(slog.DiscardHandler)})
		add(next, "later", Owner)
		next.Close()
		e.wantUsage("100 $1", "0 $0", "100 $1")
		check.Equal(t, "the sessions that were read", meter.asked, []store.SessionID{"later", "missed"})
	})
}

func TestClosingReadsWhatIsLeftButDoesNotWaitLong(t *testing.T) {
	withEnv(t, func(e *env) {
		e.end(0)
		e.spend(100, 1)
		e.end(100)
		began := time.Now()
		e.Close()
		check.Equal(t, "the cost", entries(t, time.Time{}, e.db)[1].Cost, new(1.0))
		check.Equal(t, "the wait", time.Since(began), 0)
		e.delay.Store(int64(2 * time.Second))
		e.spend(100, 2)
		e.end(100)
		e.Close()
		check.Equal(t, "the cost on a slow backend", entries(t, time.Time{}, e.db)[2].Cost, new(2.0))
		e.delay.Store(int64(time.Hour))
		e.end(100)
		began = time.Now()
		e.Close()
		check.Equal(t, "the wait for a backend that hangs", time.Since(began), closeTimeout)
	})
}

func TestAnApprovalThatIsDecidedAgainHasOneEntryAndStaysReleased(t *testing.T) {
	withEnv(t, func(e *env) {
		began := store.MillisOf(time.Now())
		for _, step := range [][2]Release{{Maybe, Maybe}, {Withheld, Maybe}, {Released, Released}, {Withheld, Released}} {
			time.Sleep(time.Second)
			entry := Entry{TurnID: "t", Approval: &Approval{Command: "rm -rf x", Release: step[0]}}
			entry.Time, entry.Seconds = Span(time.Now())
			e.write(func(tx *store.Tx) { e.AddApproval(tx, entry, "a", began) })
			found := entries(t, time.Time{}, e.db)
			check.Equal(t, "entries", len(found), 1)
			check.Equal(t, "release", found[0].Release, step[1])
		}
		check.Equal(t, "log lines", strings.Count(e.log.String(), "\n"), 1)
	})
}

func TestAnApprovalThatIsLeftOpenIsRecordedAsItsTurnEnds(t *testing.T) {
	withEnv(t, func(e *env) {
		entry := func(command string, release Release) Entry {
			time.Sleep(time.Second)
			return Entry{Time: time.Now(), TurnID: "t", Approval: &Approval{Command: command + " our-own-key", Release: release}}
		}
		e.write(func(tx *store.Tx) {
			e.OpenApproval(tx, entry("unanswered", Withheld), "a")
			for _, release := range []Release{Withheld, Maybe, Withheld} { // the last is a process that takes it up again
				e.OpenApproval(tx, entry("yes on its way", release), "b")
			}
			e.OpenApproval(tx, entry("too late", Maybe), "c")
			e.AddApproval(tx, entry("too late", Withheld), "c", 0)
			for _, open := range store.OpenApprovalsOf(tx, "t").All() {
				check.Lacks(t, string(open.Body), "our-own-key")
			}
		})
		check.Equal(t, "entries while the turn is open", len(entries(t, time.Time{}, e.db)), 1)
		e.write(func(tx *store.Tx) { e.CloseApprovals(tx, store.Turn{Key: "t"}) })
		var got []string
		for _, found := range entries(t, time.Time{}, e.db) {
			got = append(got, found.Command+": "+string(found.Release))
		}
		check.Equal(t, "entries", got, []string{"unanswered [secret]: withheld", "yes on its way [secret]: maybe", "too late [secret]: withheld"})
	})
}

func TestRefusingARequestThatWasLeftOpenKeepsItsCommandAndItsYes(t *testing.T) {
	for _, c := range []struct{ open, want Approval }{
		{Approval{Decision: Denied, How: "withdrawn", Release: Withheld}, Approval{Decision: Denied, How: "refused", Release: Withheld}},
		{Approval{Decision: Approved, How: "reaction", Release: Maybe}, Approval{Decision: Approved, How: "reaction", Release: Maybe}},
	} {
		withEnv(t, func(e *env) {
			c.open.Command, c.want.Command = "rm -rf x", "rm -rf x"
			refusal := Approval{Command: "(not known)", Decision: Denied, How: "refused", Release: Withheld}
			e.write(func(tx *store.Tx) {
				e.OpenApproval(tx, Entry{Time: time.Now(), TurnID: "t", Approval: &c.open}, "a")
				e.AddRefusal(tx, Entry{Time: time.Now(), TurnID: "t", Approval: &refusal}, "a", 0)
				e.CloseApprovals(tx, store.Turn{Key: "t"})
			})
			found := entries(t, time.Time{}, e.db)
			check.Equal(t, "entries", len(found), 1)
			check.Equal(t, "entry", *found[0].Approval, c.want)
		})
	}
}

func TestNothingThatIsStoredOrLoggedHoldsASecretOrControlsATerminal(t *testing.T) {
	withEnv(t, func(e *env) {
		const hostile = "a\x1b[2J\u009b\u202e\nOUR-OWN-KEY"
		entry := Entry{Time: time.Now(), Source: Source{Agent: hostile, ChannelName: hostile, Askers: []Person{{Name: hostile}}}}
		entry.Approval = &Approval{Command: hostile + " TOKEN=oops \U000e0041", Reason: hostile, Refusal: hostile, By: &Person{Name: hostile}}
		e.write(func(tx *store.Tx) { e.AddApproval(tx, entry, "a", 0) })
		for body, err := range Read([]*store.Store{e.db}, time.Time{}) {
			check.NoError(t, err)
			check.Lacks(t, string(body)+strings.TrimSuffix(e.log.String(), "\n"), "\x1b", "\u009b", "\u202e", "\U000e0041", "\n", "OWN-KEY", "oops")
		}
		check.Equal(t, "the command", entries(t, time.Time{}, e.db)[0].Command, "a\x1b[2J\u009b\u202e\n[secret] TOKEN=[secret] \U000e0041")
	})
}

func TestASecretThatLooksLikeTwoCommandsIsMaskedWhole(t *testing.T) {
	const text = "password=first-half;second-half"
	recorder := New(Options{Secrets: secret.Set{}.With("first-half;second-half")})
	cleaned := recorder.cleanApproval(Entry{Approval: &Approval{Command: text, Reason: text}})
	check.Lacks(t, cleaned.Command+cleaned.Reason, "half")
}

func TestStoresAreReadInOrderOfTimeAndForNinetyDays(t *testing.T) {
	now, missing := time.Now(), filepath.Join(t.TempDir(), "missing")
	stores := []*store.Store{store.New(t.TempDir()), store.New(t.TempDir()), store.New(missing)}
	const each = 2*pageSize + 1
	for _, db := range stores[:2] {
		defer db.Close()
		check.NoError(t, db.Write(func(tx *store.Tx) {
			for i := range each { // three share each time, also across the end of a page
				e := Entry{Time: now.Add(-time.Duration(i/3) * time.Hour), Turn: &Turn{}}
				store.RecordsIn(tx).Put(e.record(fmt.Sprint(i)), "")
			}
			store.RecordsIn(tx).Put(Entry{Time: now.Add(-store.RecordLife - time.Minute), Turn: &Turn{}}.record("old"), "")
		}))
	}
	found := entries(t, time.Time{}, stores...)
	check.Equal(t, "entries", len(found), 2*each)
	for i := range found[1:] {
		check.Equal(t, "out of order", found[i+1].Time.Before(found[i].Time), false)
	}
	check.Equal(t, "entries of the last hour", len(entries(t, now.Add(-time.Hour), stores...)), 12)
	_, err := os.Stat(missing)
	check.ErrorIs(t, err, os.ErrNotExist)

	check.NoError(t, stores[0].Write(func(tx *store.Tx) {
		tx.Prune(now)
		check.Equal(t, "rows after pruning", len(store.RecordsIn(tx).After(store.Record{}, 2*each)), each)
	}))
}

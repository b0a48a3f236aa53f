package followup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"buzz-hermes-acp/runtime/panics"
	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/runtime/wait"
)

const (
	// checkEvery keeps a report within five seconds of its cause.
	checkEvery = 2 * time.Second
	// restFactor keeps our checks from taking more than a fifth of a slow backend's time.
	restFactor = 4
	// slowestCheck bounds the pause after a check that was slow or failed.
	slowestCheck = 10 * time.Second
	// checkTimeout bounds one check, which a busy backend can keep waiting.
	checkTimeout = 30 * time.Second
	// idlePoll is how soon a process that is not one of a pool finds follow-ups that another has left behind.
	idlePoll = time.Minute
	// maxDepth ends a chain of turns, each of which starts work that asks for the next.
	maxDepth = 10
)

// Options configure a [Tracker].
type Options struct {
	Store     *store.Store
	Backend   Backend      // nil if nothing outlives a turn
	Processes ProcessTable // nil if the backend's processes cannot be seen
	// Mask hides secrets, and Clean also takes a model's reasoning out of its answer.
	Mask, Clean func(string) string
	Log         *slog.Logger
}

// Tracker keeps the follow-ups of one state. It is safe for concurrent use, also by several processes.
type Tracker struct {
	opts  Options
	loops []watchLoop
}

// watchLoop checks one kind of follow-up. Each kind has its own, so a slow one delays no other.
type watchLoop struct {
	kind  store.FollowUpKind
	check Check
	due   chan struct{}
	// external says that the work comes from outside, so the check also runs while there is none, to find it.
	external bool
}

func (l watchLoop) subject() string {
	if l.kind == store.Hire {
		return "ARC-402's hires"
	}
	return "the work that turns have left behind"
}

// Check returns what has changed about the follow-ups of one kind. Updates count also beside an error.
type Check func(context.Context, []FollowUp) ([]Update, error)

// Deliver does what is slow about a report, and returns the rest, which runs at most once.
type Deliver func(context.Context, FollowUp, Report) (commit func(*store.Tx))

// New returns a tracker. It does no I/O.
func New(opts Options) *Tracker {
	t := &Tracker{opts: opts}
	if opts.Backend == nil {
		return t
	}
	processes := &processWatch{db: opts.Store, table: opts.Processes}
	t.loops = []watchLoop{
		{kind: store.UnreadTurn, check: t.readTurns},
		{kind: store.Job, check: opts.Backend.CheckJobs},
		{kind: store.Process, check: processes.check},
		{kind: store.Delegation, check: opts.Backend.CheckDelegations},
	}
	for i := range t.loops {
		t.loops[i].due = make(chan struct{}, 1)
	}
	return t
}

// Enabled reports whether the backend has work that outlives a turn.
func (t *Tracker) Enabled() bool { return t.opts.Backend != nil }

// Wake makes [Tracker.Run] check the follow-ups of one kind now.
func (t *Tracker) Wake(kind store.FollowUpKind) {
	for _, loop := range t.loops {
		if loop.kind == kind {
			wait.Nudge(loop.due)
		}
	}
}

// Run watches the follow-ups until ctx ends. While there are none, it makes no calls. Pooled says
// that other processes share the work as a rule, so this one must be ready to go on if one is killed.
func (t *Tracker) Run(ctx context.Context, deliver Deliver, pooled bool) {
	idle := idlePoll
	if pooled {
		idle = checkEvery
	}
	var watching sync.WaitGroup
	for _, loop := range t.loops {
		watching.Go(panics.Contained(ctx, func() { t.watch(ctx, loop, deliver, idle) }))
	}
	watching.Wait()
}

// Follow watches a kind of work that no turn starts, until ctx ends. Check finds new work too, and reports
// only through [Update.Commit]. It runs every few seconds, and when due is nudged, in one process at a time.
func (t *Tracker) Follow(ctx context.Context, kind store.FollowUpKind, check Check, due chan struct{}) {
	t.watch(ctx, watchLoop{kind: kind, check: check, due: due, external: true}, nil, checkEvery)
}

// watch holds a lock while there is something to check, so that ten processes make the calls of one.
func (t *Tracker) watch(ctx context.Context, loop watchLoop, deliver Deliver, idle time.Duration) {
	var lock *store.Lock
	release := func() {
		if lock != nil {
			lock.Release()
			lock = nil
		}
	}
	defer release()
	db, failures := t.opts.Store, 0
	wait.Loop(ctx, loop.due, func() time.Duration {
		var err error
		waiting := loop.external
		if !waiting && db.Exists() {
			err = db.Read(func(tx *store.Tx) { waiting = store.FollowUpsIn(tx).Has(loop.kind) })
		}
		if err == nil && !waiting {
			release()
			return idle
		}
		if err == nil && lock == nil {
			lock, err = db.TryLock(fmt.Sprint("follow-ups/", loop.kind))
		}
		var took time.Duration
		if err == nil && lock != nil {
			took, err = panics.Catch(func() (time.Duration, error) { return t.passAll(ctx, loop, deliver) })
		}
		if err == nil || ctx.Err() != nil {
			failures = 0
			return min(max(checkEvery, restFactor*took), slowestCheck)
		}
		failures++
		if failures&(failures-1) == 0 { // at each power of two
			t.opts.Log.Warn("cannot check on "+loop.subject(), "attempts", failures, "err", err)
		}
		return min(checkEvery*time.Duration(1+failures/4), slowestCheck)
	})
}

// passAll is [Tracker.pass] for every follow-up of the loop's kind.
func (t *Tracker) passAll(ctx context.Context, loop watchLoop, deliver Deliver) (took time.Duration, err error) {
	var rows []store.FollowUp
	err = t.opts.Store.Read(func(tx *store.Tx) { rows = store.FollowUpsIn(tx).OfKind(loop.kind) })
	if err != nil || len(rows) == 0 && !loop.external {
		return 0, err
	}
	return t.pass(ctx, loop, decodeAll(rows), deliver)
}

// pass checks some follow-ups once and delivers their reports. It returns how long the check took, if that found nothing.
func (t *Tracker) pass(ctx context.Context, loop watchLoop, list []FollowUp, deliver Deliver) (took time.Duration, err error) {
	checking, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	start := time.Now()
	updates, err := loop.check(checking, list)
	if len(updates) == 0 {
		return time.Since(start), err
	}
	type key struct {
		conversation store.ConversationID
		subject      string
	}
	written := map[key]int{} // a job may have fired several times
	for _, u := range updates {
		f, k := u.FollowUp, key{u.FollowUp.Conversation, u.FollowUp.Subject}
		f.revision += written[k]
		commit := t.prepare(ctx, f, u.Report, deliver)
		if ctx.Err() != nil { // its uploads may have been cut off
			return 0, context.Cause(ctx)
		}
		if writeErr := t.opts.Store.Write(func(tx *store.Tx) {
			if !save(tx, f) {
				return
			}
			written[k]++
			commit(tx)
			if u.Commit != nil {
				u.Commit(tx)
			}
			for _, started := range u.Started {
				t.adopt(tx, f, started)
			}
		}); writeErr != nil {
			return 0, errors.Join(err, writeErr)
		}
	}
	return 0, err
}

func (t *Tracker) prepare(ctx context.Context, f FollowUp, r Report, deliver Deliver) (commit func(*store.Tx)) {
	if r.Ask != "" && f.Origin.Depth >= maxDepth {
		r.Ask, r.Notice = "", true
		r.Text = cmp.Or(r.Text, "The "+f.Name()+" may still be running.") + "\n\nI have taken many steps in a row unasked, so I stop here. Ask me to go on."
	}
	if r.Text == "" && r.Ask == "" {
		return func(*store.Tx) {}
	}
	r.Text, r.Ask, r.Warning = t.opts.Clean(r.Text), t.opts.Mask(r.Ask), t.opts.Mask(r.Warning)
	return deliver(ctx, f, r)
}

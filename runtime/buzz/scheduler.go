package buzz

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/panics"
	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/runtime/wait"
)

const (
	// idlePoll is how soon work that another process left behind is found.
	idlePoll = time.Minute
	// heldPoll is how soon work that another process holds is looked at again, in case that has died.
	heldPoll = 2 * time.Second
	// pruneEvery is how often old rows are deleted.
	pruneEvery = time.Minute
	// After a failure of the store, a conversation waits for a time that doubles between these.
	firstRetry, slowestRetry = time.Second, time.Minute
)

// turnFunc carries one turn of a conversation to its end. After an error the work is still in the store.
type turnFunc func(ctx context.Context, lease *runtime.Lease, emit func(runtime.Event)) (runtime.Usage, error)

// scheduler gives conversations that have unfinished work a worker, one turn at a time. It takes the
// work from the store, so it makes no difference whether a request has just come in or was left by a
// process that died. It is the only caller of turns, in every mode. Each tier has one, so guests
// never hold a member's worker, and an outage of one backend does not hold up the other.
type scheduler struct {
	db      *store.Store
	rt      *runtime.Runtime
	runTurn turnFunc
	outage  *outage
	log     *slog.Logger
	// owns says which conversations are this scheduler's.
	owns func(runtime.ConversationID) bool
	// slotPrefix, if set, begins the names of the locks that make the limit one for all processes together.
	slotPrefix string
	// ahead is how many workers beyond the limit a backlog of short turns may have: see ahead.go.
	ahead int

	due       chan struct{} // nudged when there may be work to start
	turnEnded chan struct{} // nudged when a turn may have left its run lingering
	stopped   chan struct{} // closed when run has returned
	pruned    time.Time     // used only by run

	mu            sync.Mutex
	limit         int  // on the workers that no subscriber waits for
	closing       bool // no more turns are started
	workers       map[runtime.ConversationID]*worker
	retries       map[runtime.ConversationID]retryState
	subscriptions []*subscription
	turns         int                     // how many have been started
	shortTurns    int                     // how many in a row were short, since a worker was last left idle
	lastTurn      map[nostr.ChannelID]int // the number of each channel's latest turn
}

// worker is a goroutine that runs one turn.
type worker struct {
	awaited bool // a subscriber waited for it when it started, so it does not count towards the limit
	probe   bool // it started during an outage, to find out whether that is over
	ahead   bool // it started beyond the limit
	taken   bool // the backend has taken its turn
	began   time.Time
	slot    *store.Lock        // nil unless the scheduler has a slotPrefix
	detach  context.CancelFunc // leaves the turn to the next holder of the lease
}

// retryState is kept in memory, since it is for when the store cannot be written.
type retryState struct {
	at    time.Time
	pause time.Duration
}

func newScheduler(db *store.Store, rt *runtime.Runtime, outage *outage, runTurn turnFunc, log *slog.Logger) *scheduler {
	return &scheduler{
		db: db, rt: rt, outage: outage, runTurn: runTurn, log: log, owns: func(runtime.ConversationID) bool { return true },
		due: make(chan struct{}, 1), turnEnded: make(chan struct{}, 1), stopped: make(chan struct{}),
		workers: map[runtime.ConversationID]*worker{}, retries: map[runtime.ConversationID]retryState{}, lastTurn: map[nostr.ChannelID]int{},
	}
}

// wake makes the scheduler look for work now.
func (s *scheduler) wake() { wait.Nudge(s.due) }

// stopStarting lets the turns that are running go on, and starts no more.
func (s *scheduler) stopStarting() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closing = true
}

// run schedules until ctx ends, and then waits for its workers to leave their turns.
func (s *scheduler) run(ctx context.Context, limit int) {
	defer close(s.stopped)
	var group sync.WaitGroup
	defer group.Wait()
	defer panics.Contain(ctx) // before the wait, which ends only with ctx
	s.mu.Lock()
	s.limit = limit
	s.mu.Unlock()
	group.Go(panics.Contained(ctx, func() { wait.Loop(ctx, s.turnEnded, func() time.Duration { return s.stopLingering(ctx) }) }))
	wait.Loop(ctx, s.due, func() time.Duration {
		if !s.db.Exists() {
			return idlePoll
		}
		defer s.prune()
		if s.isFull() {
			return idlePoll // the end of a turn wakes it
		}
		var unfinished []store.Unfinished
		if err := s.db.Read(func(tx *store.Tx) { unfinished = store.BacklogIn(tx).Conversations() }); err != nil {
			s.log.Error("cannot look for unfinished work", "err", err)
			return heldPoll
		}
		unfinished = slices.DeleteFunc(unfinished, func(u store.Unfinished) bool { return !s.owns(u.Conversation) })
		return s.dispatch(ctx, &group, unfinished)
	})
}

// isFull reports whether no turn could start, so that a long backlog need not be read for each request that joins it.
func (s *scheduler) isFull() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.subscriptions) == 0 && s.busy() > 0 && s.busy() >= s.capacity()
}

// stopLingering stops the runs that outlived their turns, such as one that was stopped while the backend
// was out of reach. It returns how soon to look again.
func (s *scheduler) stopLingering(ctx context.Context) time.Duration {
	var runs []runtime.RunID
	if s.db.Exists() {
		_ = s.db.Read(func(tx *store.Tx) { // run reports a store that fails
			for _, id := range store.LingeringRunsIn(tx).Conversations() {
				if s.owns(id) {
					runs = append(runs, store.LingeringRunsIn(tx).OfConversation(id)...)
				}
			}
		})
	}
	if len(runs) == 0 {
		return idlePoll
	}
	if s.rt.Ping(ctx) != nil {
		return slowestProbe
	}
	s.rt.StopLingering(ctx, runs)
	return idlePoll
}

func (s *scheduler) prune() {
	if time.Since(s.pruned) < pruneEvery {
		return
	}
	s.pruned = time.Now()
	if err := s.db.Write(func(tx *store.Tx) { tx.Prune(s.pruned) }); err != nil {
		s.log.Error("cannot delete old rows", "err", err)
	}
}

// dispatch starts what it can, and returns how soon it should look again unasked.
func (s *scheduler) dispatch(ctx context.Context, group *sync.WaitGroup, unfinished []store.Unfinished) time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closing {
		return idlePoll
	}
	if len(unfinished) == 0 {
		s.outage.end() // with nothing left to try, its end would never be seen
	}
	awaited, waiting, pause := s.startable(unfinished)
	down := s.outage.state()
	try := func(u store.Unfinished) bool {
		lease, slot, err := s.tryAcquire(u.Conversation)
		switch {
		case err != nil:
			pause = min(pause, s.postpone(u.Conversation, err))
		case lease == nil:
			pause = min(pause, heldPoll)
		default:
			s.turns++
			s.lastTurn[u.Channel] = s.turns
			w := &worker{awaited: slices.Contains(awaited, u), probe: down.cause != nil, began: time.Now(), slot: slot}
			w.ahead = !w.awaited && s.busy() >= s.limit
			s.start(ctx, group, lease, w)
		}
		return lease != nil
	}
	if down.cause != nil {
		// Only the oldest work is tried, so that the rest keeps its order and costs nothing while it waits.
		if until := time.Until(down.nextProbe); until > 0 {
			return min(pause, until)
		}
		for _, u := range unfinished {
			eligible := slices.Contains(awaited, u) || s.busy() < s.limit && slices.Contains(waiting, u)
			if s.probing() || eligible && try(u) {
				break
			}
		}
		return pause
	}
	for _, u := range awaited {
		try(u)
	}
	for len(waiting) > 0 && s.busy() < s.capacity() {
		// The channel that has gone longest without a turn is next, so a busy one starves no other.
		next := slices.MinFunc(waiting, func(a, b store.Unfinished) int { return s.lastTurn[a.Channel] - s.lastTurn[b.Channel] })
		waiting = slices.DeleteFunc(waiting, func(u store.Unfinished) bool { return u == next })
		try(next)
	}
	if s.busy() < s.limit {
		s.shortTurns = 0 // the backlog is over, and says nothing of the next
	}
	return pause
}

// tryAcquire returns a conversation's lease, and a slot if the scheduler has those. The lease is nil if
// either cannot be had. The caller holds s.mu.
func (s *scheduler) tryAcquire(id runtime.ConversationID) (lease *runtime.Lease, slot *store.Lock, err error) {
	if s.slotPrefix != "" {
		for i := 0; i < s.limit && slot == nil && err == nil; i++ {
			slot, err = s.db.TryLock(fmt.Sprint(s.slotPrefix, i))
		}
		if slot == nil {
			return nil, nil, err
		}
	}
	lease, err = s.rt.TryAcquire(id)
	if lease == nil && slot != nil {
		slot.Release()
	}
	return lease, slot, err
}

// startable returns the conversations that could start now: those that a subscriber waits for, and
// the others. It also returns the time until the next retry. The caller holds s.mu.
func (s *scheduler) startable(unfinished []store.Unfinished) (awaited, waiting []store.Unfinished, pause time.Duration) {
	pause = idlePoll
	for _, u := range unfinished {
		id, sub := u.Conversation, s.awaiting(u.Conversation)
		until := max(time.Until(s.retries[id].at), time.Until(u.RetryAt.Time()))
		switch {
		case s.workers[id] != nil:
		case until > 0:
			pause = min(pause, until)
		case sub != nil && !sub.ending:
			awaited = append(awaited, u)
		case !s.reserved(id):
			waiting = append(waiting, u)
		}
	}
	return awaited, waiting, pause
}

// busy counts the workers that the limit applies to. The caller holds s.mu.
func (s *scheduler) busy() (n int) {
	for _, w := range s.workers {
		if !w.awaited {
			n++
		}
	}
	return n
}

// probing reports whether a worker is finding out if an outage is over. The caller holds s.mu.
func (s *scheduler) probing() bool {
	for _, w := range s.workers {
		if w.probe {
			return true
		}
	}
	return false
}

// backendTook is called when the backend has taken a conversation's turn, which ends any outage.
func (s *scheduler) backendTook(id runtime.ConversationID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if w := s.workers[id]; w != nil {
		w.probe, w.taken = false, true
	}
	if s.outage.end() {
		s.wake()
	}
}

// start gives a conversation a worker, which releases the lease. The caller holds s.mu.
func (s *scheduler) start(ctx context.Context, group *sync.WaitGroup, lease *runtime.Lease, w *worker) {
	id := lease.Conversation()
	ctx, w.detach = context.WithCancel(ctx)
	s.workers[id] = w
	group.Go(func() {
		defer w.detach()
		defer panics.Contain(ctx)
		usage, err := panics.Catch(func() (runtime.Usage, error) {
			defer lease.Release()
			if w.slot != nil {
				defer w.slot.Release()
			}
			return s.runTurn(ctx, lease, func(e runtime.Event) { s.emit(id, e) })
		})
		s.mu.Lock()
		defer s.mu.Unlock()
		s.noteLength(w)
		delete(s.workers, id)
		if sub := s.awaiting(id); sub != nil {
			sub.turnEnded(usage)
		}
		if err != nil {
			s.postpone(id, err)
		} else {
			delete(s.retries, id)
		}
		s.wake()
		wait.Nudge(s.turnEnded)
	})
}

// postpone gives a conversation whose work failed a retry time, so that it holds no worker while it
// waits, and returns the pause. The caller holds s.mu.
func (s *scheduler) postpone(id runtime.ConversationID, err error) time.Duration {
	pause := min(max(2*s.retries[id].pause, firstRetry), slowestRetry)
	s.retries[id] = retryState{at: time.Now().Add(pause), pause: pause}
	s.log.Error("a turn could not be finished, and will be tried again", "err", err, "retry", pause)
	if sub := s.awaiting(id); sub != nil {
		sub.fail(err)
	}
	return pause
}

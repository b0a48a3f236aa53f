package buzz

import (
	"context"
	"fmt"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/runtime/wait"
)

const (
	sweepEvery = time.Minute
	// heldRecheck is how soon work that another copy holds is looked at again, in case it has died.
	heldRecheck = 2 * time.Second
	// courierLanes is how many conversations' letters are sent side by side.
	courierLanes = 4
)

// Run does the work that no caller waits for, until ctx ends: messages that were submitted, turns
// whose holder died, and letters that are still in the outbox. It runs at most workers turns at
// once, and leaves those that are unfinished at the end for the next start.
func (t *Teammate) Run(ctx context.Context, workers int) {
	if t.opts.Mute {
		return // only a prompt has anywhere to put an answer
	}
	inner, end := context.WithCancelCause(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, func() { end(runtime.ErrDetached) })()
	var group sync.WaitGroup
	group.Go(func() { repeat(inner, t.letterWaits, func() time.Duration { return t.courier(inner) }) })
	s := &scheduler{Teammate: t, group: &group, workers: workers, running: map[runtime.ConversationID]bool{}, served: map[nostr.ChannelID]int{}}
	repeat(inner, t.workWaits, func() time.Duration { return s.dispatch(inner) })
	group.Wait()
}

// repeat calls pass now, and again when it is nudged or the pause that pass returned is over.
func repeat(ctx context.Context, nudged <-chan struct{}, pass func() time.Duration) {
	for ctx.Err() == nil {
		pause := pass()
		select {
		case <-ctx.Done():
		case <-nudged:
		case <-time.After(pause):
		}
	}
}

// courier sends the letters that are due, and returns the time until the next one is.
func (t *Teammate) courier(ctx context.Context) time.Duration {
	var heads []store.Letter
	read := func() {
		if err := t.rt.Store().Read(func(tx *store.Tx) { heads = tx.NextLetters() }); err != nil {
			t.log.Error("reading the outbox", "err", err)
		}
	}
	if !t.rt.Store().Exists() {
		return sweepEvery
	}
	if read(); len(heads) == 0 {
		return sweepEvery
	}
	var lanes errgroup.Group
	lanes.SetLimit(courierLanes)
	for _, head := range heads {
		if time.Now().After(head.RetryAt.Time()) {
			lanes.Go(func() error { return t.deliver(ctx, head.Conversation, 0) })
		}
	}
	_ = lanes.Wait() // each problem is logged, and stored with its letter
	read()
	pause := sweepEvery
	for _, head := range heads {
		pause = min(pause, max(time.Until(head.RetryAt.Time()), firstRetry))
	}
	return pause
}

// scheduler hands unfinished conversations to a bounded number of workers.
type scheduler struct {
	*Teammate
	group   *sync.WaitGroup
	workers int
	pruned  time.Time
	turns   int                     // how many have been started
	served  map[nostr.ChannelID]int // the number of each channel's latest turn

	busy    sync.Mutex
	running map[runtime.ConversationID]bool
}

// dispatch starts what it can, and returns how soon it should look again unasked.
func (s *scheduler) dispatch(ctx context.Context) time.Duration {
	db := s.rt.Store()
	if !db.Exists() {
		return sweepEvery
	}
	var waiting []runtime.ConversationID
	err := db.Read(func(tx *store.Tx) { waiting = tx.Unfinished() })
	if err == nil && time.Since(s.pruned) >= sweepEvery {
		s.pruned = time.Now()
		err = db.Write(func(tx *store.Tx) { tx.Prune(s.pruned) })
	}
	if err != nil {
		s.log.Error("looking for unfinished work", "err", err)
		return sweepEvery
	}
	s.busy.Lock()
	defer s.busy.Unlock()
	waiting = slices.DeleteFunc(waiting, func(id runtime.ConversationID) bool { return s.running[id] || s.isAttended(id) })
	pause := sweepEvery
	for len(waiting) > 0 && len(s.running) < s.workers {
		// The channel that has gone longest without a turn is next, so a busy one starves no other.
		id := slices.MinFunc(waiting, func(a, b runtime.ConversationID) int { return s.served[channelOf(a)] - s.served[channelOf(b)] })
		waiting = slices.DeleteFunc(waiting, func(other runtime.ConversationID) bool { return other == id })
		lease, err := s.rt.TryAcquire(id)
		if err != nil {
			s.log.Error("locking a conversation", "err", err)
			return sweepEvery
		} else if lease == nil {
			pause = heldRecheck
			continue
		}
		s.turns++
		s.running[id], s.served[channelOf(id)] = true, s.turns
		s.group.Go(func() { s.work(ctx, lease, id) })
	}
	return pause
}

func (s *scheduler) work(ctx context.Context, lease *runtime.Lease, id runtime.ConversationID) {
	var err error
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("panic: %v\n%s", p, debug.Stack())
		}
		if err != nil {
			s.log.Error("a turn could not be finished, and will be tried again", "err", err)
			wait.For(ctx, sweepEvery)
		}
		s.busy.Lock()
		defer s.busy.Unlock()
		delete(s.running, id)
		wait.Nudge(s.workWaits)
		wait.Nudge(s.letterWaits)
	}()
	if _, err = s.step(ctx, lease, id, nil); err == nil {
		_ = s.deliver(ctx, id, 0) // the courier retries
	}
}

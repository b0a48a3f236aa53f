package buzz

import (
	"context"
	"slices"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/runtime/wait"
)

// elsewherePoll is how often a subscriber looks at a conversation that has no worker in this process.
const elsewherePoll = 50 * time.Millisecond

// subscription is a harness prompt's view of the scheduler. The prompt waits for its conversations
// one at a time, and gets the events of that one's turns. The others are reserved: this process
// starts no turn in them yet, since nobody would see it.
type subscription struct {
	s             *scheduler
	conversations []runtime.ConversationID
	emit          func(runtime.Event)
	changed       chan struct{} // nudged when a worker of the current conversation ends

	// The scheduler's mutex guards these.
	current runtime.ConversationID
	ending  bool // it sees the running turn to its end, and no other is started for it
	usage   runtime.Usage
	err     error
}

// subscribe reserves some conversations until the subscription is closed.
func (s *scheduler) subscribe(ids []runtime.ConversationID, emit func(runtime.Event)) *subscription {
	s.mu.Lock()
	defer s.mu.Unlock()
	sub := &subscription{s: s, conversations: ids, emit: emit, changed: make(chan struct{}, 1)}
	s.subscriptions = append(s.subscriptions, sub)
	return sub
}

// awaiting returns the oldest subscription that waits for a conversation, or nil. The caller holds s.mu.
func (s *scheduler) awaiting(id runtime.ConversationID) *subscription {
	if i := slices.IndexFunc(s.subscriptions, func(sub *subscription) bool { return sub.current == id }); i >= 0 {
		return s.subscriptions[i]
	}
	return nil
}

// reserved reports whether any subscription covers a conversation. The caller holds s.mu.
func (s *scheduler) reserved(id runtime.ConversationID) bool {
	return slices.ContainsFunc(s.subscriptions, func(sub *subscription) bool { return slices.Contains(sub.conversations, id) })
}

// emit passes a turn's event to the subscriber that waits for it, if there is one.
func (s *scheduler) emit(id runtime.ConversationID, e runtime.Event) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if sub := s.awaiting(id); sub != nil {
		sub.emit(e)
	}
}

// await returns when a conversation has no open request left, whichever process answered them. In a
// long outage it leaves them to the scheduler, if that can answer without a prompt, so that the
// harness goes on delivering. Its error is that of ctx, of the store or of a worker.
func (sub *subscription) await(ctx context.Context, id runtime.ConversationID) error {
	s := sub.s
	s.mu.Lock()
	sub.current = id
	s.mu.Unlock()
	for stillWaiting := s.rt.Keepalive(sub.emit); ; {
		// The claims are read first: a worker closes them before it ends, and reports its usage after.
		var open bool
		if err := s.db.Read(func(tx *store.Tx) { open = store.ClaimsIn(tx).HasOpen(id) }); err != nil {
			return err
		}
		s.mu.Lock()
		running, unattendedWork, err := s.workers[id] != nil, s.limit > 0, sub.err
		s.mu.Unlock()
		if err != nil || !running && (!open || unattendedWork && s.outage.state().lastedFor(showWaitingAfter)) {
			return err
		}
		var poll <-chan time.Time
		if !running {
			poll = time.After(elsewherePoll)
			stillWaiting()
			s.wake() // the process that holds the lease may have died
		}
		select {
		case <-sub.changed:
		case <-poll:
		case <-s.stopped:
			return runtime.ErrShutdown
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// stopAwaiting keeps the scheduler from starting another turn for the subscription.
func (sub *subscription) stopAwaiting() {
	sub.s.mu.Lock()
	defer sub.s.mu.Unlock()
	sub.ending = true
}

// runningHere returns the conversation that the subscription waits for, and whether this process runs its turn.
func (sub *subscription) runningHere() (runtime.ConversationID, bool) {
	sub.s.mu.Lock()
	defer sub.s.mu.Unlock()
	return sub.current, sub.s.workers[sub.current] != nil
}

// awaitWorker waits until this process has no worker on the current conversation, or ctx ends.
func (sub *subscription) awaitWorker(ctx context.Context) {
	for _, running := sub.runningHere(); running; _, running = sub.runningHere() {
		select {
		case <-sub.changed:
		case <-ctx.Done():
			return
		}
	}
}

// turnEnded is called with the scheduler's mutex held.
func (sub *subscription) turnEnded(used runtime.Usage) {
	sub.usage = sub.usage.Plus(used)
	wait.Nudge(sub.changed)
}

// fail is called with the scheduler's mutex held.
func (sub *subscription) fail(err error) {
	sub.err = err
	wait.Nudge(sub.changed)
}

// totalUsage returns the tokens of the turns that the subscription has waited for.
func (sub *subscription) totalUsage() runtime.Usage {
	sub.s.mu.Lock()
	defer sub.s.mu.Unlock()
	return sub.usage
}

// close ends the subscription, after which emit is not called. A turn that is still running goes on
// unwatched, unless the scheduler runs no such turns; then it is left for the next prompt.
func (sub *subscription) close() {
	s := sub.s
	s.mu.Lock()
	defer s.mu.Unlock()
	s.subscriptions = slices.DeleteFunc(s.subscriptions, func(other *subscription) bool { return other == sub })
	if w := s.workers[sub.current]; w != nil && s.limit == 0 && s.awaiting(sub.current) == nil {
		w.detach()
	}
	s.wake()
}

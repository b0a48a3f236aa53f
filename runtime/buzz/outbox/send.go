package outbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"buzz-hermes-acp/runtime/panics"
	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/runtime/wait"
)

const (
	// FlushTimeout is how long [Outbox.Flush] goes on retrying.
	FlushTimeout = 5 * time.Second
	// idlePoll is how soon an item that another process left behind is found.
	idlePoll = time.Minute
	// storeRetry is the pause after the store has failed.
	storeRetry = 2 * time.Second
	// lockTimeout is how long a queue is left to another process. It is longer than one call to the relay may take.
	lockTimeout = 20 * time.Second
	// maxSenders is how many queues of messages are sent side by side, and as many again of cleanup.
	maxSenders = 8
)

// Run sends whatever is due, until ctx ends.
func (o *Outbox) Run(ctx context.Context) {
	var senders sync.WaitGroup
	defer senders.Wait()
	defer panics.Contain(ctx) // before the wait, since a sender may go on until ctx ends
	wait.Loop(ctx, o.due, func() time.Duration { return o.sendDue(ctx, &senders) })
}

// sendDue starts a sender for each queue that is due, and returns the time until the next one is.
func (o *Outbox) sendDue(ctx context.Context, senders *sync.WaitGroup) time.Duration {
	if !o.opts.Store.Exists() {
		return idlePoll
	}
	var heads []store.QueueHead
	if err := o.opts.Store.Read(func(tx *store.Tx) { heads = store.OutboxIn(tx).QueueHeads() }); err != nil {
		o.opts.Log.Error("cannot read the outbox", "err", err)
		return storeRetry
	}
	pause := idlePoll
	for _, head := range heads {
		if until := time.Until(head.RetryAt.Time()); until > 0 {
			pause = min(pause, until)
			continue
		}
		// A queue that has to wait is looked at again when a sender ends.
		if o.senders(head.Cleanup) >= maxSenders {
			continue
		}
		unlock, _ := o.tryLock(head.Queue)
		if unlock == nil {
			continue
		}
		senders.Go(func() {
			defer panics.Contain(ctx)
			defer unlock()
			if _, err := o.sendQueue(ctx, head.Queue, 0); err != nil && ctx.Err() == nil {
				o.opts.Log.Error("cannot update the outbox", "err", err)
				wait.For(ctx, storeRetry)
			}
		})
	}
	return pause
}

// Flush sends a conversation's messages now, for a caller that waits for them, and then tries its
// cleanup once. Its error says why a message still waits after [FlushTimeout], or why the relay
// refused one that was queued since the given time. Nothing is lost in either case.
func (o *Outbox) Flush(ctx context.Context, id store.ConversationID, since time.Time) error {
	problem, err := o.flushQueue(ctx, store.Queue{Conversation: id}, FlushTimeout)
	cleanup, hasCleanup := store.Queue{Conversation: id, Cleanup: true}, false
	readErr := o.opts.Store.Read(func(tx *store.Tx) {
		if problem == "" && err == nil {
			problem = store.OutboxIn(tx).LastRefusal(id, store.MillisOf(since))
		}
		_, hasCleanup = store.OutboxIn(tx).First(cleanup)
	})
	if hasCleanup {
		_, _ = o.flushQueue(ctx, cleanup, 0) // Run retries what is left
	}
	if problem != "" {
		return errors.New(problem)
	}
	return cmp.Or(err, readErr)
}

func (o *Outbox) flushQueue(ctx context.Context, q store.Queue, timeout time.Duration) (problem string, err error) {
	for {
		unlock, busy := o.tryLock(q)
		if unlock != nil {
			defer unlock()
			return o.sendQueue(ctx, q, timeout)
		}
		select {
		case <-busy:
		case <-ctx.Done():
			return "", context.Cause(ctx)
		}
	}
}

// sendQueue sends a queue's items in order, until it is empty or its first item is not due within
// timeout. In that case it returns the item's problem. The caller holds [Outbox.tryLock].
func (o *Outbox) sendQueue(ctx context.Context, q store.Queue, timeout time.Duration) (problem string, err error) {
	var release func()
	defer func() {
		if release != nil {
			release()
		}
	}()
	for deadline := time.Now().Add(timeout); ; {
		var item store.OutboxItem
		var found bool
		err := o.opts.Store.Read(func(tx *store.Tx) { item, found = store.OutboxIn(tx).First(q) })
		if err != nil || !found {
			return "", err
		}
		if due := item.RetryAt.Time(); time.Now().Before(due) {
			if due.After(deadline) || !wait.For(ctx, time.Until(due)) {
				return item.Problem, nil
			}
			continue // another process may have sent it meanwhile
		}
		if release == nil {
			release = o.excludeOthers(ctx, q)
			continue // the last holder may have sent it
		}
		if err := o.sendOne(ctx, item); err != nil {
			return "", err
		}
	}
}

// excludeOthers waits until no other process is sending from a queue, and keeps them from it until
// release is called. If that fails or takes too long, the caller sends all the same.
func (o *Outbox) excludeOthers(ctx context.Context, q store.Queue) (release func()) {
	ctx, cancel := context.WithTimeout(ctx, lockTimeout)
	defer cancel()
	lock, err := o.opts.Store.Lock(ctx, fmt.Sprintf("outbox/%t/%s", q.Cleanup, q.Conversation))
	if err != nil {
		return func() {}
	}
	return lock.Release
}

// tryLock keeps this process from sending one item twice at once. It returns either the function
// that unlocks the queue, or a channel that is closed when its holder does.
func (o *Outbox) tryLock(q store.Queue) (unlock func(), busy <-chan struct{}) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if busy, held := o.sending[q]; held {
		return nil, busy
	}
	done := make(chan struct{})
	o.sending[q] = done
	return func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		delete(o.sending, q)
		close(done)
		o.wake()
	}, nil
}

// senders counts the queues of one sort that this process is sending from.
func (o *Outbox) senders(cleanup bool) (n int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for q := range o.sending {
		if q.Cleanup == cleanup {
			n++
		}
	}
	return n
}

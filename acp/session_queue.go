package acp

import (
	"context"
	"slices"
	"sync"
)

// maxQueued bounds the prompts that a script can pile up on one session.
const maxQueued = 1024

// promptQueue makes a session's prompts and replays run one at a time, in the order they came.
// The zero value is empty.
type promptQueue struct {
	mu      sync.Mutex
	tickets []*ticket // those that have not left, oldest first
}

// ticket is a place in a [promptQueue].
type ticket struct {
	queue *promptQueue
	// A command's ticket waits only for other commands, so that /stop can reach a running turn.
	command bool
	// ctx ends when the ticket is cancelled or its work is over.
	ctx    context.Context
	cancel context.CancelFunc
	ahead  []*ticket
	left   chan struct{} // closed by leave
}

// add takes the next place. The caller must call leave once its last frame is queued.
func (q *promptQueue) add(ctx context.Context, command bool) (*ticket, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.tickets) >= maxQueued {
		return nil, rpcError(codeInvalidRequest, "The session already has %d prompts waiting.", len(q.tickets))
	}
	t := &ticket{queue: q, command: command, ahead: slices.Clone(q.tickets), left: make(chan struct{})}
	t.ctx, t.cancel = context.WithCancel(ctx)
	q.tickets = append(q.tickets, t)
	return t, nil
}

// busy reports whether any ticket has work left.
func (q *promptQueue) busy() bool { return slices.ContainsFunc(q.unfinished(), (*ticket).active) }

// unfinished returns the running ticket and those that wait.
func (q *promptQueue) unfinished() []*ticket {
	q.mu.Lock()
	defer q.mu.Unlock()
	return slices.Clone(q.tickets)
}

// cancel cancels tickets in one step, so that none starts because the one before it has ended.
func (q *promptQueue) cancel(tickets []*ticket) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, t := range tickets {
		t.cancel()
	}
}

// wait returns when the ticket may run or has been cancelled, with the active tickets ahead of it
// that it did not wait for. It always waits for cancelled ones, so that replies keep their order.
func (t *ticket) wait() (bypassed []*ticket) {
	for _, other := range t.ahead {
		if !t.command || other.command {
			select {
			case <-other.left:
			case <-t.ctx.Done():
			}
		}
		t.queue.mu.Lock() // waits for a cancel that is half done
		active := other.active()
		t.queue.mu.Unlock()
		if active {
			bypassed = append(bypassed, other)
		} else {
			<-other.left
		}
	}
	t.ahead = nil
	return bypassed
}

func (t *ticket) active() bool { return t.ctx.Err() == nil }

// leave gives up the place, which lets the next ticket run.
func (t *ticket) leave() {
	t.cancel()
	q := t.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	q.tickets = slices.DeleteFunc(q.tickets, func(other *ticket) bool { return other == t })
	close(t.left)
}

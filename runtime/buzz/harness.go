package buzz

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz/approval"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/buzz/questions"
	"buzz-hermes-acp/runtime/panics"
	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/runtime/wait"
)

const (
	// cancelTimeout keeps a cancel within the time that the harness allows for it.
	cancelTimeout = 1200 * time.Millisecond
	// shutdownTimeout is how long a process that is ending has to stop its turn and tell the thread.
	shutdownTimeout = 3 * time.Second
	// orphanCheckInterval is how often a process whose harness is gone checks whether its turn still works.
	orphanCheckInterval = time.Second
)

// harnessPrompt is the members' part of one prompt of the harness.
type harnessPrompt struct {
	*intake
	requests   []message.Request
	superseded []message.Request
	began      time.Time
	gone       <-chan struct{} // as [Batch.HarnessGone]
}

// answer submits the requests, subscribes to their conversations, and waits for the scheduler to finish those.
func (h harnessPrompt) answer(ctx context.Context, emit func(runtime.Event)) (runtime.Result, error) {
	ids := h.conversations(h.requests)
	out := &promptOutput{emit: emit}
	sub := h.scheduler.subscribe(ids, out.add)
	defer sub.close()
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	go func() {
		defer panics.Contain(ctx)
		if isLeftWaiting(ctx, h.db, sub, h.gone) {
			end(runtime.ErrShutdown)
		}
	}()

	queued, err := h.accept(ctx, out.add)
	awaited := h.conversations(queued)
	flush := func(id runtime.ConversationID) {
		if err := h.sink.flush(ctx, id, h.began); err != nil && ctx.Err() == nil {
			out.withhold(err)
		}
	}
	// The reply to a command goes out first, and waits for no turn.
	for _, id := range ids {
		if err == nil && !slices.Contains(awaited, id) {
			flush(id)
		}
	}
	for _, id := range awaited {
		if err == nil {
			err = sub.await(ctx, id)
		}
		if err == nil {
			flush(id)
		}
	}
	switch {
	case errors.Is(context.Cause(ctx), runtime.ErrShutdown):
		h.shutDown(ctx, sub)
	case ctx.Err() != nil:
		h.cancel(ctx, sub, slices.Concat(h.requests, queued))
	}
	if ctx.Err() == nil && (err == nil || h.sink.needsPrompt()) {
		out.release()
	}
	return cancelledOr(ctx, runtime.Result{Usage: sub.totalUsage()}, err)
}

// isLeftWaiting returns true once the harness is gone and the prompt's turn waits for a person, or false when ctx ends.
func isLeftWaiting(ctx context.Context, db *store.Store, sub *subscription, harnessGone <-chan struct{}) bool {
	select {
	case <-harnessGone:
	case <-ctx.Done():
	}
	for wait.For(ctx, orphanCheckInterval) {
		if id, _ := sub.runningHere(); waitsForPerson(db, id) {
			return true
		}
	}
	return false
}

// waitsForPerson reports whether a conversation has a request for approval or a question open. If in doubt, it has none.
func waitsForPerson(db *store.Store, id runtime.ConversationID) (asking bool) {
	_ = db.Read(func(tx *store.Tx) { asking = approval.Pending(tx, id) || questions.Pending(tx, id) })
	return asking
}

// promptOutput passes a prompt's events on, but holds its replies back until they are known to be
// delivered. A harness that posts streamed text would otherwise post them too, ahead of the outbox.
type promptOutput struct {
	emit func(runtime.Event)

	mu       sync.Mutex
	replies  []string
	withheld bool
}

func (o *promptOutput) add(event runtime.Event) {
	reply, isReply := event.(runtime.Text)
	if !isReply {
		o.emit(event)
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if reply != "" {
		o.replies = append(o.replies, string(reply))
	}
}

// withhold keeps all replies back for good, because one is not on the relay.
func (o *promptOutput) withhold(problem error) {
	o.withheld = true
	o.emit(runtime.Thought(fmt.Sprintf("\n\nA reply is not on the relay: %v. It is kept; `buzz-hermes-acp status` shows it.", problem)))
}

func (o *promptOutput) release() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.withheld && len(o.replies) > 0 {
		o.emit(runtime.Text(strings.Join(o.replies, "\n\n")))
	}
}

func cancelledOr(ctx context.Context, res runtime.Result, err error) (runtime.Result, error) {
	if ctx.Err() != nil {
		res.Stop, err = runtime.Cancelled, nil
	}
	return res, err
}

// accept ends the superseded requests, and then queues the others and carries out the commands among
// them, in order. It returns the requests that wait for a turn, even with an error.
func (h harnessPrompt) accept(ctx context.Context, emit func(runtime.Event)) (queued []message.Request, err error) {
	if err := h.supersede(ctx); err != nil {
		return nil, err
	}
	var pending []message.Request
	enqueuePending := func() error {
		revived, err := h.corrector.enqueueOrCorrect(ctx, pending...)
		queued, pending = slices.Concat(queued, pending, revived), nil
		return err
	}
	for _, r := range h.requests {
		if isControl(h.dir, &r.Event) { // what "stop" and /retry do depends on the requests before them
			if err := enqueuePending(); err != nil {
				return queued, err
			}
		}
		carryOut, err := h.control(ctx, &r, h.read(ctx, &r.Event))
		if err != nil {
			return queued, err
		} else if carryOut == nil {
			pending = append(pending, r)
			continue
		}
		if err := enqueuePending(); err != nil {
			return queued, err
		}
		reply, err := carryOut()
		if err != nil {
			return queued, err
		} else if reply != "" {
			emit(runtime.Text(reply))
		}
	}
	err = enqueuePending()
	return queued, err
}

func (h harnessPrompt) supersede(ctx context.Context) error {
	if len(h.superseded) == 0 {
		return nil
	}
	if err := h.stop(ctx, store.StopCommand, h.superseded); err != nil {
		return err
	}
	return h.db.Write(func(tx *store.Tx) {
		for _, r := range h.superseded {
			dismissRequest(tx, h.scope.Conversation(r.Place), r)
		}
	})
}

// cancel is the harness's cancel. It ends only this prompt's requests: the conversation's turn may be
// answering others, which a process that died left behind.
func (h harnessPrompt) cancel(ctx context.Context, sub *subscription, requests []message.Request) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cancelTimeout)
	defer cancel()
	sub.stopAwaiting()
	if h.corrector.deferCancel(ctx, requests) {
		return
	}
	if err := h.stop(ctx, store.StopCancel, requests); err != nil {
		h.log.Error("cannot cancel a prompt", "err", err)
	}
	sub.awaitWorker(ctx)
}

// shutDown stops the turn that this process runs for a prompt, and tells its thread. The harness
// forgets the prompt when it restarts, so nobody would be waiting for that run. A turn that waits
// for an approver or an answer does no work meanwhile, and is left for the next start.
func (h harnessPrompt) shutDown(ctx context.Context, sub *subscription) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownTimeout)
	defer cancel()
	h.scheduler.stopStarting()
	id, running := sub.runningHere()
	if running && !waitsForPerson(h.db, id) {
		if _, err := h.rt.Stop(ctx, store.StopShutdown, runtime.WholeTurns(id)); err != nil {
			h.log.Error("cannot stop the turn", "err", err)
		}
		sub.awaitWorker(ctx)
	}
	for _, id := range sub.conversations {
		_ = h.sink.flush(ctx, id, h.began) // the next start sends what is left
	}
}

package buzz

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/store"
)

// withdrawPatience keeps a cancel within the time that the harness allows for it.
const withdrawPatience = time.Second

// ChannelType is what an intake knows about a batch's channel.
type ChannelType int

// The types of channel that change how we answer.
const (
	UnknownChannel ChannelType = iota
	SharedChannel
	DirectChannel
)

// Batch is messages whose authors may ask for work. The intake vouches for who wrote them.
type Batch struct {
	Events []nostr.Event // oldest first
	// Continued is cancelled work that is to go on; Superseded is cancelled work that Events replace.
	Continued, Superseded []nostr.Event
	// Unconfirmed events are answered only if the relay has them all.
	Unconfirmed bool
	Channel     ChannelType
	Names       map[nostr.PubKey]string
	Persona     string
	Choice      runtime.Choice
}

// Handle answers a batch, one conversation after another, and returns when each message has its
// answer or notice on the relay or in the outbox. Emit gets the turns' events and must not block.
//
// An error means that the same batch should be offered again, which never repeats work. When ctx
// ends, the batch is cancelled and nothing more is posted; with the cause [runtime.ErrShutdown]
// the thread is told, and with [runtime.ErrDetached] the work is left for another copy.
func (t *Teammate) Handle(ctx context.Context, b Batch, emit func(runtime.Event)) (runtime.Result, error) {
	var total runtime.Result
	mentions, err := t.accept(ctx, &b, emit)
	if err != nil {
		if ctx.Err() != nil {
			return runtime.Result{Stop: runtime.Cancelled}, nil
		}
		return total, err
	}
	// The lease may first serve another batch's unfinished turn, which our cancel must not stop.
	// So a cancel halts our own claims through the store, and then leaves the rest running.
	work, end := context.WithCancelCause(context.WithoutCancel(ctx))
	defer end(nil)
	release := context.AfterFunc(ctx, func() {
		cause := context.Cause(ctx)
		if !errors.Is(cause, runtime.ErrDetached) && !errors.Is(cause, runtime.ErrShutdown) {
			t.withdraw(work, mentions)
			cause = runtime.ErrDetached
		}
		end(cause)
	})
	for _, id := range t.conversations(mentions) {
		if err == nil && ctx.Err() == nil {
			err = t.drain(work, id, emit, &total.Usage)
		}
	}
	nudge(t.letterWaits)
	if !release() {
		<-work.Done()
		total.Stop = runtime.Cancelled
		return total, nil
	}
	return total, err
}

// Submit records one message and returns, leaving the work to [Teammate.Run]. A message for a
// turn that is running here is steered into it where the backend allows.
func (t *Teammate) Submit(ctx context.Context, b Batch) error {
	if err := t.Steer(ctx, b); !errors.Is(err, runtime.ErrCannotSteer) {
		return err
	}
	mentions, err := t.accept(ctx, &b, nil)
	for _, m := range mentions {
		t.acknowledge(ctx, m)
	}
	nudge(t.workWaits)
	return err
}

// accept claims the batch's messages and carries out its commands, in the order they were sent.
func (t *Teammate) accept(ctx context.Context, b *Batch, emit func(runtime.Event)) ([]mention, error) {
	if err := t.confirm(ctx, b); err != nil {
		return nil, err
	}
	superseded, err1 := t.route(ctx, b, b.Superseded)
	continued, err2 := t.route(ctx, b, b.Continued)
	current, err3 := t.route(ctx, b, b.Events)
	if err := errors.Join(err1, err2, err3); err != nil {
		return nil, err
	}
	if len(superseded) > 0 {
		if _, err := t.halt(ctx, t.conversations(superseded), store.HaltStop, among(superseded)); err != nil {
			return nil, err
		}
		if err := t.rt.Store().Write(func(tx *store.Tx) { t.settle(tx, superseded) }); err != nil {
			return nil, err
		}
	}
	if len(current) > 0 {
		current[len(current)-1].Superseded = t.requests(superseded)
	}
	for i := range continued {
		continued[i].Resumed, continued[i].Newer = true, t.requests(current)
	}
	mentions := slices.Concat(continued, current)
	for _, m := range mentions {
		handled, err := t.control(ctx, m, emit)
		if !handled && err == nil {
			err = t.rt.Store().Write(func(tx *store.Tx) { t.queue(tx, m) })
		}
		if err != nil {
			return nil, err
		}
	}
	return mentions, nil
}

func (t *Teammate) confirm(ctx context.Context, b *Batch) error {
	if !b.Unconfirmed {
		return nil
	}
	var ids []nostr.ID
	for _, e := range slices.Concat(b.Superseded, b.Continued, b.Events) {
		ids = append(ids, e.ID)
	}
	found, err := t.query(ctx, nostr.Filter{IDs: ids})
	if err != nil {
		return fmt.Errorf("cannot confirm the prompt's events with the relay: %w", err)
	}
	for _, id := range ids {
		if !slices.ContainsFunc(found, func(e nostr.Event) bool { return e.ID == id }) {
			return fmt.Errorf("the relay does not have event %s, which the prompt names", id)
		}
	}
	return nil
}

// queue claims a message, unless it has been claimed before and must not run again.
func (t *Teammate) queue(tx *store.Tx, m mention) {
	known, found := tx.Claim(string(m.Message))
	edited := m.Event.Kind == nostr.KindEdit && unpack[mention](known.Body).Event.ID != m.Event.ID
	switch {
	case !found, edited && (known.State == store.Queued || known.State == store.Failed):
		tx.PutClaim(t.claim(m, store.Queued))
	case known.State == store.Cancelled:
		m.Resumed = m.Resumed || known.Turn != ""
		tx.PutClaim(t.claim(m, store.Queued))
		// The harness has forgotten the messages that were steered into the cancelled turn.
		for _, c := range tx.CancelledClaims(known.Turn) {
			if unpack[mention](c.Body).Steered {
				c.State = store.Queued
				tx.PutClaim(c)
			}
		}
	}
}

// settle makes sure that messages which no turn holds never run.
func (t *Teammate) settle(tx *store.Tx, mentions []mention) {
	for _, m := range mentions {
		if c, _ := tx.Claim(string(m.Message)); !c.State.Open() {
			tx.PutClaim(t.claim(m, store.Settled))
		}
	}
}

// withdraw is the harness's cancel.
func (t *Teammate) withdraw(ctx context.Context, mentions []mention) {
	ctx, cancel := context.WithTimeout(ctx, withdrawPatience)
	defer cancel()
	if _, err := t.halt(ctx, t.conversations(mentions), store.HaltCancel, among(mentions)); err != nil {
		t.log.Error("cancelling", "err", err)
	}
}

// halt ends the chosen unfinished messages of some conversations, whether they wait or run, and
// reports whether there were any.
func (t *Teammate) halt(ctx context.Context, ids []runtime.ConversationID, why store.Halt, chosen func(mention) bool) (bool, error) {
	var running []runtime.ConversationID
	var found bool
	err := t.rt.Store().Write(func(tx *store.Tx) {
		for _, id := range ids {
			for _, c := range tx.OpenClaims(id) {
				if !chosen(unpack[mention](c.Body)) {
					continue
				}
				if found = true; c.State == store.Queued {
					c.State = haltedState(why)
					tx.PutClaim(c)
				} else if !slices.Contains(running, id) {
					tx.HaltTurn(id, why)
					running = append(running, id)
				}
			}
			t.removeReactions(tx, id)
		}
	})
	for _, id := range running {
		if err == nil {
			_, err = t.rt.Halt(ctx, id, why)
		}
	}
	return found, err
}

func haltedState(why store.Halt) store.ClaimState {
	if why == store.HaltCancel {
		return store.Cancelled
	}
	return store.Settled
}

func among(mentions []mention) func(mention) bool {
	return func(m mention) bool {
		return slices.ContainsFunc(mentions, func(other mention) bool { return other.Message == m.Message })
	}
}

func (t *Teammate) conversations(mentions []mention) []runtime.ConversationID {
	var ids []runtime.ConversationID
	for _, m := range mentions {
		if id := t.conversation(m.Place); !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
	}
	return ids
}

// requests returns the events of the mentions that the model may see.
func (t *Teammate) requests(mentions []mention) []nostr.Event {
	var events []nostr.Event
	for _, m := range mentions {
		if !t.isControl(&m.Event) {
			events = append(events, m.Event)
		}
	}
	return events
}

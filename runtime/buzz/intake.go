package buzz

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/runtime/wait"
)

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
	a, err := t.read(ctx, &b)
	defer t.attend(t.conversations(a.mentions))()
	var requests []mention
	if err == nil {
		requests, err = t.accept(ctx, a, emit)
	}
	// The lease may first serve another batch's unfinished turn, which our cancel must not stop.
	// So a cancel halts our own claims through the store, and then leaves the rest running.
	work, end := context.WithCancelCause(context.WithoutCancel(ctx))
	defer end(nil)
	release := context.AfterFunc(ctx, func() {
		cause := context.Cause(ctx)
		if !errors.Is(cause, runtime.ErrDetached) && !errors.Is(cause, runtime.ErrShutdown) {
			t.withdraw(work, a.mentions)
			cause = runtime.ErrDetached
		}
		end(cause)
	})
	// A command's reply goes out first, and its conversation's lease is not waited for.
	for _, id := range t.conversations(slices.DeleteFunc(slices.Clone(a.mentions), among(requests))) {
		if err == nil {
			t.flush(work, id, emit)
		}
	}
	for _, id := range t.conversations(requests) {
		if err == nil && ctx.Err() == nil {
			err = t.drain(work, id, emit, &total.Usage)
		}
	}
	if ctx.Err() != nil || !release() {
		<-work.Done()
		total.Stop = runtime.Cancelled
		return total, nil
	}
	return total, err
}

// attend keeps [Teammate.Run] away from conversations whose turns a caller is waiting to see,
// until the returned function is called.
func (t *Teammate) attend(ids []runtime.ConversationID) (leave func()) {
	count := func(change int) {
		t.mu.Lock()
		defer t.mu.Unlock()
		for _, id := range ids {
			if t.attended[id] += change; t.attended[id] == 0 {
				delete(t.attended, id)
			}
		}
	}
	count(1)
	return func() {
		count(-1)
		wait.Nudge(t.workWaits)
		wait.Nudge(t.letterWaits)
	}
}

func (t *Teammate) isAttended(id runtime.ConversationID) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.attended[id] > 0
}

// Submit records one message and returns, leaving the work to [Teammate.Run]. A message for a
// turn that is running here is steered into it where the backend allows.
func (t *Teammate) Submit(ctx context.Context, b Batch) error {
	if err := t.Steer(ctx, b); !errors.Is(err, runtime.ErrCannotSteer) {
		return err
	}
	a, err := t.read(ctx, &b)
	if err != nil {
		return err
	}
	requests, err := t.accept(ctx, a, nil)
	for _, m := range requests {
		t.acknowledge(ctx, m)
	}
	wait.Nudge(t.workWaits)
	return err
}

// arrival is a batch whose messages have their places.
type arrival struct {
	mentions   []mention // the continued and then the current ones, in the order they were sent
	superseded []mention
}

// read routes a batch, and changes nothing.
func (t *Teammate) read(ctx context.Context, b *Batch) (arrival, error) {
	if err := t.confirm(ctx, b); err != nil {
		return arrival{}, err
	}
	superseded, err1 := t.route(ctx, b, b.Superseded)
	continued, err2 := t.route(ctx, b, b.Continued)
	current, err3 := t.route(ctx, b, b.Events)
	if err := errors.Join(err1, err2, err3); err != nil {
		return arrival{}, err
	}
	for i := range slices.Backward(current) {
		if !t.isControl(&current[i].Event) {
			current[i].Superseded = t.asides(superseded)
			break
		}
	}
	newer := t.asides(current)
	for i := range continued {
		continued[i].Resumed, continued[i].Newer = true, newer
	}
	return arrival{slices.Concat(continued, current), superseded}, nil
}

// accept claims the messages and carries out the commands among them, in order. It returns those
// that ask for a turn.
func (t *Teammate) accept(ctx context.Context, a arrival, emit func(runtime.Event)) ([]mention, error) {
	if len(a.superseded) > 0 {
		if _, err := t.halt(ctx, t.conversations(a.superseded), store.HaltStop, among(a.superseded)); err != nil {
			return nil, err
		}
		if err := t.rt.Store().Write(func(tx *store.Tx) { t.settle(tx, a.superseded) }); err != nil {
			return nil, err
		}
	}
	// Messages are claimed together, or another copy's sweep could answer half of a thread's.
	var requests []mention
	claimed := 0
	claim := func() error {
		fresh := requests[claimed:]
		claimed = len(requests)
		return t.rt.Store().Write(func(tx *store.Tx) {
			for _, m := range fresh {
				t.queue(tx, m)
			}
		})
	}
	for _, m := range a.mentions {
		act, err := t.control(ctx, m, emit)
		if err == nil && act == nil {
			requests = append(requests, m)
			continue
		}
		if err == nil {
			err = claim()
		}
		if err == nil {
			err = act()
		}
		if err != nil {
			return nil, err
		}
	}
	return requests, claim()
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

// asides returns what is shown, beside another request, of the newest of these that the model may see.
func (t *Teammate) asides(mentions []mention) []nostr.Event {
	var events []nostr.Event
	room := backgroundBytes
	for _, m := range slices.Backward(mentions) {
		if e := m.Event; room > 0 && !t.isControl(&e) {
			e.ID, e.Content = m.Message, excerpt(e.Content)
			events, room = append(events, e), room-len(e.Content)
		}
	}
	slices.Reverse(events)
	return events
}

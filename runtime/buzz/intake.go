package buzz

import (
	"context"
	"errors"
	"slices"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/store"
)

// ChannelType is what the source of a batch knows about its channel.
type ChannelType int

// The types of channel that change how we answer.
const (
	UnknownChannel ChannelType = iota
	SharedChannel
	DirectChannel
)

// Batch is messages to the agent. Its source vouches for who wrote them.
type Batch struct {
	Events []nostr.Event // oldest first
	// Continued is cancelled work that is to go on; Superseded is cancelled work that Events replace.
	// Only the harness has these.
	Continued, Superseded []nostr.Event
	// Unconfirmed events are answered only if the relay has them all.
	Unconfirmed bool
	// Admitted says that the source has applied [Admission.Refusal] to the events.
	Admitted bool
	// Expired events are too old to run, and their authors are told so. The harness has none.
	Expired bool
	Channel ChannelType
	Names   map[nostr.PubKey]string
	Persona string
	Choice  runtime.Choice
	// HarnessGone, if set, is closed when the harness has ended. A turn that works is then finished, and one that
	// waits for a person is left for the next start.
	HarnessGone <-chan struct{}
}

// intake takes in the requests of one tier. It carries each out as a command (commands.go), gives it to a
// running turn (correction.go) or queues it. What the harness needs beyond that is in harness.go.
type intake struct {
	parts
	admission *Admission
	corrector *corrector
	scheduler *scheduler
	turns     *runner
	guests    *intake // set in the members' intake if there are guests, whose work a member may stop
}

// take deals with a message at once if it can, and otherwise queues it.
func (in *intake) take(ctx context.Context, r message.Request, said parsedMessage) error {
	err := in.takeNow(ctx, &r, said)
	if errors.Is(err, runtime.ErrCannotSteer) {
		err = in.enqueue(ctx, r)
	}
	return err
}

// takeNow deals with a message that need not wait for a turn of its own. For any other it returns
// [runtime.ErrCannotSteer].
func (in *intake) takeNow(ctx context.Context, r *message.Request, said parsedMessage) error {
	carryOut, err := in.control(ctx, r, said)
	if err != nil {
		return err
	} else if carryOut == nil {
		return in.corrector.correct(ctx, *r)
	}
	_, err = carryOut()
	return err
}

// enqueue claims a request, which then waits for a turn.
func (in *intake) enqueue(ctx context.Context, r message.Request) error {
	return in.db.Write(func(tx *store.Tx) { in.queue(ctx, tx, r) })
}

// queue claims requests in one transaction, so that no other process answers only some of a
// thread's. It returns the cancelled requests that come back with them.
func (p *parts) queue(ctx context.Context, tx *store.Tx, requests ...message.Request) (revived []message.Request) {
	tx.OnCommit(p.wake)
	for _, r := range requests {
		id := p.scope.Conversation(r.Place)
		revived = append(revived, queueRequest(tx, id, r)...)
		p.sink.acknowledge(ctx, tx, id, r)
	}
	return revived
}

// conversations returns the conversations of some requests, each once, in order.
func (p *parts) conversations(requests []message.Request) []runtime.ConversationID {
	var ids []runtime.ConversationID
	for _, r := range requests {
		if id := p.scope.Conversation(r.Place); !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
	}
	return ids
}

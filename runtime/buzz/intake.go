package buzz

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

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

// Batch is messages whose authors may ask for work. Its source vouches for who wrote them.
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
}

// intake takes messages in. It routes each once, and then carries it out as a command (commands.go),
// gives it to a running turn (correction.go) or queues it. What the harness needs beyond that is in harness.go.
type intake struct {
	parts
	admission *Admission
	corrector *corrector
	scheduler *scheduler
	turns     *runner
}

func (in *intake) submit(ctx context.Context, b Batch) error {
	for _, e := range b.Events {
		if err := in.handleDeletion(ctx, e); err != nil {
			return err
		}
	}
	requests, err := in.route(ctx, &b, b.Events)
	if err != nil {
		return err
	}
	take := in.take
	if b.Expired {
		take = in.takeExpired
	}
	for _, r := range requests {
		if err := take(ctx, r); err != nil {
			return err
		}
	}
	return nil
}

// take deals with a message at once if it can, and otherwise queues it.
func (in *intake) take(ctx context.Context, r message.Request) error {
	err := in.takeNow(ctx, &r)
	if errors.Is(err, runtime.ErrCannotSteer) {
		err = in.enqueue(ctx, r)
	}
	return err
}

// takeNow deals with a message that need not wait for a turn of its own. For any other it returns
// [runtime.ErrCannotSteer].
func (in *intake) takeNow(ctx context.Context, r *message.Request) error {
	carryOut, err := in.control(ctx, r)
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

// route decides where each event is answered, from its own tags alone. It changes nothing.
func (in *intake) route(ctx context.Context, b *Batch, events []nostr.Event) ([]message.Request, error) {
	for key, name := range b.Names {
		in.dir.AddAlias(key, name)
	}
	var requests []message.Request
	for _, e := range events {
		if e.Channel() == "" {
			return nil, fmt.Errorf("event %s names no channel", e.ID)
		}
		if e.PubKey == in.dir.Self() || message.IsNotice(&e) || message.IsDeletion(&e) {
			continue
		}
		if b.Channel != UnknownChannel {
			in.dir.SetDM(e.Channel(), b.Channel == DirectChannel)
		}
		dm, err := in.dir.FetchIsDM(ctx, e.Channel())
		if err != nil {
			return nil, err
		}
		admitted, err := in.admits(ctx, b, &e, dm)
		if err != nil {
			return nil, err
		} else if !admitted {
			continue
		}
		original, err := in.original(ctx, &e, b.Unconfirmed)
		if err != nil {
			return nil, err
		} else if original == nil {
			continue
		}
		r := message.Request{
			ID: original.ID, PostedAt: original.CreatedAt, Place: message.ReplyPlace(original, dm), Event: e,
			Name: b.Names[e.PubKey], Persona: in.rt.Mask(b.Persona), Choice: b.Choice,
		}
		r.Event.Content, r.Event.Sig = in.rt.Mask(message.Text(&e)), ""
		requests = append(requests, r)
	}
	return requests, nil
}

// original returns the message that e edits, or e itself if it is no edit. It returns nil for an edit to ignore.
func (in *intake) original(ctx context.Context, e *nostr.Event, unconfirmed bool) (*nostr.Event, error) {
	id := message.Target(e)
	if id == "" {
		return e, nil
	}
	if in.dir.Offline() {
		return &nostr.Event{ID: id, PubKey: e.PubKey, CreatedAt: e.CreatedAt, Tags: e.Tags.Named("h")}, nil
	}
	edited, err := in.dir.FetchEvent(ctx, e.Channel(), id)
	switch {
	case err != nil:
		return nil, fmt.Errorf("cannot fetch the edited message from the relay: %w", err)
	case edited == nil:
		in.log.Info("ignored an edit of a message that is gone", "event", e.ID)
		return nil, nil
	case edited.PubKey != e.PubKey && len(e.Tags.Named("e")) > 1:
		// The relay checks the right to edit only one of the messages that an edit names.
		in.log.Info("ignored an edit that names another person's message", "event", e.ID)
		return nil, nil
	case unconfirmed && strings.Contains(fmt.Sprint(edited.Tags), "\n"):
		// The harness prints these tags raw, so a line break in one could forge the next record.
		return nil, fmt.Errorf("message %s has a line break in a tag, so the prompt cannot be read safely", id)
	}
	return edited, nil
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

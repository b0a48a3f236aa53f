package buzz

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/slash"
	"buzz-hermes-acp/runtime/store"
)

// steerTimeout keeps the reply to the harness quick: it cancels the turn if steers pile up.
const steerTimeout = 5 * time.Second

// steeringGate keeps a turn from ending while a message is on its way into the run.
type steeringGate struct {
	place     message.Place   // the turn's
	cancelled context.Context // ends when the turn is cancelled, so that a slow steer does not hold that up
	cancel    context.CancelFunc

	mu     sync.Mutex // held while a message is being added
	closed bool
}

func (g *steeringGate) open(place message.Place) {
	g.place = place
	g.cancelled, g.cancel = context.WithCancel(context.Background())
}

// pass runs add, unless the turn has ended.
func (g *steeringGate) pass(ctx context.Context, add func(context.Context) error) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed {
		return runtime.ErrCannotSteer
	}
	// The caller's context may end with a connection to the relay, and a steer that is cut short stays in doubt.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), steerTimeout)
	defer cancel()
	defer context.AfterFunc(g.cancelled, cancel)()
	return add(ctx)
}

// close waits for a message that is on its way, which it first cuts short if the turn was cancelled.
func (g *steeringGate) close(cancelled bool) {
	if cancelled {
		g.cancel()
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.closed = true
	g.cancel()
}

// steerRequest is [Agent.Steer] for a member's message.
func (in *intake) steerRequest(ctx context.Context, r message.Request) error {
	text := in.dir.StripMentions(&r.Event)
	command, _ := runtime.ParseCommand(text)
	if _, named := slash.Parse(text); named && command.Name != runtime.CommandStop && in.sink.needsPrompt() {
		return runtime.ErrCannotSteer // its reply needs a prompt to be streamed in
	}
	err := in.takeNow(ctx, &r, in.read(ctx, &r.Event))
	if errors.Is(err, runtime.ErrCannotSteer) && !in.sink.needsPrompt() {
		// The harness will offer it again, unless it restarts first: its queue is only in memory.
		if err := in.enqueue(ctx, r); err != nil {
			return err
		}
	}
	return err
}

// steer adds a request to the turn that this process is running in its thread. After a nil error
// the request is ours to answer, even if the run may not have it.
func (co *corrector) steer(ctx context.Context, r message.Request) error {
	id := co.scope.Conversation(r.Place)
	t := co.turns.active.Get(id)
	if t == nil || !t.steering.place.SameThread(r.Place) || len(co.prompts.Files.Attachments(&r.Event)) > 0 {
		return runtime.ErrCannotSteer
	}
	if r.Event.Kind == nostr.KindEdit {
		if err := co.db.Read(func(tx *store.Tx) { r = asCorrection(tx, r) }); err != nil || r.Corrects == "" {
			return cmp.Or(err, runtime.ErrCannotSteer)
		}
	}
	var turn store.Turn
	_ = co.db.Read(func(tx *store.Tx) { turn, _ = store.TurnsIn(tx).Get(id) }) // addToRun reports a store that fails
	if turn.Phase == store.Submitted && !turn.IsPausing() {
		co.rt.AwaitRun(ctx, id)
	}
	if err := t.steering.pass(ctx, func(ctx context.Context) error { return co.addToRun(ctx, t, r) }); err != nil {
		return err
	}
	_ = co.db.Write(func(tx *store.Tx) { co.sink.acknowledge(ctx, tx, id, r) }) // it is answered all the same
	return nil
}

func (co *corrector) addToRun(ctx context.Context, t *activeTurn, r message.Request) error {
	id := t.Conversation
	// The harness forgets the message once we accept it, so it is stored first.
	var steerable bool
	var before store.ClaimState
	err := co.db.Write(func(tx *store.Tx) {
		turn, _ := store.TurnsIn(tx).Get(id)
		steerable = !turn.IsPausing() && turn.Phase == store.Started && canPause(tx, id, r.Place) // a steer too can end in a pause
		if steerable {
			before = beginSteering(tx, turn, r)
		}
	})
	switch {
	case err != nil:
		return err
	case !steerable || before == store.Cancelled:
		return runtime.ErrCannotSteer
	case before != store.Unclaimed:
		return nil
	}
	err = co.rt.Steer(ctx, id, co.prompts.Steer(r, co.fetcher.FetchParent(ctx, r)))
	refused := errors.Is(err, runtime.ErrCannotSteer)
	if !refused {
		t.view.steer(r)
	}
	if err == nil || refused {
		var recorded bool
		err = co.db.Write(func(tx *store.Tx) {
			recorded = endSteering(tx, r.ID, !refused)
			if !refused {
				store.SeenMessagesIn(tx).Add(id, r.ID, r.PostedAt)
			}
		})
		if err == nil && refused && recorded {
			return runtime.ErrCannotSteer
		}
	}
	if err != nil {
		co.log.Warn("cannot tell whether a message reached the running turn", "event", r.ID, "err", err)
	}
	return nil
}

// hasUnconfirmedSteer reports whether a finished turn holds a message that cannot be proved to have reached its run.
func (r *runner) hasUnconfirmedSteer(ctx context.Context, t *activeTurn, held []store.Claim) bool {
	var doubtful []nostr.ID
	for _, c := range held {
		if c.State == store.Steering || c.State == store.Steered && t.isTakeover() {
			doubtful = append(doubtful, c.ID)
		}
	}
	return len(doubtful) > 0 && len(slices.DeleteFunc(doubtful, r.fetcher.FetchAsked(ctx, t.Conversation))) > 0
}

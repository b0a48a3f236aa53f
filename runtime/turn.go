package runtime

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"buzz-hermes-acp/runtime/store"
)

const (
	// haltPoll is how soon a turn notices a /stop that another process received.
	haltPoll = 250 * time.Millisecond
	// stopPatience bounds the wait for a run to end. A backend that takes longer is not waited for.
	stopPatience = 3 * time.Second
	// resubmitWindow is within the 24 hours for which Hermes remembers an idempotency key.
	resubmitWindow = 23 * time.Hour
)

// Front is a front end's part in a turn. The zero value discards events and denies every command.
type Front struct {
	// Emit receives the turn's events, one at a time and never after the turn. It must not block.
	Emit func(Event)
	// Approve is as [Observer.Approve].
	Approve func(context.Context, Approval) bool
	// Detail and Tools are as in [Request].
	Detail bool
	Tools  Toolbox
}

// Turn is the work of one turn.
type Turn struct {
	Front
	Input        Input
	Instructions string
	// Choice applies where the conversation has made none.
	Choice Choice
	// Recoverable keeps the request on disk, so that another process can take the turn over.
	Recoverable bool
	// Secrets are masked in what comes back, beside the runtime's own.
	Secrets []string
	// Started, if set, runs in the transaction that records the run's id.
	Started func(*store.Tx)
}

// Lease is the sole right, among all processes, to run a conversation's turns.
type Lease struct {
	*store.Lock
	rt *Runtime
	id ConversationID
}

// Acquire waits for a conversation's lease, emitting [Alive] meanwhile if emit is not nil.
func (rt *Runtime) Acquire(ctx context.Context, id ConversationID, emit func(Event)) (*Lease, error) {
	last := time.Now()
	lock, err := rt.opts.Store.Lock(ctx, "turn/"+string(id), func() {
		if emit != nil && time.Since(last) >= rt.opts.Keepalive {
			last = time.Now()
			emit(Alive{})
		}
	})
	if err != nil {
		return nil, err
	}
	return &Lease{lock, rt, id}, nil
}

// TryAcquire returns a conversation's lease, or nil if somebody holds it.
func (rt *Runtime) TryAcquire(id ConversationID) (*Lease, error) {
	lock, err := rt.opts.Store.TryLock("turn/" + string(id))
	if lock == nil {
		return nil, err
	}
	return &Lease{lock, rt, id}, nil
}

// Run carries the conversation's open turn to its end. The caller opens the turn in the store
// beforehand and closes it afterwards, in the same transactions as its own rows. If an earlier
// holder already submitted the turn, Run takes that work over and ignores t.Input.
//
// A turn that ctx or a halt ended is [Cancelled], with no answer and no error.
func (l *Lease) Run(ctx context.Context, t Turn) (res Result, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	o := newObserver(l, t, cancel)
	l.rt.setRunning(l.id, o)
	defer l.rt.setRunning(l.id, nil)
	defer o.close()
	defer func() {
		if p := recover(); p != nil {
			res, err = Result{Lingering: true}, Failf(fmt.Errorf("panic: %v\n%s", p, debug.Stack()), "I hit an internal error; the log has the details.")
		}
	}()
	watched := make(chan struct{})
	go func() { defer close(watched); l.watchHalt(ctx, cancel) }()
	defer func() { cancel(); <-watched }()

	res, err = l.run(ctx, o)
	switch {
	case ctx.Err() != nil || (err != nil || res.Stop == Cancelled) && l.halted():
		return Result{Stop: Cancelled, Lingering: res.Lingering, Usage: res.Usage}, nil
	case err != nil:
		return res, &Failure{Notice: o.secrets.Mask(Explain(err)), Err: cause(err)}
	case res.Stop == Cancelled:
		return res, Failf(ErrInterrupted, "The work was interrupted: the server stopped the run, as Hermes does when it shuts down. I have not repeated it.")
	}
	res.Answer = o.secrets.Mask(res.Answer)
	return res, nil
}

func (l *Lease) run(ctx context.Context, o *observer) (Result, error) {
	rt := l.rt
	var (
		conv  store.Conversation
		open  store.Turn
		saved []byte
	)
	err := rt.opts.Store.Read(func(tx *store.Tx) {
		conv, _ = tx.Conversation(l.id)
		if open, _ = tx.Turn(l.id); open.Submitted {
			saved = tx.TurnRequest(l.id)
		}
	})
	if err != nil {
		return Result{}, err
	}
	if open.Halt != store.NoHalt {
		return Result{Stop: Cancelled, Lingering: rt.stopRun(ctx, open.Run) != nil}, nil
	}
	req := &o.request
	if open.Submitted {
		if json.Unmarshal(saved, req) != nil || open.Run == "" && time.Since(open.StartedAt.Time()) > resubmitWindow {
			return Result{}, Failf(ErrInterrupted, "The work was interrupted, and may or may not have started. I have not repeated it.")
		}
		req.Resume, req.Resubmit = open.Run, open.Run == ""
		o.setRun(open.Run)
	} else {
		choice := Choice{Model: conv.Model, Effort: conv.Effort}.or(o.turn.Choice).or(rt.opts.Choice)
		if err := rt.checkChoice(ctx, Choice{Model: choice.Model}); err != nil {
			return Result{}, err
		}
		if err := rt.stopRun(ctx, conv.StaleRun); err != nil {
			rt.opts.Log.Warn("an earlier run may still be going", "run", conv.StaleRun, "err", err)
		} else {
			o.clearStale = conv.StaleRun != ""
		}
		*req = Request{
			Session: conv.Session, Key: open.Key, Model: choice.Model, Effort: choice.Effort,
			Instructions: rt.Mask(o.turn.Instructions), Input: Input{Text: rt.Mask(o.turn.Input.Text), Images: o.turn.Input.Images},
		}
	}
	req.Detail, req.Tools, req.Journal = o.turn.Detail, o.turn.Tools, rt.journal(req.Session)
	res, err := rt.opts.Backend.Run(ctx, *req, o)
	if err == nil && res.Stop != Cancelled && o.runID() == "" {
		// A backend without run ids has shown only now that it took the request.
		if err := o.Started(""); err != nil {
			rt.opts.Log.Warn("recording a finished turn", "err", err)
		}
	}
	return res, err
}

func (l *Lease) watchHalt(ctx context.Context, cancel func()) {
	tick := time.NewTicker(haltPoll)
	defer tick.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
			if l.halted() {
				cancel()
			}
		}
	}
}

func (l *Lease) halted() bool {
	var open store.Turn
	err := l.rt.opts.Store.Read(func(tx *store.Tx) { open, _ = tx.Turn(l.id) })
	return err == nil && open.Halt != store.NoHalt
}

func (rt *Runtime) stopRun(ctx context.Context, run RunID) error {
	if run == "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, stopPatience)
	defer cancel()
	return rt.opts.Backend.Stop(ctx, run)
}

// Halt ends a conversation's open turn, whichever process has it, and reports whether there was one.
func (rt *Runtime) Halt(ctx context.Context, id ConversationID, why store.Halt) (bool, error) {
	var open store.Turn
	var found bool
	if err := rt.opts.Store.Write(func(tx *store.Tx) {
		open, found = tx.Turn(id)
		tx.HaltTurn(id, why)
	}); err != nil {
		return false, err
	}
	if found {
		rt.Interrupt(ctx, open)
	}
	return found, nil
}

// Interrupt acts at once on a halt that is already in the store. It never touches a later turn of
// the same conversation.
func (rt *Runtime) Interrupt(ctx context.Context, turn store.Turn) {
	if o := rt.running(turn.Conversation); o != nil {
		if o.lease.halted() {
			o.cancel()
		}
		return
	}
	// The holder may be dead, so do not leave the stopping to it. It retries if this fails.
	if err := rt.stopRun(ctx, turn.Run); err != nil {
		rt.opts.Log.Warn("the run has not confirmed that it stopped", "run", turn.Run, "err", err)
	}
}

// Steer adds text to the turn that this process is running in a conversation.
// Its errors are those of [Backend.Steer].
func (rt *Runtime) Steer(ctx context.Context, id ConversationID, text string) error {
	o := rt.running(id)
	if o == nil || o.runID() == "" {
		return ErrCannotSteer
	}
	return rt.opts.Backend.Steer(ctx, o.runID(), rt.Mask(text))
}

// Transcript returns what the backend remembers of a conversation, as [Backend.Transcript] does,
// or else its [Journal].
func (rt *Runtime) Transcript(ctx context.Context, id ConversationID) ([]Event, error) {
	var conv store.Conversation
	if err := rt.opts.Store.Read(func(tx *store.Tx) { conv, _ = tx.Conversation(id) }); err != nil {
		return nil, err
	}
	events, err := rt.opts.Backend.Transcript(ctx, conv.Session)
	if err == nil && len(events) == 0 {
		events, err = rt.journal(conv.Session).Read()
	}
	for i, e := range events {
		events[i] = mask(rt.opts.Secrets, e)
	}
	return events, err
}

// cause strips the notice from a failure, which would otherwise be logged twice.
func cause(err error) error {
	if f, ok := errors.AsType[*Failure](err); ok {
		return f.Err
	}
	return err
}

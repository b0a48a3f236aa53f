package runtime

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"sync/atomic"
	"time"

	"buzz-hermes-acp/runtime/exchange"
	"buzz-hermes-acp/runtime/followup"
	"buzz-hermes-acp/runtime/panics"
	"buzz-hermes-acp/runtime/record"
	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/runtime/textutil"
)

// resubmitWindow is within the 24 hours for which Hermes remembers an idempotency key.
const resubmitWindow = 23 * time.Hour

// errMayHaveStarted ends a turn that was submitted, and that can be neither followed nor sent again.
var errMayHaveStarted = Failf(ErrInterrupted, "The work was interrupted, and may or may not have started. I have not repeated it.")

// Front is a front end's part in a turn. The zero value discards events and denies every command.
type Front struct {
	// Name is what the record calls the front end of a [Session].
	Name record.Front
	// Emit receives the turn's events, one at a time and never after the turn. It must not block.
	Emit func(Event)
	// Approve is as [Observer.Approve].
	Approve func(context.Context, Approval) bool
	// ShowCovered, if set, is called in place of Approve before a command is released under a grant, which
	// by gave. If it fails, Approve is called after all. Without it the command is shown as a [Notice].
	ShowCovered func(a Approval, by string) error
	// Ask is as [Questioner.Ask]. Without it the model is told that nobody can be asked.
	Ask func(context.Context, Question)
	// Detail and Tools are as in [Request].
	Detail bool
	Tools  Toolbox
	// Project, if set, is lent to each turn. The turn must not be recoverable.
	Project Project
	// Attach, if set, is given each file that the answer to a [Session.Prompt] names, after the last turn.
	// Its error becomes a note.
	Attach func(*exchange.File) error
	// CancelQueued, if set, is called for /stop. It cancels the prompts that the front end holds and
	// reports whether there were any. It must not block.
	CancelQueued func() bool
	// Unattended says that no person watches a [Session.Prompt], so a warning would reach nobody.
	Unattended bool
}

// TurnOptions describe the work of one turn.
type TurnOptions struct {
	Front
	// Prepare returns what the model is asked. It is not called for a turn that an earlier holder of
	// the lease submitted. Its context ends when the turn is stopped, and its error ends the turn.
	Prepare      func(context.Context) (Input, error)
	Instructions string
	// Choice applies where the conversation has made none.
	Choice Choice
	// Origin is as in [Request].
	Origin followup.Origin
	// Parties are named in the record of each approval.
	Parties Parties
	// Recoverable keeps the request on disk, so that another process can take the turn over.
	Recoverable bool
	// CanWait, BackgroundDetail and WantPlans are as in [Request].
	CanWait, BackgroundDetail bool
	WantPlans                 <-chan struct{}
	// NoHistory is as in [Request]. It is ignored if the store knows of an earlier turn.
	NoHistory bool
	// Secrets are masked in what comes back, beside the runtime's own.
	Secrets []string
	// Check, if set, is called each time that the request is about to be sent, and never for a run that
	// is only followed. If it fails, which it does with a [*Failure], the request is not sent.
	Check func() error
	// Started, if set, runs in the transaction that records the run's id.
	Started func(*store.Tx)

	// preface, if set, is called after Check, and returns an event to emit or nil.
	preface func() Event
}

// Lease is the sole right, among all processes, to run a conversation's turns. Nothing else writes
// a turn's row, which goes through these steps:
//
//	Open    opened     nothing has been sent, so the next holder starts afresh
//	Run     submitted  the request is on disk; the next holder sends it again, if that is safe
//	        started    the run's id is on disk; the next holder waits for that run
//	Close   (no row)
//
// Open and Close take a transaction, so that a front end can write its own rows with the turn's.
type Lease struct {
	rt    *Runtime
	id    ConversationID
	lock  *store.TurnLock
	noted atomic.Bool // the open turn may have left work behind
	facts *turnFacts  // of the latest call of Run
}

// TryAcquire returns a conversation's lease, or nil if somebody holds it.
func (rt *Runtime) TryAcquire(id ConversationID) (*Lease, error) {
	lock, err := rt.opts.Store.TryLockTurns(id)
	if lock == nil {
		return nil, err
	}
	return &Lease{rt: rt, id: id, lock: lock}, nil
}

// acquire waits for a conversation's lease, emitting [Alive] meanwhile if emit is not nil.
func (rt *Runtime) acquire(ctx context.Context, id ConversationID, emit func(Event)) (*Lease, error) {
	stillWaiting := rt.Keepalive(emit)
	return store.Await(ctx, func() (*Lease, error) {
		stillWaiting()
		return rt.TryAcquire(id)
	})
}

// Conversation returns the conversation that the lease is for.
func (l *Lease) Conversation() ConversationID { return l.id }

// Release gives the lease up. A turn that is still open goes to the next holder.
func (l *Lease) Release() { l.lock.Release() }

// Open begins a turn. One that an earlier holder left is recorded and closed, and its run is stopped before the new one starts.
func (l *Lease) Open(tx *store.Tx) store.Turn {
	if _, left := store.TurnsIn(tx).Get(l.id); left {
		l.Record(tx, record.Interrupted, record.SourceOf(tx, l.id))
		l.lock.Close(tx, true)
	}
	return l.lock.Open(tx)
}

// Close ends the open turn, if any. Lingering is as [Result.Lingering].
func (l *Lease) Close(tx *store.Tx, lingering bool) {
	l.lock.Close(tx, lingering)
	if l.noted.Swap(false) {
		tx.OnCommit(func() { l.rt.FollowUps.Wake(store.UnreadTurn) })
	}
}

// Run carries the open turn to its end, or takes it over if an earlier holder submitted it.
//
// A turn that ctx or [Runtime.Stop] cut short is [Cancelled], with no answer and no error. What then
// becomes of its run is decided in stop.go. One that [Runtime.Pause] ended is [Paused], perhaps before
// anything was sent, and so is one that left a steer unread. Any error is a [*Failure], also after a panic.
func (l *Lease) Run(ctx context.Context, opts TurnOptions) (Result, error) {
	turn, err := l.rt.openTurn(l.id)
	if err != nil {
		return Result{}, err
	}
	l.facts = &turnFacts{turn: turn}
	if turn.Stop != store.NoStop {
		defer l.noteAbandoned()
		return Result{Stop: Cancelled, Lingering: !l.rt.stopRun(ctx, turn.Run)}, nil
	}
	o := newObserver(l, opts, turn.Run)
	defer l.rt.live.Add(l.id, o)()
	defer o.close()
	running, finish := l.supervise(ctx, o)
	defer finish()

	res, err := panics.Catch(func() (Result, error) { return l.execute(running, o, turn) })
	res.Lingering = res.Lingering || panics.Is(err)
	switch {
	case running.Err() != nil || (err != nil || res.Stop == Cancelled || res.Stop == Paused) && l.openTurn().Stop != store.NoStop:
		return Result{Stop: Cancelled, Lingering: res.Lingering, Usage: res.Usage}, nil
	case errors.Is(err, errPaused):
		return Result{Stop: Paused}, nil
	case err != nil:
		return res, &Failure{Message: o.secrets.Mask(Explain(err)), Err: causeOf(err)}
	case res.Stop == Cancelled:
		return res, Failf(ErrInterrupted, "The work was interrupted: the server stopped the run, as Hermes does when it shuts down. I have not repeated it.")
	case res.Unsent != "": // the answer does not cover that text, so the next turn gives one that does
		res.Stop, res.Answer = Paused, ""
	}
	thought, answer := splitReasoning(res.Answer)
	res.Answer = o.secrets.Mask(answer)
	switch {
	case res.Stop != Completed || strings.TrimSpace(answer) != "":
	case strings.TrimSpace(thought) != "":
		return res, Failf(ErrInterrupted, "The model wrote only its reasoning, and no answer. Ask me to go on.")
	default:
		return res, Failf(nil, "The model ended its turn without an answer.")
	}
	return res, nil
}

func (l *Lease) execute(ctx context.Context, o *observer, turn store.Turn) (res Result, err error) {
	if turn.Phase == store.Opened {
		o.request, err = l.newRequest(ctx, o.opts, turn)
	} else {
		o.request, err = l.savedRequest(turn)
	}
	if err != nil {
		return Result{Lingering: turn.Phase != store.Opened}, err
	}
	if turn.Phase == store.Opened && o.paused.Err() != nil {
		return Result{}, errPaused
	}
	if o.request.Origin.Address == nil { // a saved request keeps its own
		o.request.Origin = o.opts.Origin
	}
	req := o.request
	req.Detail, req.Tools, req.Journal = o.opts.Detail, o.opts.Tools, l.rt.journal(req.Session)
	req.CanWait, req.BackgroundDetail, req.WantPlans = o.opts.CanWait, o.opts.BackgroundDetail, o.opts.WantPlans
	req.Pause = o.paused.Done()
	req.RenewSession, req.SaveCheckpoint = o.renewSession, o.saveCheckpoint
	req.NoteLeftovers = func() { l.noteLeftovers(o.request) }
	defer o.borrow(ctx, &req)()
	res, err = l.rt.opts.Backend.Run(ctx, req, o)
	res.LastDetails = o.masked(res.LastDetails)
	l.rt.countUsage(req.Session, res.Usage)
	o.facts.end(o.request, res.Usage)
	if err == nil && res.Stop != Cancelled && o.runID() == "" {
		// A backend without run ids has shown only now that it took the request.
		if err := o.Started(""); err != nil {
			l.rt.opts.Log.Warn("cannot record a finished turn", "err", err)
		}
	}
	return res, err
}

func (l *Lease) newRequest(ctx context.Context, opts TurnOptions, turn store.Turn) (Request, error) {
	rt := l.rt
	input, err := opts.Prepare(ctx)
	if err != nil {
		return Request{}, err
	}
	var conv store.Conversation
	var lingering []RunID
	if err := rt.opts.Store.Read(func(tx *store.Tx) {
		conv, _ = store.ConversationsIn(tx).Get(l.id)
		lingering = store.LingeringRunsIn(tx).OfConversation(l.id)
	}); err != nil {
		return Request{}, err
	}
	choice := Choice{Model: conv.Model, Effort: conv.Effort}.or(opts.Choice).or(rt.opts.Choice)
	if err := rt.Models.check(ctx, Choice{Model: choice.Model}); err != nil {
		return Request{}, err
	}
	rt.StopLingering(ctx, lingering) // so that two runs never write to one session
	input.Text = rt.Mask(input.Text)
	return Request{
		Session: conv.Session, Key: string(turn.Key), Model: choice.Model, Effort: choice.Effort,
		Instructions: rt.Mask(opts.Instructions), Input: input, NoHistory: opts.NoHistory && conv.ReadDate == 0,
	}, nil
}

// savedRequest returns the request that an earlier holder submitted, marked as a takeover.
func (l *Lease) savedRequest(turn store.Turn) (Request, error) {
	req, err := l.readRequest()
	req.Resume, req.Resubmit = turn.Run, turn.Run == ""
	if err == nil && req.Normalized().Resubmit && time.Since(turn.StartedAt.Time()) > resubmitWindow {
		return Request{}, errMayHaveStarted
	}
	return req, err
}

// readRequest returns the open turn's request as it was stored, or [errMayHaveStarted] if none was.
func (l *Lease) readRequest() (req Request, err error) {
	var saved []byte
	if err := l.rt.opts.Store.Read(func(tx *store.Tx) { saved = store.TurnsIn(tx).Request(l.id) }); err != nil {
		return Request{}, err
	}
	if json.Unmarshal(saved, &req) != nil {
		return Request{}, errMayHaveStarted
	}
	return req, nil
}

// recordSubmission waits for the disk, since a power cut could otherwise run the request twice. It
// refuses a turn that has been asked to stop, so whoever asked knows whether any work can have begun.
func (l *Lease) recordSubmission(req Request) error {
	encoded, err := textutil.JSON(req) // escaping for HTML could make it six times as long
	if err != nil {
		return err
	}
	var turn store.Turn
	err = l.rt.opts.Store.Sync(func(tx *store.Tx) {
		turn, _ = store.TurnsIn(tx).Get(l.id)
		if turn.Stop == store.NoStop {
			l.lock.Submit(tx, encoded)
		}
	})
	if turn.Stop != store.NoStop {
		return errStopped
	}
	return err
}

// recordStart saves the run's id, and runs also, if it is not nil, in the same transaction.
func (l *Lease) recordStart(run RunID, also func(*store.Tx)) error {
	return l.rt.opts.Store.Write(func(tx *store.Tx) {
		l.lock.Start(tx, run)
		if also != nil {
			also(tx)
		}
	})
}

package buzz

import (
	"context"
	"errors"
	"slices"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz/hops"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/buzz/prompt"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/panics"
	"buzz-hermes-acp/runtime/registry"
	"buzz-hermes-acp/runtime/store"
)

// These end a turn before anything is sent to the backend.
var (
	errAnswered = errors.New("the relay has an answer already")
	errHopLimit = errors.New("the hop limit is reached")
)

// runner runs turns for the scheduler.
type runner struct {
	parts
	hops           *hops.Limiter
	checkBackend   func() error // may be nil
	hearsDeletions bool         // as in [Options]
	posting        postingCheck
	outage         *outage
	waiter         *waiter
	// review is [reviewer.reviewRequests].
	review func(context.Context, runtime.ConversationID) error
	// backendTook is [scheduler.backendTook].
	backendTook func(runtime.ConversationID)
	// isAhead is [scheduler.isAhead].
	isAhead func(runtime.ConversationID) bool

	// active holds the turns that this process is running.
	active registry.Map[runtime.ConversationID, activeTurn]
}

// activeTurn is an open turn in the hands of this process.
type activeTurn struct {
	// Turn has no requests if they were all stopped while no process held the turn.
	prompt.Turn
	row         store.Turn     // as it was when this process took it
	context     prompt.Context // not fetched for a takeover
	emit        func(runtime.Event)
	report      report
	view        turnView
	steering    steeringGate
	deletions   deletionWatch
	countedHop  bool
	submitted   bool      // this process has sent its request
	backendDown bool      // the backend did not even answer a ping
	outageBegan time.Time // set if the backend turned it away
}

// isTakeover reports whether another process submitted the turn.
func (t *activeTurn) isTakeover() bool { return t.row.Phase != store.Opened }

// channel returns where the turn was asked for, or "" if it has no requests.
func (t *activeTurn) channel() nostr.ChannelID {
	if len(t.Requests) == 0 {
		return ""
	}
	return t.Place().Channel
}

// runNext is the scheduler's [turnFunc]: it carries one turn from the queue, or from a process that died,
// to the outbox.
func (r *runner) runNext(ctx context.Context, lease *runtime.Lease, emit func(runtime.Event)) (runtime.Usage, error) {
	if err := r.review(ctx, lease.Conversation()); err != nil {
		return runtime.Usage{}, err
	}
	var t *activeTurn
	err := r.db.Write(func(tx *store.Tx) {
		t = r.begin(tx, lease)
		if t != nil {
			t.view = newTurnView(tx, r.feed, t.Conversation)
		}
	})
	if err != nil || t == nil {
		return runtime.Usage{}, err
	}
	t.emit, t.deletions = emit, deletionWatch{parts: &r.parts, conversation: t.Conversation}
	for _, request := range t.Requests {
		t.report.addNotes(request.Notes...)
	}
	res, err := panics.Catch(func() (runtime.Result, error) { return r.run(ctx, lease, t) })
	res.Lingering = res.Lingering || panics.Is(err)
	return res.Usage, r.finish(ctx, lease, t, res, r.ignoreCopyFailure(t, err))
}

// begin takes over the turn that an earlier holder of the lease submitted, or else opens one for the
// requests that wait. It returns nil if there is no work.
func (r *runner) begin(tx *store.Tx, lease *runtime.Lease) *activeTurn {
	id := lease.Conversation()
	if left, open := store.TurnsIn(tx).Get(id); open {
		r.sink.clearForTakeover(tx, id)
		if left.Phase != store.Opened {
			return &activeTurn{Turn: prompt.Turn{Conversation: id, Requests: takenRequests(tx, id)}, row: left}
		}
		lease.Close(tx, false)
	}
	releaseRequests(tx, id, allTo(store.Queued)) // nothing was sent for any that are still held
	if !store.ClaimsIn(tx).HasOpen(id) {
		return nil
	}
	row := lease.Open(tx)
	requests := takeRequests(tx, row)
	lease.Attribute(tx, r.parties(requests).Source())
	return &activeTurn{Turn: prompt.Turn{Conversation: id, Requests: requests}, row: row}
}

func (r *runner) run(ctx context.Context, lease *runtime.Lease, t *activeTurn) (res runtime.Result, err error) {
	opts := runtime.TurnOptions{Recoverable: true, Parties: r.parties(t.Requests)}
	if len(t.Requests) == 0 {
		return lease.Run(ctx, opts) // which only stops the run
	}
	if r.outage.state().cause != nil { // a look at the backend is cheaper than the thread's context
		if err := r.rt.Ping(ctx); err != nil {
			t.backendDown = true
			return runtime.Result{Lingering: t.isTakeover()}, err
		}
	}
	if t.isTakeover() { // it may take long, and must not keep other turns waiting meanwhile
		r.backendTook(t.Conversation)
		loadRecipients(ctx, r.dir, t.Requests)
		defer r.waiter.endWaitLater(ctx, t)()
	}
	r.log.Info("answering", "channel", t.Place().Channel, "author", t.Last().Event.PubKey, "message", t.Last().ID, "takeover", t.isTakeover())
	opts.CanWait, opts.Origin = r.waiter.maxWait > 0, r.origin(t.Requests)
	// Reading the history needs a free thread, so it keeps any other turn from being sent to a full Hermes.
	opts.NoHistory = r.isAhead(t.Conversation) && t.heldAnswer() == nil && opensConversation(r.scope, t.Requests)
	if !r.forGuests {
		opts.Choice = t.Last().Choice
	}
	opts.Prepare = func(ctx context.Context) (runtime.Input, error) { return r.prepare(ctx, t) }
	opts.Check = func() error { return r.checkResubmission(t) }
	opts.Started = func(tx *store.Tx) {
		r.fetcher.MarkSeen(tx, t.Turn, t.context)
		r.waiter.started(tx, t)
	}
	if held := t.heldAnswer(); held != nil {
		askForCopies(&opts, held, r.checkBackend)
		opts.Started = func(tx *store.Tx) { r.waiter.started(tx, t) }
	}
	opts.Emit = func(e runtime.Event) {
		t.report.observe(e)
		t.emit(asThought(e))
	}
	t.view.begin(t, &opts)
	token, done := r.sink.equip(ctx, t, &opts)
	defer done()
	opts.Instructions = r.prompts.Instructions(t.Conversation, t.Last().Persona, token)

	if t.isTakeover() { // before the request is submitted again, or a yes is passed on
		t.deletions.checkBriefly(ctx)
	}
	if !r.hearsDeletions {
		defer panics.Start(ctx, t.deletions.poll)()
	}
	t.steering.open(t.Place())
	defer r.active.Add(t.Conversation, t)()
	defer func() { t.steering.close(res.Stop == runtime.Cancelled || ctx.Err() != nil) }()
	return lease.Run(ctx, opts)
}

// asThought keeps all words out of the prompt's message until they are a whole answer.
func asThought(event runtime.Event) runtime.Event {
	switch e := event.(type) {
	case runtime.Text:
		return runtime.Thought(e)
	case runtime.Notice:
		return runtime.Thought("\n\n" + e + "\n\n")
	default:
		return event
	}
}

// prepare checks that a new turn may run, and writes its prompt.
func (r *runner) prepare(ctx context.Context, t *activeTurn) (input runtime.Input, err error) {
	t.context, err = r.fetcher.FetchContext(ctx, t.Turn)
	if err != nil {
		return input, err
	}
	if err := r.stopDeleted(ctx, t.Requests, t.context.Deletions); err != nil {
		return input, err
	}
	t.deletions.checkedAt = time.Now()
	if err := r.dropAnswered(t); err != nil {
		return input, err
	}
	if err := r.posting.check(ctx, t); err != nil {
		return input, err
	}
	if moved, lost := t.context.WithoutLostParent(t.Turn); lost {
		t.Requests = moved
	}
	if r.checkBackend != nil {
		if err := r.checkBackend(); err != nil {
			return input, err
		}
	}
	if err := r.countHop(ctx, t); err != nil {
		return input, err
	}
	input, notes := r.prompts.Input(ctx, t.Turn, &t.context)
	t.report.addNotes(notes...)
	return input, nil
}

// checkResubmission checks the backend before a request is sent again, since that may have restarted
// with other settings. [runner.prepare] has checked it for the first submission, which for guests is not late enough.
func (r *runner) checkResubmission(t *activeTurn) error {
	again := t.submitted || t.isTakeover() || r.forGuests
	t.submitted = true
	if !again || r.checkBackend == nil {
		return nil
	}
	return r.checkBackend()
}

// dropAnswered settles the requests that were answered, or run in vain, by a process whose state we do not have.
func (r *runner) dropAnswered(t *activeTurn) error {
	answered := t.context.Answered
	fresh := slices.DeleteFunc(slices.Clone(t.Requests), func(r message.Request) bool { return answered[r.ID] })
	switch len(fresh) {
	case len(t.Requests):
		return nil
	case 0:
		return errAnswered
	}
	t.Requests = fresh
	return r.db.Write(func(tx *store.Tx) {
		releaseRequests(tx, t.Conversation, func(id nostr.ID) store.ClaimState {
			if answered[id] {
				return store.Settled
			}
			return store.Taken
		})
	})
}

// countHop counts a turn that only agents asked for, and fails if there have been too many.
func (r *runner) countHop(ctx context.Context, t *activeTurn) error {
	channel, last := t.Place().Channel, t.Last()
	if onlyFollowUps(t.Requests) { // they have a limit of their own
		return nil
	}
	if slices.ContainsFunc(t.Requests, func(req message.Request) bool { return req.FollowUp == "" && !r.dir.ByAgent(&req.Event) }) {
		return r.db.Write(func(tx *store.Tx) { hops.Reset(tx, channel) })
	}
	hop := r.hops.Prepare(ctx, channel, message.IsWorkflow(&last.Event))
	if err := r.db.Write(func(tx *store.Tx) { t.countedHop = r.hops.Take(tx, hop) }); err != nil || t.countedHop {
		return err
	}
	return errHopLimit
}

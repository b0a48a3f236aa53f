package runtime

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"buzz-hermes-acp/runtime/exchange"
	"buzz-hermes-acp/runtime/followup"
	"buzz-hermes-acp/runtime/record"
	"buzz-hermes-acp/runtime/registry"
	"buzz-hermes-acp/runtime/secret"
	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/skills"
)

const pingTimeout = 5 * time.Second

// Options configure a [Runtime]. Backend, Store, Skills, Keepalive and Log are required.
type Options struct {
	Backend Backend
	Store   *store.Store
	Skills  *skills.Library
	// Choice applies where a conversation has made none.
	Choice Choice
	// Keepalive is the silence after which a turn that is still going emits [Alive].
	Keepalive time.Duration
	// Secrets are masked in all that goes to the backend or comes from it.
	Secrets secret.Set
	// Exchange carries files to and from the model.
	Exchange exchange.Exchange
	// Safeguard, if set, applies to the turns of sessions.
	Safeguard Safeguard
	// FollowUps and Processes are as in [followup.Options].
	FollowUps followup.Backend
	Processes followup.ProcessTable
	// Meter, if set, is read after each turn for its cost. The runtime must then be closed.
	Meter record.Meter
	// Tally, if set, counts the turns and approvals that are recorded.
	Tally *record.Tally
	Log   *slog.Logger
}

// Runtime runs turns on one backend, with one store. It is safe for concurrent use.
type Runtime struct {
	// FollowUps keeps the work that turns leave behind.
	FollowUps *followup.Tracker
	// Models and Skills know what users may choose and invoke.
	Models *Models
	Skills *Skills
	// Sessions has the conversations of editors, terminals and scripts.
	Sessions *Sessions

	opts     Options
	recorder *record.Recorder
	live     registry.Map[ConversationID, observer] // the turns that this process is running
}

// New returns a runtime. It does no I/O.
func New(opts Options) *Runtime {
	rt := &Runtime{
		FollowUps: newTracker(opts), Models: newModels(opts), Skills: newSkills(opts),
		opts: opts, recorder: newRecorder(opts),
	}
	rt.Sessions = &Sessions{rt: rt}
	return rt
}

// Mask hides our secrets in text.
func (rt *Runtime) Mask(text string) string { return rt.opts.Secrets.Mask(text) }

// MaskStarts hides the starts of our secrets in streamed text, as [secret.Set.MaskStarts] does.
func (rt *Runtime) MaskStarts(text string) string { return rt.opts.Secrets.MaskStarts(text) }

// Keepalive returns a function to call often while waiting for something other than the backend.
// It emits [Alive] each time the keepalive interval has passed. Emit may be nil.
func (rt *Runtime) Keepalive(emit func(Event)) (stillWaiting func()) {
	last := time.Now()
	return func() {
		if emit != nil && time.Since(last) >= rt.opts.Keepalive {
			last = time.Now()
			emit(Alive{})
		}
	}
}

// Steer adds text to the turn that this process is running in a conversation.
// Its errors are those of [Backend.Steer].
func (rt *Runtime) Steer(ctx context.Context, id ConversationID, text string) error {
	o := rt.live.Get(id)
	// A command that waits for approval would run before the model read a steer. A pause withdraws it,
	// and also ends the turn's grants, which were given for the work as it stood.
	if o == nil || o.runID() == "" || o.approving.Load() > 0 || len(o.grants().all()) > 0 {
		return ErrCannotSteer
	}
	return rt.opts.Backend.Steer(ctx, o.runID(), rt.Mask(text))
}

// Ping returns the backend's error if that is certainly unavailable, and otherwise nil.
func (rt *Runtime) Ping(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	if _, err := rt.opts.Backend.Catalog(ctx); errors.Is(err, ErrUnavailable) {
		return &Failure{Message: rt.Mask(Explain(err)), Err: causeOf(err)}
	}
	return nil
}

func (rt *Runtime) conversation(id ConversationID) (c store.Conversation, stored bool, err error) {
	err = rt.opts.Store.Read(func(tx *store.Tx) { c, stored = store.ConversationsIn(tx).Get(id) })
	return c, stored, err
}

// openTurn returns the row of a conversation's open turn, or the zero value if it has none.
func (rt *Runtime) openTurn(id ConversationID) (turn store.Turn, err error) {
	err = rt.opts.Store.Read(func(tx *store.Tx) { turn, _ = store.TurnsIn(tx).Get(id) })
	return turn, err
}

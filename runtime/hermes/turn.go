package hermes

import (
	"context"
	"errors"
	"net/http"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/provider"
)

const (
	// cancelGrace is how long a cancelled turn waits for Hermes. Run must return within a second.
	cancelGrace = 800 * time.Millisecond
	// courtesyTimeout bounds a request that must not hang on the fate of its turn.
	courtesyTimeout = 5 * time.Second
)

// turn is one call of [Backend.Run].
type turn struct {
	*Backend
	req  runtime.Request
	obs  runtime.Observer
	caps capabilities
	// grace ends a moment after the caller's context, leaving time to put things in order.
	grace context.Context

	session runtime.SessionID // req.Session, or the id to which Hermes has rotated it
	run     runtime.RunID     // "" before it starts, and on chat completions
	exposed bool              // Hermes may be working for this turn
	plain   bool              // the session has had turns, and they showed no reasoning
	// journaled says that the session's memory is in req.Journal or, for a resumed run, may be.
	journaled bool

	life      pulse
	speech    speech
	tools     *toolLog
	approvals *approvals
	seq       int64 // of the last event, or -1
}

// Run implements [runtime.Backend]. After a detachment its error is [runtime.ErrDetached].
// A turn on chat completions has no run id, so nobody else can await or stop it.
func (b *Backend) Run(ctx context.Context, req runtime.Request, obs runtime.Observer) (runtime.Result, error) {
	grace, expire := context.WithCancel(context.WithoutCancel(ctx))
	defer expire()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(cancelGrace, expire) })()
	t := &turn{Backend: b, req: req, obs: obs, grace: grace, session: req.Session, run: req.Resume, seq: -1,
		exposed: req.Resume != "" || req.Resubmit, journaled: req.Resume != "", speech: speech{obs: obs}, tools: newToolLog(obs)}
	t.plain = b.plain.Contains(t.voice())

	res, err := t.carry(ctx)
	switch cause := context.Cause(ctx); {
	case errors.Is(cause, runtime.ErrDetached):
		return runtime.Result{Lingering: t.exposed}, cause
	case cause != nil:
		return runtime.Result{Stop: runtime.Cancelled, Lingering: t.exposed && !t.stop()}, nil
	case err != nil || res.Stop == runtime.Cancelled:
		b.cached.Store(nil) // what comes back may be another version
	default:
		t.journal(req.Journal.Answer, res.Answer)
	}
	res.Lingering, err = t.exposed, b.endpoint.Explain(err)
	if err != nil && req.Resubmit && t.run == "" && !errors.Is(err, runtime.ErrInterrupted) {
		err = runtime.Failf(errors.Join(runtime.ErrInterrupted, err), "%s The work was interrupted, and may or may not have started.", runtime.Explain(err))
	}
	return res, err
}

func (t *turn) carry(ctx context.Context) (res runtime.Result, err error) {
	if t.run != "" {
		// Some of its events have gone to the process that started it, so only its status is of use.
		t.caps.sessions = t.req.Detail
		return t.follow(ctx, false)
	}
	if t.caps, err = await(ctx, t, repeatable, func() (capabilities, error) { return t.capabilities(ctx) }); err != nil {
		return res, err
	}
	if t.req.Resubmit && !t.canRepeat() {
		return res, mayHaveStarted(nil)
	}
	if !t.caps.runs {
		return t.chat(ctx)
	}
	replayed, err := t.submit(ctx)
	if err != nil {
		return res, err
	}
	t.journal(t.req.Journal.Ask, t.req.Input.Text)
	if err := t.obs.Started(t.run); err != nil {
		stopping, cancel := context.WithTimeout(t.grace, courtesyTimeout)
		defer cancel()
		t.exposed = t.Stop(stopping, t.run) != nil
		return res, runtime.Failf(err, "I could not record the run, so I stopped it: %s", runtime.Explain(err))
	}
	return t.follow(ctx, !replayed || !t.req.Resubmit)
}

// await is [persist] for the steps before a run: it shows that a busy Hermes is still there.
func await[T any](ctx context.Context, t *turn, allowed policy, op func() (T, error)) (T, error) {
	return persist(ctx, allowed, func() (T, error) {
		result, err := op()
		if notTaken(err) > blipWait {
			t.obs.Emit(runtime.Alive{})
		}
		return result, err
	})
}

// stop reports whether the run has ended within the grace. A slow request to stop is left to finish.
func (t *turn) stop() bool {
	if t.run == "" {
		return false
	}
	type reply struct {
		going bool
		err   error
	}
	asked := make(chan reply, 1)
	go func() {
		going, err := t.abandon(t.run)
		asked <- reply{going, err}
	}()
	select {
	case r := <-asked:
		return r.err == nil && (!r.going || t.awaitEnd(t.grace, t.run) == nil)
	case <-t.grace.Done():
		return false
	}
}

// abandon is [Backend.askToStop] for a turn that has been cancelled.
func (b *Backend) abandon(run runtime.RunID) (bool, error) {
	ctx, cancel := context.WithTimeout(context.Background(), courtesyTimeout)
	defer cancel()
	going, err := b.askToStop(ctx, run)
	if err != nil {
		b.log.Warn("could not stop a cancelled run", "run", run, "err", err)
	}
	return going, err
}

func mayHaveStarted(err error) error {
	return runtime.Failf(errors.Join(runtime.ErrInterrupted, err),
		"The request to Hermes was interrupted, and the work may or may not have started. I have not repeated it.")
}

// fatal reports whether asking about a run again is pointless.
func fatal(err error) bool { return provider.Status(err) == http.StatusUnauthorized }

package hermes

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/llmapi"
	"buzz-hermes-acp/runtime/wait"
)

const (
	// cancelTimeout is how long a cancelled turn waits for Hermes. Run must return within a second.
	cancelTimeout = 800 * time.Millisecond
	// cleanupTimeout bounds a request that should finish even if its run ends meanwhile.
	cleanupTimeout = 5 * time.Second
	// maxAttempts is how often one call of Run sends a request that provably never started.
	maxAttempts = 3
)

// execution takes one call of [Backend.Run] through its steps, and only that call's goroutine changes it. Each
// step has a type of its own, which is given what it needs: a [submitter] starts the run, a [follower] waits
// for it, with [approvals], a [pauser] and a [detailReader] beside it, an [auditor] checks its commands, and
// a [resultReader] finds its result.
type execution struct {
	turnSetup
	backend *Backend
	client  *client
	obs     runtime.Observer
	// cleanupCtx ends cancelTimeout after the caller's context, which leaves time to stop the run.
	cleanupCtx context.Context

	run          runtime.RunID // "" before it starts
	mayBeRunning bool          // Hermes may be working for this turn
	noLeftovers  bool          // no command of the turn has been left running
	submitErr    error         // of the latest submission whose outcome was not known

	journal  *journal
	liveness *liveness
	text     *textStream
	tools    *toolLog
}

// Run implements [runtime.Backend]. After a detachment its error is [runtime.ErrDetached].
func (b *Backend) Run(ctx context.Context, req runtime.Request, obs runtime.Observer) (runtime.Result, error) {
	return b.run(ctx, req, obs, nil)
}

// run calls onTool, if that is set, as each tool starts.
func (b *Backend) run(ctx context.Context, req runtime.Request, obs runtime.Observer, onTool func(string)) (runtime.Result, error) {
	cleanupCtx, endCleanup := wait.Linger(ctx, cancelTimeout)
	defer endCleanup()
	e := b.newExecution(cleanupCtx, req.Normalized(), obs)
	e.tools.onStart = onTool

	res, err := e.execute(ctx)
	if !errors.Is(context.Cause(ctx), runtime.ErrDetached) && !errors.Is(err, runtime.ErrUnavailable) {
		defer e.noteLeftovers()
	}
	switch cause := context.Cause(ctx); {
	case errors.Is(cause, runtime.ErrDetached):
		return runtime.Result{Lingering: e.mayBeRunning}, cause
	case cause != nil:
		ended := !e.mayBeRunning || e.run != "" && e.client.stopWithin(cleanupCtx, e.run)
		return runtime.Result{Stop: runtime.Cancelled, Lingering: !ended}, nil
	case err != nil || res.Stop == runtime.Cancelled:
		b.cachedCaps.Store(nil) // Hermes may be restarting as another version
	case res.Stop != runtime.Paused:
		e.journal.addAnswer(res.Answer)
	}
	res.Lingering = e.mayBeRunning
	return res, e.explain(err)
}

func (b *Backend) newExecution(cleanupCtx context.Context, req runtime.Request, obs runtime.Observer) *execution {
	return &execution{
		turnSetup: turnSetup{req: req, session: req.Session, noReasoning: b.noReasoning.Contains(modelKeyOf(req))},
		backend:   b, client: b.client, obs: obs, cleanupCtx: cleanupCtx,
		run:          req.Resume,
		mayBeRunning: req.Resume != "" || req.Resubmit,
		journal:      &journal{stored: req.Journal, log: b.client.log, inUse: req.Resume != ""},
		liveness:     &liveness{obs: obs, isUp: b.client.isUp, interval: b.checkInterval, timeout: b.client.timeout},
		text:         &textStream{obs: obs},
		tools:        newToolLog(obs),
	}
}

// execute resumes the run, or submits a new one. A request that has provably done nothing is sent again.
func (e *execution) execute(ctx context.Context) (res runtime.Result, err error) {
	if e.run == "" {
		res, err = e.start(ctx)
	} else {
		// Some of its events have gone to the process that started it, so only its status is of use.
		e.caps.sessions = e.req.Detail
		res, err = e.follow(ctx, false)
	}
	for attempt := 1; errors.Is(err, errNeverStarted) && attempt < maxAttempts; attempt++ {
		e.req.Checkpoint = runtime.Checkpoint{Replaces: cmp.Or(e.run, e.req.Checkpoint.Replaces), Copied: e.req.Checkpoint.Copied}
		e.run, e.req.Resume, e.req.Resubmit, e.journal.inUse = "", "", false, false
		res, err = e.start(ctx)
	}
	if errors.Is(err, errNeverStarted) && llmapi.Status(e.submitErr) == http.StatusInternalServerError {
		return res, e.submitErr // waiting would not mend it
	}
	return res, err
}

// start submits the request and follows its run. If Hermes may have the request, and could not tell
// a repeat from a new one, it looks for the turn in the transcript instead.
func (e *execution) start(ctx context.Context) (res runtime.Result, err error) {
	e.caps, err = fetch(ctx, e.retrier(), e.backend.capabilities)
	if err != nil {
		return res, err
	}
	if err := checkOwnProfile(ctx, e); err != nil {
		return res, err
	}
	if e.req.Resubmit && !e.canRepeat() {
		return e.followTranscript(ctx)
	}
	replayed, err := e.submit(ctx)
	if refusesSession(err) {
		if err := e.adoptNewSession(); err != nil {
			return res, err
		}
		e.obs.Emit(runtime.Notice("Hermes has deleted its memory of this conversation, so it starts afresh from here."))
		replayed, err = e.submit(ctx)
	}
	if err != nil && e.mayBeRunning && !e.canRepeat() && ctx.Err() == nil {
		e.submitErr = err
		return e.followTranscript(ctx)
	} else if err != nil {
		return res, err
	}
	if err := e.obs.Started(e.run); err != nil {
		stopCtx, cancel := context.WithTimeout(e.cleanupCtx, cleanupTimeout)
		defer cancel()
		e.mayBeRunning = e.backend.Stop(stopCtx, e.run) != nil
		return res, runtime.Failf(err, "I could not record the run, so I stopped it: %s", runtime.Explain(err))
	}
	return e.follow(ctx, !replayed || !e.req.Resubmit)
}

// submit sets e.run, and reports whether Hermes had the request already.
func (e *execution) submit(ctx context.Context) (replayed bool, err error) {
	s := newSubmitter(e)
	e.run, replayed, err = s.submit(ctx)
	e.turnSetup, e.mayBeRunning = s.turnSetup, e.mayBeRunning || err == nil || s.sender.mayHaveStarted
	return replayed, err
}

func (e *execution) adoptNewSession() error {
	session, err := e.req.RenewSession()
	if err == nil {
		e.req.Session, e.session, e.req.Resubmit, e.mayBeRunning = session, session, false, false
	}
	return err
}

// follow waits for the run to end, and returns its result. See [follower.untilEnd] for streaming.
func (e *execution) follow(ctx context.Context, streaming bool) (runtime.Result, error) {
	e.liveness.markAlive()
	f := newFollower(ctx, e)
	details := startDetailReader(ctx, e)
	defer details.close()
	end, err := f.untilEnd(ctx, streaming)
	stopped := f.approvals.close(end)
	if err == nil {
		e.noLeftovers = newAuditor(e).audit(ctx, f.judge, end)
	}
	if stopped != nil {
		e.mayBeRunning, err = !end.finished(), stopped
	} else if errors.Is(err, errBlocked) {
		details.close()
		return e.leaveBlockedSession(ctx)
	}
	if err != nil {
		return runtime.Result{}, err
	}
	reader := newResultReader(e)
	res, err := reader.result(ctx, end)
	e.mayBeRunning = reader.mayBeRunning
	if end.State == stateCompleted || e.tools.total() > 0 {
		details.finish(ctx, end.Event != "")
	}
	if e.req.BackgroundDetail && e.caps.sessions && e.tools.total() > 0 {
		res.LastDetails = details.readLast
	}
	return res, err
}

// followTranscript is [execution.follow] for a submission whose run has no id that we know.
func (e *execution) followTranscript(ctx context.Context) (runtime.Result, error) {
	reader := newResultReader(e)
	res, err := reader.recoverSubmission(ctx)
	e.mayBeRunning = reader.mayBeRunning
	if err == nil {
		e.noLeftovers = newAuditor(e).audit(ctx, judgeWatch{}, runStatus{})
	}
	return res, err
}

// mayHaveStarted is the failure of a submission whose outcome is not known.
func mayHaveStarted(err error) error {
	return runtime.Failf(errors.Join(runtime.ErrInterrupted, err),
		"The request to Hermes was interrupted, and the work may or may not have started. I have not repeated it.")
}

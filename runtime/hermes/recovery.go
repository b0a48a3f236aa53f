package hermes

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/wait"

	"buzz-hermes-acp/runtime/textutil"
)

// This file finds out what became of a turn whose run cannot be asked: Hermes has restarted, or the
// run's id never reached us.

const (
	// arrivalTime is how long a request that was sent may take to reach Hermes.
	arrivalTime = time.Second
	// stallTimeout is how long a turn may store nothing before we stop waiting for it.
	stallTimeout = 15 * time.Minute
	// maxToolNames keeps a notice short.
	maxToolNames = 8
)

var (
	// errNeverStarted means that the request has certainly not reached the model, and never will.
	errNeverStarted = runtime.Failf(nil, "The request did not get through to Hermes, so nothing was run.")
	// errShuttingDown means that Hermes ended a run's stream because it is about to exit.
	errShuttingDown = errors.New("the gateway is shutting down")
)

// load is what /health/detailed says about the runs of all clients.
type load int

const (
	loadUnknown load = iota
	loadIdle         // no run is queued or running
	loadWorking
)

func (c *client) load(ctx context.Context) load {
	health, err := c.detailedHealth(ctx)
	switch active := health.Readiness.Checks.Queues.ActiveRuns; {
	case err != nil || active == nil:
		return loadUnknown
	case *active == 0:
		return loadIdle
	}
	return loadWorking
}

// isShuttingDown reports whether Hermes is about to exit, or has gone already.
func (c *client) isShuttingDown(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	health, err := c.detailedHealth(ctx)
	return isDown(err) || health.State == gatewayDraining || health.State == gatewayStopped
}

// readLatest reads the session's rows, back to the latest that holds the turn's input.
func (rr *resultReader) readLatest(ctx context.Context) ([]row, error) {
	latest, err := rr.client.transcript(ctx, rr.session, func(r row) bool { return r.holds(rr.req.Input) })
	return latest.rows, err
}

// isUntouched reports whether the transcript ends where it did before the turn was submitted.
func (rr *resultReader) isUntouched(rows []row) bool {
	return rr.req.Checkpoint.Read && lastRowID(rows) == rr.req.Checkpoint.LastRow
}

// recoverSubmission follows, in the transcript, a request that Hermes may have and whose run we cannot name.
//
// Hermes counts a run as active from the moment that it has read the request, and stores the input
// before it first calls the model. So if no run is active, and a later read shows nothing new, the
// request has done nothing and never will.
func (rr *resultReader) recoverSubmission(ctx context.Context) (runtime.Result, error) {
	if rr.req.Checkpoint.At.IsZero() {
		return runtime.Result{}, mayHaveStarted(nil)
	}
	var growth growthWatch
	var loadKnown time.Time // when Hermes last told its load; one call that fails says nothing
	nextPause := pollPauses(min(rr.backend.checkInterval, maxPause/4))
	for start := time.Now(); ; {
		arrived := time.Since(start) >= arrivalTime
		load := rr.client.load(ctx)
		if load != loadUnknown {
			loadKnown = time.Now()
		}
		rows, err := fetch(ctx, rr.retrier, rr.readLatest)
		if rr.retrier.canHandBack(err) {
			return runtime.Result{}, err
		} else if err != nil {
			return runtime.Result{}, mayHaveStarted(err)
		}
		turnRows, found := rowsSince(rows, rr.req)
		turn, quiet := readStoredTurn(turnRows), growth.quietFor(rows)
		over := load == loadIdle && arrived
		switch {
		case turn.final != "" && (turn.stop != runtime.TokenLimit || over):
			return rr.resultOf(turn), nil
		case over && rr.isUntouched(rows):
			rr.mayBeRunning = false
			return runtime.Result{}, errNeverStarted
		case found && (over || quiet >= stallTimeout || load == loadUnknown && min(quiet, time.Since(loadKnown)) >= rr.client.timeout):
			rr.mayBeRunning = !over
			return runtime.Result{}, interrupted(nil, "I lost sight of the run and Hermes stored no answer", turn.tools)
		case found || !over && quiet < rr.backend.queueTimeout:
		case rr.req.CanWait && load == loadWorking && rr.isUntouched(rows):
			return runtime.Result{}, errBusy // it may be queued behind the other runs
		default:
			return runtime.Result{}, mayHaveStarted(nil)
		}
		rr.obs.Emit(runtime.Alive{})
		if !wait.For(ctx, nextPause()) {
			return runtime.Result{}, context.Cause(ctx)
		}
	}
}

// recoverRun returns the stored answer of a run that ended without telling us one. If there is none,
// the failure gives the cause, which is a clause, and says what the run had done.
func (rr *resultReader) recoverRun(ctx context.Context, end runStatus, cause string) (runtime.Result, error) {
	var growth growthWatch
	for {
		rows, err := fetch(ctx, rr.retrier, rr.readLatest)
		turnRows, found := rowsSince(rows, rr.req)
		turn := readStoredTurn(turnRows)
		var neverBegan bool
		if err == nil && !found {
			neverBegan, err = rr.neverBegan(ctx, end, rows)
		}
		switch {
		case rr.retrier.canHandBack(err):
			return runtime.Result{}, err
		case turn.final != "":
			return rr.resultOf(turn), nil
		case err == nil && rr.req.Checkpoint.MayFinish && growth.quietFor(rows) < rr.backend.finishTimeout:
			rr.obs.Emit(runtime.Alive{})
			if !wait.For(ctx, min(rr.backend.checkInterval, maxPause/4)) {
				return runtime.Result{}, context.Cause(ctx)
			}
			continue
		case neverBegan:
			rr.mayBeRunning = false
			return runtime.Result{}, errNeverStarted // it was still queued
		case !found:
			turn.tools = rr.tools.names()
		}
		rr.mayBeRunning = false
		return runtime.Result{}, interrupted(err, cause, turn.tools)
	}
}

// neverBegan reports whether a run that has ended left the transcript as it was. Hermes stores a turn's
// input before it calls the model. The times compared are all on Hermes's clock.
func (rr *resultReader) neverBegan(ctx context.Context, end runStatus, rows []row) (bool, error) {
	mayBeOfRun := func(r row) bool { return r.At == 0 || r.At >= end.CreatedAt }
	switch {
	case rr.tools.total() > 0:
		return false, nil
	case end.State == stateNotFound:
		return rr.isUntouched(rows), nil
	case end.CreatedAt == 0 || slices.ContainsFunc(rows, mayBeOfRun):
		return false, nil
	}
	// A server with durable sessions runs what was queued by itself.
	caps, err := fetch(ctx, rr.retrier, rr.backend.capabilities)
	return err == nil && !caps.durable, err
}

// leaveForRestart ends a turn whose stream Hermes has closed in order to shut down. The run may yet store
// an answer, or block its session, so it lingers.
func (rr *resultReader) leaveForRestart(end runStatus) error {
	rr.mayBeRunning = true
	if !rr.req.CanWait {
		return interrupted(nil, "Hermes is shutting down", rr.tools.names())
	}
	if end.State == stateCancelled && rr.req.SaveCheckpoint != nil {
		// Such a Hermes may still be finishing its turns when the next one is up.
		rr.req.Checkpoint.MayFinish = true
		if err := rr.req.SaveCheckpoint(rr.req.Checkpoint); err != nil {
			rr.client.log.Warn("cannot record that Hermes may still finish a run", "run", rr.run, "err", err)
		}
	}
	return errShuttingDown
}

// growthWatch notices when a transcript grows.
type growthWatch struct {
	lastRow string
	since   time.Time
}

// quietFor returns how long the transcript has ended where rows do.
func (p *growthWatch) quietFor(rows []row) time.Duration {
	if last := lastRowID(rows); p.since.IsZero() || last != p.lastRow {
		p.lastRow, p.since = last, time.Now()
	}
	return time.Since(p.since)
}

// interrupted is the failure of a turn that began and has no answer. Tools has the name of each call.
func interrupted(err error, cause string, tools []string) error {
	return runtime.Failf(errors.Join(runtime.ErrInterrupted, err), "%s, so the work was interrupted%s. I have not repeated it.", cause, describeCalls(tools))
}

// toolName matches the names that are safe to post. The model chooses them, and may invent one.
var toolName = textutil.Pattern(`^[\w.-]{1,64}$`)

// describeCalls counts the calls of each tool, as in " after 3 tool calls (`terminal` ×2, `patch`)".
func describeCalls(tools []string) string {
	if len(tools) == 0 {
		return ""
	}
	var names []string
	counts := map[string]int{}
	for _, name := range tools {
		counts[name]++
		if counts[name] == 1 && toolName().MatchString(name) {
			names = append(names, name)
		}
	}
	names = names[:min(len(names), maxToolNames)]
	for i, name := range names {
		names[i] = "`" + name + "`"
		if counts[name] > 1 {
			names[i] += fmt.Sprint(" ×", counts[name])
		}
	}
	if len(names) < len(counts) {
		names = append(names, "others")
	}
	calls := "calls"
	if len(tools) == 1 {
		calls = "call"
	}
	return fmt.Sprintf(" after %d tool %s (%s)", len(tools), calls, strings.Join(names, ", "))
}

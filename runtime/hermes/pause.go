package hermes

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/panics"
	"buzz-hermes-acp/runtime/wait"
)

// Hermes has only one way to stop a run, and that kills the tool that is running. So a run is paused
// by timing the stop: it is sent when a tool call has just ended, or while the model is at work.
// Hermes then skips the calls that have not begun, and keeps all results in the transcript.
//
// A Hermes that cannot be steered waits a second between the calls of one message. One that can be
// does not, and a stop would always hit the next call. There, all calls of a message are one step.
// Its stop also kills the background processes that the run started, so such a run is left to finish.

const (
	// streamedPausePoll is how often the status is read beside a stream. That exposes a stream which
	// lags, and keeps a connection ready for the stop.
	streamedPausePoll = 500 * time.Millisecond
	// Without a stream only the status shows the end of a call. The time between two looks grows
	// between these, as a hundredth of the wait so far.
	fastestPausePoll, slowestPausePoll = 10 * time.Millisecond, 200 * time.Millisecond

	cutShortNote = "A tool call began just as I paused the work, so it may have been cut short."
)

// skipPrefixes begin the result of a call that a stop kept from starting.
var skipPrefixes = []string{"[Tool execution cancelled", "[Tool execution skipped"}

func (c *recordedCall) skipped() bool {
	return slices.ContainsFunc(skipPrefixes, func(prefix string) bool { return strings.HasPrefix(c.result, prefix) })
}

// pauser stops a run between two steps, once the turn has been asked to pause.
type pauser struct {
	ctx               context.Context // ends when the run is followed no more
	backend           *Backend
	client            *client
	obs               runtime.Observer
	tools             *toolLog
	run               runtime.RunID
	session           runtime.SessionID
	requested         <-chan struct{} // as [runtime.Request.Pause]
	mayLackTranscript bool
	ended             chan struct{} // nudged when the last open call has ended

	streaming    atomic.Bool               // the follower is reading the run's events
	afterAnyCall atomic.Bool               // the run is to be stopped as soon as a call ends
	sent         atomic.Bool               // the stop is on its way, or has been taken
	latest       atomic.Pointer[runStatus] // of the last poll
	idleAt       atomic.Pointer[float64]   // Hermes's time at the last poll that found no call running
}

func newPauser(ctx context.Context, e *execution) *pauser {
	return &pauser{
		ctx: ctx, backend: e.backend, ended: make(chan struct{}, 1), client: e.client, obs: e.obs, tools: e.tools, run: e.run, session: e.session,
		requested: e.req.Pause, mayLackTranscript: e.journal.inUse,
	}
}

// watch acts on a request to pause until done is called. It is called once, before any event is read.
func (p *pauser) watch() (done func()) {
	var cancel context.CancelFunc
	p.ctx, cancel = context.WithCancel(p.ctx)
	var watching sync.WaitGroup
	watching.Go(func() {
		defer panics.Contain(p.ctx)
		select {
		case <-p.ctx.Done():
			return
		case <-p.requested:
		}
		// Without a transcript the next run could not be shown this one's calls, and would repeat them.
		if !p.mayLackTranscript || p.hasTranscript() {
			p.poll()
		}
	})
	return func() {
		cancel()
		watching.Wait()
	}
}

func (p *pauser) hasTranscript() bool {
	round, err := p.client.latestRound(p.ctx, p.session)
	return !isMissingRoute(err) && (err != nil || len(round) > 0)
}

// poll looks at the run until it has been stopped.
func (p *pauser) poll() {
	caps, err := p.backend.capabilities(p.ctx)
	p.afterAnyCall.Store(err == nil && !caps.steering)
	for began := time.Now(); ; {
		start := time.Now()
		if !p.sent.Load() && p.isBetweenSteps() {
			p.stop()
		}
		pause := min(max(time.Since(began)/100, fastestPausePoll), slowestPausePoll)
		if p.streaming.Load() && p.tools.running() > 0 {
			pause = streamedPausePoll
		}
		select {
		case <-p.ctx.Done():
			return
		case <-p.ended:
		case <-time.After(max(pause, 2*time.Since(start))):
		}
	}
}

// isBetweenSteps reports whether Hermes shows that no tool is running. In doubt one is.
func (p *pauser) isBetweenSteps() bool {
	status, err := p.client.status(p.ctx, p.run)
	if err != nil || status.finished() || status.State == stateQueued {
		return false
	}
	p.latest.Store(&status)
	idleAt := status.UpdatedAt
	switch {
	case status.showsToolCall():
		return false
	case status.LastEvent == eventToolCompleted && p.afterAnyCall.Load(), status.LastEvent == "" && status.UpdatedAt > 0:
	default:
		rows, allowed := p.transcriptAllowsStop()
		if !allowed {
			return false
		}
		if len(rows) > 0 {
			idleAt = max(idleAt, rows[len(rows)-1].At)
		}
	}
	p.idleAt.Store(&idleAt)
	return !p.streaming.Load() || p.tools.running() == 0
}

// transcriptAllowsStop reports whether each of the turn's calls has a result, and a stop would kill nothing that they started.
// It also returns the rows that it read.
func (p *pauser) transcriptAllowsStop() (rows []row, allowed bool) {
	latest, err := p.client.transcript(p.ctx, p.session, row.isRequest)
	calls := indexCalls(latest.rows[lastIndex(latest.rows, row.isRequest)+1:])
	return latest.rows, err == nil && !slices.ContainsFunc(calls, func(c *recordedCall) bool {
		return !c.answered || !p.afterAnyCall.Load() && c.summaryResult() != ""
	})
}

// showsToolCall reports whether the run's last event came from a call that had not ended.
func (s runStatus) showsToolCall() bool {
	return slices.Contains([]string{eventToolStarted, eventApprovalRequest, eventApprovalResponded}, s.LastEvent)
}

// stepEnded is called with the event that ends the last open call. The next call may be only a fast
// model's round away, so the stop goes out at once, unless the status has shown that the event is stale.
func (p *pauser) stepEnded(event toolEvent) {
	latest := p.latest.Load()
	stale := latest != nil && latest.showsToolCall() && event.At > 0 && latest.UpdatedAt > event.At
	if p.afterAnyCall.Load() && !stale {
		p.stop()
	}
	wait.Nudge(p.ended)
}

// stepBegan is called with the event that starts a call. After the stop, that means that the stop came
// too late, unless the stream lags and the call was over before the stop was decided on.
func (p *pauser) stepBegan(event toolEvent) {
	idleAt := p.idleAt.Load()
	if p.sent.Load() && (idleAt == nil || event.At == 0 || event.At > *idleAt) {
		p.obs.Emit(runtime.Notice(cutShortNote))
	}
}

// stop is tried once for each chance, since a repeat could arrive in the middle of the next call.
func (p *pauser) stop() {
	if !p.sent.CompareAndSwap(false, true) {
		return
	}
	ctx, cancel := context.WithTimeout(p.ctx, cleanupTimeout)
	defer cancel()
	if err := p.client.send(ctx, http.MethodPost, runPath(p.run)+"/stop", nil); err != nil {
		p.client.log.Debug("could not pause a run", "run", p.run, "err", err)
		p.sent.Store(false)
	}
}

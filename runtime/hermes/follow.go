package hermes

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/packages/ssestream"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/llmapi"
	"buzz-hermes-acp/runtime/wait"
)

// streamLag is how long a working stream may take to report what the status already shows.
const streamLag = 250 * time.Millisecond

// follower reads one run's events, or polls its status, and passes on what happens.
// Only checkStream may be called from another goroutine.
type follower struct {
	client        *client
	run           runtime.RunID
	obs           runtime.Observer
	liveness      *liveness
	text          *textStream
	tools         *toolLog
	approvals     *approvals
	pauser        *pauser
	judge         judgeWatch
	canWait       bool   // as in the request
	noteLeftovers func() // as in the request
	// blockTimeout is how long another process has to unblock a run that waits behind an orphan.
	blockTimeout time.Duration

	seq       int64       // of the last event, or noSeq
	blockedAt time.Time   // when the stream said that the run waits behind an orphan, if it has
	header    eventHeader // reused, to save an allocation for each delta
}

func newFollower(ctx context.Context, e *execution) *follower {
	return &follower{
		client: e.client, run: e.run, obs: e.obs, liveness: e.liveness, text: e.text, tools: e.tools, seq: noSeq, canWait: e.req.CanWait,
		approvals: newApprovals(ctx, e), pauser: newPauser(ctx, e), noteLeftovers: e.req.NoteLeftovers,
		blockTimeout: e.backend.queueTimeout,
	}
}

// untilEnd returns the run's final status. If streaming is set it reads the event stream for as long
// as that can be had. Otherwise, and afterwards, it polls.
func (f *follower) untilEnd(ctx context.Context, streaming bool) (runStatus, error) {
	defer f.pauser.watch()()
	longestPause := min(f.liveness.interval, maxPause)
	nextPause, lastKeepalive := pollPauses(longestPause), time.Now()
	var downSince time.Time
	neverStreamed := !streaming
	for {
		if streaming {
			before := f.seq
			end, err := f.stream(ctx)
			if err == nil && end.State == stateQueued {
				err = errStreamStalled // the stream is over and the run is not, so only its status can tell more
			}
			if err == nil || ctx.Err() != nil || errors.Is(err, errUnresponsive) {
				return end, err
			}
			f.client.log.Debug("lost the event stream", "run", f.run, "seq", f.seq, "err", err)
			stalled := errors.Is(err, errStreamStalled)
			if f.seq > before && !stalled {
				nextPause = pollPauses(longestPause)
				continue
			}
			// An old server's stream can be opened only once, so it is tried again only if it never opened.
			neverOpened := rejectedTimeout(err) > 0
			resumable := f.seq >= 0 && llmapi.Status(err) != http.StatusNotFound && !stalled
			streaming = neverOpened || resumable
		}
		var status runStatus
		err := f.liveness.probe(ctx, func(ctx context.Context) (err error) {
			status, err = f.client.status(ctx, f.run)
			return err
		})
		if status.finished() || llmapi.Status(err) == http.StatusUnauthorized || errors.Is(err, errUnresponsive) {
			return status, err
		}
		if status.State == stateQueued && !f.blockedAt.IsZero() && time.Since(f.blockedAt) >= f.blockTimeout {
			return status, errBlocked
		}
		if status.State == stateQueued && len(status.AdmissionID) > 0 && neverStreamed {
			streaming, neverStreamed = true, false // only its stream says whether it waits behind an orphan
		}
		switch {
		case !isDown(err):
			downSince = time.Time{}
		case downSince.IsZero():
			downSince = time.Now()
		case f.canWait && time.Since(downSince) >= transientTimeout:
			return status, err
		}
		if err == nil && !streaming {
			f.approvals.reconcile(status)
		}
		if (err == nil || errors.Is(err, errBusy)) && time.Since(lastKeepalive) >= f.liveness.interval {
			lastKeepalive = time.Now()
			f.obs.Emit(runtime.Alive{})
		}
		if !wait.For(ctx, nextPause()) {
			return runStatus{}, context.Cause(ctx)
		}
	}
}

// stream handles events until the run's last one, which it returns.
func (f *follower) stream(ctx context.Context) (runStatus, error) {
	ctx, stop := f.liveness.watch(ctx, f.checkStream)
	defer stop()
	headers := []option.RequestOption{option.WithHeader("Accept", "text/event-stream")}
	if f.seq >= 0 {
		headers = append(headers, option.WithHeader("Last-Event-ID", strconv.FormatInt(f.seq, 10)))
	}
	var res *http.Response
	if err := f.client.api.Get(ctx, runPath(f.run)+"/events", nil, &res, headers...); err != nil {
		return runStatus{}, cmp.Or(context.Cause(ctx), err)
	}
	defer res.Body.Close()
	f.pauser.streaming.Store(true)
	defer f.pauser.streaming.Store(false)
	events := ssestream.NewDecoder(res)
	for events.Next() && ctx.Err() == nil {
		end := f.handle(string(events.Event().Data))
		if end != nil {
			llmapi.Drain(res.Body, stop)
			return *end, nil
		}
	}
	return runStatus{}, cmp.Or(context.Cause(ctx), events.Err(), io.ErrUnexpectedEOF)
}

// checkStream returns errStreamStalled if the status shows an end or a request that the stream has not brought.
func (f *follower) checkStream(ctx context.Context) error {
	start, received := time.Now(), f.approvals.received()
	status, err := f.client.status(ctx, f.run)
	if err != nil || !status.finished() && !f.approvals.missed(status) {
		return err
	}
	if !wait.For(ctx, streamLag) {
		return nil
	}
	if f.liveness.silence() >= time.Since(start) && f.approvals.received() == received {
		return errStreamStalled
	}
	return nil
}

// handle acts on one event. If it is the run's last, it returns the final status, and otherwise nil.
// Only events that the user can see count as a sign of life, so that others do not delay a keepalive.
func (f *follower) handle(event string) *runStatus {
	f.header = eventHeader{Seq: noSeq}
	llmapi.Decode(event, &f.header)
	name, seq := f.header.Name, f.header.Seq
	if seq >= 0 && name != eventReplayTruncated {
		if seq <= f.seq {
			return nil
		}
		f.seq = seq
	}
	switch name {
	case eventDelta:
		f.text.write(f.header.Delta)
		if !f.text.gapped {
			f.liveness.markAlive()
		}
	case eventToolStarted:
		call := decode[toolEvent](event)
		f.text.toolStarted(call.Tool)
		f.tools.started(call)
		f.pauser.stepBegan(call)
		f.liveness.markAlive()
	case eventToolCompleted:
		completed := decode[toolEvent](event)
		f.judge.toolCompleted(completed)
		if isJobTool(completed.Tool) && f.noteLeftovers != nil {
			f.noteLeftovers() // the job may fire before the turn ends
		}
		stillOpen := f.tools.completed(completed)
		if stillOpen == 0 {
			f.approvals.expireAll(completed)
			f.pauser.stepEnded(completed)
		}
		f.liveness.markAlive()
	case eventInterim:
		if interim := decode[interimEvent](event); !interim.AlreadyStreamed {
			f.text.write(interim.Text)
		}
		f.text.endMessage()
	case eventMessageAccepted:
		f.text.accepted = true
	case eventSteered:
		f.text.steered = true
	case eventReplayTruncated:
		f.text.gap()
		f.judge.missed = true
	case eventApprovalRequest, eventClarifyRequest:
		f.approvals.announced(decode[inputRequest](event))
	case eventClarifySettled:
		settled := decode[requestID](event).id()
		f.approvals.questions.drop(errMovedOn, func(id string) bool { return id == settled })
	case eventApprovalResponded, eventApprovalSettled:
		f.approvals.resolved(decode[resolution](event))
	case eventRunQueued, eventRunCompleted, eventRunFailed, eventRunCancelled, eventRunInterrupted:
		end := decode[runStatus](event)
		end.State = runState(strings.TrimPrefix(name, "run."))
		if end.Error == codeUnknownExecution {
			end.State, f.blockedAt = stateQueued, time.Now()
		}
		return &end
	}
	return nil
}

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
	"github.com/tidwall/gjson"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/provider"
	"buzz-hermes-acp/runtime/wait"
)

// streamLag is how long a working stream may take to tell what the status already shows.
const streamLag = 250 * time.Millisecond

// follow stays with t.run to its end: on its stream if streaming is set and for as long as that
// can be had, and otherwise by its status.
func (t *turn) follow(ctx context.Context, streaming bool) (runtime.Result, error) {
	t.life.beat()
	t.approvals = newApprovals(ctx, t)
	details := t.startDetail(ctx)
	defer details.close()
	end, err := t.untilEnd(ctx, streaming)
	t.approvals.close()
	if err != nil {
		return runtime.Result{}, err
	}
	res, err := t.conclude(ctx, end)
	if end.state == completed || t.tools.total() > 0 {
		details.finish(ctx, end.fields.Get("event").Exists())
	}
	return res, err
}

func (t *turn) untilEnd(ctx context.Context, streaming bool) (status, error) {
	pace, shown := pacing(min(t.quiet, maxPause)), time.Now()
	for {
		if streaming {
			before := t.seq
			end, err := t.stream(ctx)
			if err == nil || ctx.Err() != nil || errors.Is(err, errSilent) {
				return end, err
			}
			t.log.Debug("lost the event stream", "run", t.run, "seq", t.seq, "err", err)
			if t.seq > before && !errors.Is(err, errFrozen) {
				pace.Reset()
				continue
			}
			// An old server's stream can be opened once, so it is tried again only if it never was.
			streaming = notTaken(err) > 0 || t.seq >= 0 && provider.Status(err) != http.StatusNotFound && !errors.Is(err, errFrozen)
			if !streaming {
				t.approvals.streamLost()
			}
		}
		var now status
		err := t.probe(ctx, func(ctx context.Context) (err error) {
			now, err = t.status(ctx, t.run)
			return err
		})
		if now.over() || fatal(err) || errors.Is(err, errSilent) {
			return now, err
		}
		if err == nil && !streaming {
			t.approvals.reconcile(now)
		}
		if err == nil && time.Since(shown) >= t.quiet {
			shown = time.Now()
			t.obs.Emit(runtime.Alive{})
		}
		if !wait.For(ctx, pace.NextBackOff()) {
			return status{}, context.Cause(ctx)
		}
	}
}

// stream handles events until the terminal one, which it returns.
func (t *turn) stream(ctx context.Context) (status, error) {
	ctx, stop := t.watch(ctx, t.checkStream)
	defer stop()
	headers := []option.RequestOption{option.WithHeader("Accept", "text/event-stream")}
	if t.seq >= 0 {
		headers = append(headers, option.WithHeader("Last-Event-ID", strconv.FormatInt(t.seq, 10)))
	}
	var res *http.Response
	if err := t.client.Get(ctx, runPath(t.run)+"/events", nil, &res, headers...); err != nil {
		return status{}, cmp.Or(context.Cause(ctx), err)
	}
	defer res.Body.Close()
	events := ssestream.NewDecoder(res)
	for events.Next() && ctx.Err() == nil {
		if end := t.handle(gjson.ParseBytes(events.Event().Data)); end.over() {
			provider.Drain(res.Body, stop)
			return end, nil
		}
	}
	return status{}, cmp.Or(context.Cause(ctx), events.Err(), io.ErrUnexpectedEOF)
}

// checkStream compares a quiet stream with the run's status.
func (t *turn) checkStream(ctx context.Context) error {
	asked, heard := time.Now(), t.approvals.heard()
	now, err := t.status(ctx, t.run)
	if err != nil || !now.over() && !t.approvals.missed(now) {
		return err
	}
	if wait.For(ctx, streamLag) && t.life.silence() >= time.Since(asked) && t.approvals.heard() == heard {
		return errFrozen
	}
	return nil
}

// handle acts on one event. For a terminal one it returns a status that is over.
func (t *turn) handle(event gjson.Result) (end status) {
	var name, delta string
	seq := int64(-1)
	for field, value := range event.ForEach {
		switch field.Str {
		case "event":
			name = value.Str
		case "delta":
			delta = value.Str
		case "seq":
			seq = value.Int()
		}
	}
	if seq >= 0 && name != "replay.truncated" {
		if seq <= t.seq {
			return end
		}
		t.seq = seq
	}
	switch name {
	case "message.delta":
		if t.speech.say(delta); t.speech.holed {
			return end
		}
	case "tool.started":
		t.speech.pause()
		t.tools.started(readToolEvent(event))
	case "tool.completed":
		if t.tools.completed(readToolEvent(event)) == 0 {
			t.approvals.expire()
		}
	default:
		// These show the user nothing, so they do not put off the next keepalive.
		return t.handleQuiet(name, event)
	}
	t.life.beat()
	return end
}

func (t *turn) handleQuiet(name string, event gjson.Result) status {
	switch name {
	case "message.interim":
		if !event.Get("already_streamed").Bool() {
			t.speech.say(event.Get("text").Str)
		}
		t.speech.pause()
	case "replay.truncated":
		t.speech.holed = true
	case approvalRequest, "clarify.request":
		t.approvals.request(readControl(event))
	case "approval.responded", "approval.settled":
		t.approvals.settled(readControl(event).id, int(event.Get("resolved").Int()))
	case "run.completed", "run.failed", "run.cancelled", "run.interrupted":
		return status{state(strings.TrimPrefix(name, "run.")), event}
	}
	return status{}
}

func readToolEvent(event gjson.Result) toolEvent {
	return toolEvent{tool: event.Get("tool").Str, preview: event.Get("preview").Str, id: event.Get("tool_call_id").Str,
		at: event.Get("timestamp").Num, failed: event.Get("error").Bool()}
}

package hermes

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"
	"time"

	"github.com/openai/openai-go/v3/option"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/llmapi"
	"buzz-hermes-acp/runtime/retry"
)

const (
	// maxBody is the largest request that Hermes takes, history and images included.
	maxBody = 10_000_000
	// maxImages is the most that a server with durable sessions takes in one request.
	maxImages = 10
)

func tooLarge(size int) error {
	return runtime.Failf(nil, "The message is too large for Hermes: %d bytes with its attachments, and the limit is %d.", size, maxBody)
}

// model returns the model to ask for. It is "" for the default, because a newer server would pass
// that name on to its provider.
func (e *execution) model() string {
	if e.req.Model == e.caps.defaultModel {
		return ""
	}
	return e.req.Model
}

// canRepeat reports whether the request, sent twice, would still run once.
// The transcript is read beforehand only for a server that takes no keys, and that may since have been upgraded.
func (e *execution) canRepeat() bool {
	return e.caps.durableKeys && e.req.Key != "" && !e.req.Checkpoint.Read
}

// idempotencyKey is the turn's key. The replacement of a run needs another, or Hermes would give the old run again.
func (e *execution) idempotencyKey() string {
	return e.req.Key + string(e.req.Checkpoint.Replaces)
}

// sessionKeyHeader names the session to Hermes's memory providers. It stays the same when the id rotates.
func (e *execution) sessionKeyHeader() option.RequestOption {
	return option.WithHeader("X-Hermes-Session-Key", string(e.req.Session))
}

// input returns the input without the images that Hermes would refuse, and tells the model and the user of them.
func (e *execution) input() runInput {
	in := runInput(e.req.Input)
	if e.caps.durable && len(in.Images) > maxImages {
		note := fmt.Sprintf("Only the first %d of the %d images are shown to the model, which is Hermes's limit.", maxImages, len(in.Images))
		in.Text, in.Images = in.Text+"\n\n["+note+"]", in.Images[:maxImages]
		e.obs.Emit(runtime.Notice(note))
	}
	return in
}

// runBody builds the request. If the server keeps the history, the body depends only on e.req, so
// that a repeat under the same idempotency key is identical.
func (e *execution) runBody(ctx context.Context) ([]byte, error) {
	request := runRequest{Input: e.input(), Instructions: e.req.Instructions, Model: e.model()}
	if e.caps.modelOptions {
		request.Options.Effort = e.req.Effort
	}
	var rows []row
	if !e.caps.idempotency {
		var err error
		if rows, err = e.loadHistory(ctx); err != nil {
			return nil, err
		}
	}
	request.Instructions += e.explainDenials(rows)
	if e.req.Checkpoint.Copied {
		request.Instructions += cutOffNote
	}
	request.History = buildHistory(rows, e.req.Input.Text)
	request.Session = e.session
	body := encode(request)
	if len(body) > maxBody && len(request.History) > 0 {
		request.History = dropOldest(request.History, len(body)-maxBody)
		e.client.log.Warn("left the oldest turns out to fit Hermes's request limit", "session", e.session, "kept", len(request.History))
		body = encode(request)
	}
	if len(body) > maxBody {
		return nil, tooLarge(len(body))
	}
	return body, nil
}

// submit starts the run and sets e.run. It reports whether Hermes had the request already.
func (e *execution) submit(ctx context.Context) (replayed bool, err error) {
	body, err := e.runBody(ctx)
	if err != nil {
		return false, err
	}
	if err := e.beforeSubmit(ctx); err != nil {
		return false, err
	}
	timeout := rejectedTimeout
	if e.canRepeat() {
		timeout = keyedTimeout
	}
	reply, err := retryWithKeepalive(ctx, e, timeout, func() (submitReply, error) { return e.post(ctx, body) })
	if hasCode(err, codeKeyConflict) {
		return false, mayHaveStarted(err)
	} else if hasCode(err, codeSessionConflict) {
		return false, runtime.Failf(err, "Hermes has given this conversation's session to another, so nothing was run. Start afresh with /new.")
	} else if err != nil {
		return false, err
	}
	if reply.Run == "" {
		return false, llmapi.ErrNotAPI
	}
	e.run, e.mayBeRunning = reply.Run, true
	return reply.Replayed, nil
}

// refusesSession reports whether Hermes has taken nothing, and will never take a run into this session.
func refusesSession(err error) bool {
	return llmapi.Status(err) == http.StatusConflict && hasCode(err, codeRetired)
}

// renewSession moves the conversation to a new session, in place of one that Hermes has retired.
func (e *execution) renewSession() error {
	if err := e.adoptNewSession(); err != nil {
		return err
	}
	e.obs.Emit(runtime.Notice("Hermes has deleted its memory of this conversation, so it starts afresh from here."))
	return nil
}

func (e *execution) adoptNewSession() error {
	session, err := e.req.RenewSession()
	if err == nil {
		e.req.Session, e.session, e.req.Resubmit, e.mayBeRunning = session, session, false, false
	}
	return err
}

// beforeSubmit is the last step before anything is sent that could start work.
func (e *execution) beforeSubmit(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if !e.req.Resubmit {
		e.req.Checkpoint.At = time.Now()
	}
	err := e.obs.Submitting(e.req.Checkpoint)
	_, refused := errors.AsType[*runtime.Failure](err)
	switch {
	case refused && e.req.Resubmit && !errors.Is(err, runtime.ErrUnavailable):
		return runtime.Failf(errors.Join(runtime.ErrInterrupted, err), "%s An earlier attempt may or may not have started the work.", runtime.Explain(err))
	case refused, err == nil:
		return err
	default:
		return runtime.Failf(err, "I could not record the turn, so I did not start it: %s", runtime.Explain(err))
	}
}

// post submits the run. Cancelling ctx does not abort the request, because only its reply names the
// run to stop. If the reply comes after cleanupCtx has ended, the run is stopped in the background.
func (e *execution) post(ctx context.Context, body []byte) (submitReply, error) {
	headers := []option.RequestOption{e.sessionKeyHeader()}
	var repeat retry.Policy
	if e.canRepeat() {
		repeat = e.retryPolicy(submissionTimeout)
		// The header is sent only here, because net/http itself repeats a POST that has it.
		headers = append(headers, option.WithHeader("Idempotency-Key", e.idempotencyKey()))
	}
	type outcome struct {
		reply submitReply
		err   error
	}
	c, done, abandoned := e.client, make(chan outcome), e.cleanupCtx.Done()
	go func() {
		reply, err := c.startRun(context.WithoutCancel(ctx), body, headers, repeat)
		select {
		case done <- outcome{reply, err}:
		case <-abandoned:
			if err == nil && !errors.Is(context.Cause(ctx), runtime.ErrDetached) {
				_, _ = c.stopCancelled(reply.Run)
			}
		}
	}()
	o := outcome{err: errReplyLost}
	select {
	case o = <-done:
	case <-abandoned:
	}
	e.mayBeRunning = e.mayBeRunning || errors.Is(o.err, errReplyLost) ||
		e.req.CanWait && llmapi.Status(o.err) == http.StatusInternalServerError
	return o.reply, o.err
}

// keyedTimeout is [rejectedTimeout] for a request with an idempotency key, which may also follow an internal error.
func keyedTimeout(err error) time.Duration {
	if llmapi.Status(err) == http.StatusInternalServerError {
		return transientTimeout
	}
	return rejectedTimeout(err)
}

// submissionTimeout repeats a request under its idempotency key for long enough to outlast a restart.
func submissionTimeout(err error) time.Duration {
	if idempotentTimeout(err) > 0 {
		return minTimeout
	}
	return 0
}

// startRun sends the request. Once a reply has been lost, it sends it again if repeat has a timeout.
func (c *client) startRun(ctx context.Context, body []byte, headers []option.RequestOption, repeat retry.Policy) (submitReply, error) {
	// If a connection breaks, net/http repeats a request that has an idempotency key by itself. A
	// refusal that we then see is only the repeat's.
	var writes atomic.Int32
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteHeaders: func() { writes.Add(1) }})
	send := func() (submitReply, error) {
		return call[submitReply](ctx, c, http.MethodPost, "runs", body, headers...)
	}
	reply, err := send()
	if err == nil || writes.Load() <= 1 && !mayHaveArrived(err) {
		return reply, err
	}
	if repeat.Timeout != nil {
		reply, err = retry.Do(ctx, repeat, send)
	}
	if err != nil {
		// Only the cause's text is kept, so that no caller sees a status that it would retry.
		return reply, fmt.Errorf("%w: %s", errReplyLost, err.Error())
	}
	return reply, nil
}

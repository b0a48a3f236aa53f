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
	"buzz-hermes-acp/runtime/panics"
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

// canRepeat reports whether the request, sent twice, would still run once.
// The transcript is read beforehand only for a server that takes no keys, and that may since have been upgraded.
func (e *execution) canRepeat() bool {
	return e.caps.durableKeys && e.req.Key != "" && !e.req.Checkpoint.Read
}

// submission is a request that is ready to be sent.
type submission struct {
	body         []byte
	input        string // with our notes
	tellsDenials bool
}

// addNote ends the input with something that the model should know in this turn. The instructions
// are no place for that, since prompt caches need them to stay the same.
func (in *runInput) addNote(note string) { in.Text += runtime.Note(note) }

// withoutNotes returns an input without what [runInput.addNote] may have added.
func withoutNotes(text string) string {
	words, _ := runtime.SplitNotes(text)
	return words
}

// input returns the input without the images that Hermes would refuse, and tells the model and the user of them.
func (e *execution) input() runInput {
	in := runInput(e.req.Input)
	if e.caps.durable && len(in.Images) > maxImages {
		note := fmt.Sprintf("Only the first %d of the %d images are shown to the model, which is Hermes's limit.", maxImages, len(in.Images))
		in.Images = in.Images[:maxImages]
		in.addNote(note)
		e.obs.Emit(runtime.Notice(note))
	}
	if e.req.Checkpoint.Copied {
		in.addNote(cutOffNote)
	}
	return in
}

// prepare builds the request. If the server keeps the history, a repeat under the same idempotency
// key comes out identical.
func (e *execution) prepare(ctx context.Context) (submission, error) {
	request := runRequest{Input: e.input(), Instructions: e.req.Instructions}
	// The server lists its own name, or the profile's, as a model. A newer one would pass either on to its provider.
	if e.req.Model != e.caps.defaultModel && e.req.Model != e.backend.profile {
		request.Model = e.req.Model
	}
	if e.caps.modelOptions {
		request.Options.Effort = e.req.Effort
	}
	var rows []row
	if !e.caps.idempotency {
		var err error
		if rows, err = e.loadHistory(ctx); err != nil {
			return submission{}, err
		}
	}
	denials, err := e.req.Journal.Denials()
	if err != nil {
		e.client.log.Warn("cannot read why commands were denied", "err", err)
	}
	denialsNote := explainDenials(rows, denials, e.req.Key)
	if denialsNote != "" {
		request.Input.addNote(denialsNote)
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
		return submission{}, tooLarge(len(body))
	}
	return submission{body: body, input: request.Input.Text, tellsDenials: denialsNote != ""}, nil
}

// submit starts the run and sets e.run. It reports whether Hermes had the request already.
func (e *execution) submit(ctx context.Context) (replayed bool, err error) {
	s, err := e.prepare(ctx)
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
	var sent bool
	reply, err := retryWithKeepalive(ctx, e.retrier(), timeout, func() (submitReply, error) {
		if sent {
			if err := e.client.beforeRepeat(ctx); err != nil {
				return submitReply{}, err
			}
		}
		sent = true
		return e.post(ctx, s.body)
	})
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
	e.writeJournal(e.req.Journal.Ask, s.input)
	if s.tellsDenials {
		if err := e.req.Journal.MarkDenialsTold(e.req.Key); err != nil {
			e.client.log.Warn("cannot record that the model was told why commands were denied", "err", err)
		}
	}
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
	// This names the session to Hermes's memory providers, and stays the same when the id rotates.
	headers := []option.RequestOption{option.WithHeader("X-Hermes-Session-Key", string(e.req.Session))}
	var repeat retry.Policy
	if e.canRepeat() {
		repeat = e.retrier().policy(submissionTimeout)
		// The header is sent only here, because net/http itself repeats a POST that has it.
		// The replacement of a run needs another key, or Hermes would give the old run again.
		headers = append(headers, option.WithHeader("Idempotency-Key", e.req.Key+string(e.req.Checkpoint.Replaces)))
	}
	type outcome struct {
		reply submitReply
		err   error
	}
	c, done, abandoned := e.client, make(chan outcome), e.cleanupCtx.Done()
	go func() {
		defer panics.Contain(ctx)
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
	if _, unsafe := errors.AsType[*UnsafeError](err); !unsafe && idempotentTimeout(err) > 0 {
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
		reply, err = retry.Do(ctx, repeat, func() (submitReply, error) {
			if err := c.beforeRepeat(ctx); err != nil {
				return submitReply{}, err
			}
			return send()
		})
	}
	if err != nil {
		// Only the cause's text is kept, so that no caller sees a status that it would retry.
		return reply, fmt.Errorf("%w: %s", errReplyLost, err.Error())
	}
	return reply, nil
}

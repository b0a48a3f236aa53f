package hermes

import (
	"cmp"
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

// sender gets the request that starts a run to Hermes. It sends it again only where it would still run once.
type sender struct {
	client  *client
	retrier retrier
	// sessionKey names the session to Hermes's memory providers, and stays the same when the id rotates.
	sessionKey runtime.SessionID
	// idempotencyKey is "" if a repeat would start a second run.
	idempotencyKey string
	// abandoned is closed when nobody waits for the reply any more.
	abandoned <-chan struct{}

	// mayHaveStarted becomes true when an attempt fails in a way that leaves open whether Hermes took it.
	mayHaveStarted bool
}

// send returns Hermes's reply, which names the run.
func (s *sender) send(ctx context.Context, body []byte) (submitReply, error) {
	timeout := rejectedTimeout
	if s.idempotencyKey != "" {
		timeout = keyedTimeout
	}
	var sent bool
	reply, err := retryWithKeepalive(ctx, s.retrier, timeout, func() (submitReply, error) {
		if sent {
			if err := s.client.beforeRepeat(ctx); err != nil {
				return submitReply{}, err
			}
		}
		sent = true
		return s.post(ctx, body)
	})
	switch {
	case hasCode(err, codeKeyConflict):
		err = mayHaveStarted(err)
	case hasCode(err, codeSessionConflict):
		err = runtime.Failf(err, "Hermes has given this conversation's session to another, so nothing was run. Start afresh with /new.")
	case err == nil && reply.Run == "":
		err = llmapi.ErrNotAPI
	}
	return reply, err
}

// post makes one attempt. Cancelling ctx does not abort the request, because only its reply names the
// run to stop. If the reply comes after the turn has been abandoned, the run is stopped in the background.
func (s *sender) post(ctx context.Context, body []byte) (submitReply, error) {
	headers := []option.RequestOption{option.WithHeader("X-Hermes-Session-Key", string(s.sessionKey))}
	var repeat retry.Policy
	if s.idempotencyKey != "" {
		repeat = s.retrier.policy(submissionTimeout)
		// The header is sent only here, because net/http itself repeats a POST that has it.
		headers = append(headers, option.WithHeader("Idempotency-Key", s.idempotencyKey))
	}
	type outcome struct {
		reply submitReply
		err   error
	}
	done := make(chan outcome)
	go func() {
		defer panics.Contain(ctx)
		reply, err := s.client.startRun(context.WithoutCancel(ctx), body, headers, repeat)
		select {
		case done <- outcome{reply, err}:
		case <-s.abandoned:
			if err == nil && !errors.Is(context.Cause(ctx), runtime.ErrDetached) {
				_, _ = s.client.stopCancelled(reply.Run)
			}
		}
	}()
	o := outcome{err: errReplyLost}
	select {
	case o = <-done:
	case <-s.abandoned:
	}
	s.mayHaveStarted = s.mayHaveStarted || errors.Is(o.err, errReplyLost) ||
		s.retrier.canWait && llmapi.Status(o.err) == http.StatusInternalServerError
	return o.reply, o.err
}

// keyedTimeout is [rejectedTimeout] for a request with an idempotency key, which may also follow an internal error.
func keyedTimeout(err error) time.Duration {
	return cmp.Or(serverErrorTimeout(err), rejectedTimeout(err))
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

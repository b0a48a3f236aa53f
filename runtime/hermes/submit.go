package hermes

import (
	"context"
	"errors"
	"net/http"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/llmapi"
)

// canRepeat reports whether the request, sent twice, would still run once.
// The transcript is read beforehand only for a server that takes no keys, and that may since have been upgraded.
func (e *execution) canRepeat() bool {
	return e.caps.durableKeys && e.req.Key != "" && !e.req.Checkpoint.Read
}

// submit starts the run and sets e.run. It reports whether Hermes had the request already.
func (e *execution) submit(ctx context.Context) (replayed bool, err error) {
	var past []row
	if !e.caps.idempotency {
		if past, err = e.loadHistory(ctx); err != nil {
			return false, err
		}
	}
	denials, err := e.req.Journal.Denials()
	if err != nil {
		e.client.log.Warn("cannot read why commands were denied", "err", err)
	}
	builder := requestBuilder{req: e.req, caps: e.caps, profile: e.backend.profile, obs: e.obs, log: e.client.log}
	s, err := builder.build(e.session, past, denials)
	if err != nil {
		return false, err
	}
	if err := e.beforeSubmit(ctx); err != nil {
		return false, err
	}
	sending := sender{client: e.client, retrier: e.retrier(), sessionKey: e.req.Session, abandoned: e.cleanupCtx.Done()}
	if e.canRepeat() {
		// The replacement of a run needs another key, or Hermes would give the old run again.
		sending.idempotencyKey = e.req.Key + string(e.req.Checkpoint.Replaces)
	}
	reply, err := sending.send(ctx, s.body)
	if err != nil {
		e.mayBeRunning = e.mayBeRunning || sending.mayHaveStarted
		return false, err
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

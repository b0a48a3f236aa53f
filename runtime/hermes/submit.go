package hermes

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/llmapi"
)

// turnSetup is how a turn is put to Hermes, which a submission may revise. It can find that the
// transcript cannot be read or has moved to another id, and it adds to the request's checkpoint.
type turnSetup struct {
	req         runtime.Request
	caps        capabilities
	session     runtime.SessionID // req.Session, or the id to which Hermes has rotated it
	noReasoning bool              // the session has had turns, and they showed no reasoning
}

// canRepeat reports whether the request, sent twice, would still run once.
// The transcript is read beforehand only for a server that takes no keys, and that may since have been upgraded.
func (t *turnSetup) canRepeat() bool {
	return t.caps.durableKeys && t.req.Key != "" && !t.req.Checkpoint.Read
}

// submitter starts a run: it reads the history, has the turn recorded, and sends the request. It is for one submission.
type submitter struct {
	turnSetup // its own copy, which the caller takes back afterwards
	backend   *Backend
	obs       runtime.Observer
	journal   *journal
	sender    sender
}

func newSubmitter(e *execution) *submitter {
	return &submitter{
		turnSetup: e.turnSetup, backend: e.backend, obs: e.obs, journal: e.journal,
		sender: sender{client: e.client, retrier: e.retrier(), sessionKey: e.req.Session, abandoned: e.cleanupCtx.Done()},
	}
}

// submit returns the run, and whether Hermes had the request already. After an error, the sender knows if it may have started.
func (s *submitter) submit(ctx context.Context) (run runtime.RunID, replayed bool, err error) {
	log := s.backend.client.log
	var past []row
	if !s.caps.idempotency {
		if past, err = s.loadHistory(ctx); err != nil {
			return "", false, err
		}
	}
	denials, err := s.req.Journal.Denials()
	if err != nil {
		log.Warn("cannot read why commands were denied", "err", err)
	}
	builder := requestBuilder{req: s.req, caps: s.caps, profile: s.backend.profile, obs: s.obs, log: log}
	built, err := builder.build(s.session, past, denials)
	if err != nil {
		return "", false, err
	}
	if err := s.recordCheckpoint(ctx); err != nil {
		return "", false, err
	}
	if s.canRepeat() {
		// The replacement of a run needs another key, or Hermes would give the old run again.
		s.sender.idempotencyKey = s.req.Key + string(s.req.Checkpoint.Replaces)
	}
	reply, err := s.sender.send(ctx, built.body)
	if err != nil {
		return "", false, err
	}
	s.journal.addRequest(built.input)
	if built.tellsDenials {
		if err := s.req.Journal.MarkDenialsTold(s.req.Key); err != nil {
			log.Warn("cannot record that the model was told why commands were denied", "err", err)
		}
	}
	return reply.Run, reply.Replayed, nil
}

// loadHistory reads the session's past, and adopts the id under which Hermes now keeps it.
func (s *submitter) loadHistory(ctx context.Context) ([]row, error) {
	if !s.caps.sessions {
		return s.journal.read()
	}
	if s.req.NoHistory && s.backend.readsSessions.Load() {
		s.req.NoHistory = false // a second attempt reads it
		s.req.Checkpoint.Read = true
		return nil, nil
	}
	past, err := fetch(ctx, s.sender.retrier, func(ctx context.Context) (transcript, error) {
		return s.backend.client.transcript(ctx, s.session, nil)
	})
	s.backend.readsSessions.Store(err == nil)
	if isMissingRoute(err) {
		s.backend.client.log.Warn("Hermes's /api/sessions cannot be reached, so only requests and answers are remembered; have any proxy pass it on")
		s.caps.sessions = false
		return s.journal.read()
	} else if err != nil {
		explained := s.backend.endpoint.Explain(err)
		return nil, runtime.Failf(errors.Join(explained, err), "%s I could not read the conversation so far, so nothing was run.", runtime.Explain(explained))
	}
	s.session = past.session
	s.req.Checkpoint.Read, s.req.Checkpoint.LastRow = true, lastRowID(past.rows)
	s.noReasoning = slices.ContainsFunc(past.rows, func(r row) bool { return r.Role == roleAssistant }) && !hasReasoning(past.rows)
	return past.rows, nil
}

// recordCheckpoint is the last step before anything is sent that could start work.
func (s *submitter) recordCheckpoint(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if !s.req.Resubmit {
		s.req.Checkpoint.At = time.Now()
	}
	err := s.obs.Submitting(s.req.Checkpoint)
	_, refused := errors.AsType[*runtime.Failure](err)
	switch {
	case refused && s.req.Resubmit && !errors.Is(err, runtime.ErrUnavailable):
		return runtime.Failf(errors.Join(runtime.ErrInterrupted, err), "%s An earlier attempt may or may not have started the work.", runtime.Explain(err))
	case refused, err == nil:
		return err
	default:
		return runtime.Failf(err, "I could not record the turn, so I did not start it: %s", runtime.Explain(err))
	}
}

// refusesSession reports whether Hermes has taken nothing, and will never take a run into this session.
func refusesSession(err error) bool {
	return llmapi.Status(err) == http.StatusConflict && hasCode(err, codeRetired)
}

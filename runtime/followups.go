package runtime

import (
	"context"

	"buzz-hermes-acp/runtime/followup"
	"buzz-hermes-acp/runtime/store"
)

// followUpInstruction keeps the model from believing Hermes's tools, which say that nothing can report back.
const followUpInstruction = `We deliver the results of your cron jobs to this conversation, whatever the tool says: ` +
	`set deliver to "local" unless asked to send them elsewhere, and do not use no_agent. ` +
	`We also tell you when a delegated task, or a background process with notify_on_complete, has ended, ` +
	`even if the tool calls that unsupported. So end your turn rather than wait for one.`

// FollowUpInstruction returns a line to add to the instructions, or "" if nothing outlives a turn on this backend.
func (rt *Runtime) FollowUpInstruction() string {
	if !rt.FollowUps.Enabled() {
		return ""
	}
	return "\n" + followUpInstruction
}

func newTracker(opts Options) *followup.Tracker {
	return followup.New(followup.Options{
		Store: opts.Store, Backend: opts.FollowUps, Processes: opts.Processes, Log: opts.Log, Mask: opts.Secrets.Mask,
		Clean: func(text string) string { return opts.Secrets.Mask(WithoutReasoning(text)) },
	})
}

// noteLeftovers records that the open turn, whose request this is, may have left work behind.
func (l *Lease) noteLeftovers(req Request) {
	turn := followup.NewTurn(req.Input.Text)
	turn.Stopped = l.openTurn().Stop == store.StopCommand
	l.noted.Store(true)
	if err := l.rt.FollowUps.Note(l.id, store.TurnKey(req.Key), req.Session, req.Origin, turn); err != nil {
		l.rt.opts.Log.Error("cannot record the work that a turn has left behind", "err", err)
	}
}

// noteAbandoned is [Lease.noteLeftovers] for a turn that was stopped while no process held it.
func (l *Lease) noteAbandoned() {
	if req, err := l.readRequest(); err == nil {
		l.noteLeftovers(req)
	}
}

// showResults emits, before a turn, what the session's follow-ups have reported, and returns that for
// the model. The caller holds the lease.
func (s *Session) showResults(ctx context.Context, front Front) *followup.Results {
	if front.Emit == nil {
		return &followup.Results{}
	}
	results, _ := s.rt.FollowUps.CatchUp(ctx, s.opts.ID, false) // the turn reports a store that fails
	for _, result := range results.ToShow {
		front.Emit(Notice(result))
	}
	return &results
}

// Results returns what the session's follow-ups have reported that its user has not seen, as Markdown.
// Replay also returns what was shown earlier and is not yet part of the transcript. While a turn runs there is nothing.
func (s *Session) Results(ctx context.Context, replay bool) ([]string, error) {
	if !s.rt.opts.Store.Exists() {
		return nil, nil
	}
	lease, err := s.rt.TryAcquire(s.opts.ID)
	if lease == nil {
		return nil, err
	}
	defer lease.Release()
	results, err := s.rt.FollowUps.CatchUp(ctx, s.opts.ID, replay)
	return results.ToShow, err
}

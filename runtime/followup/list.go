package followup

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"buzz-hermes-acp/runtime/markdown"
	"buzz-hermes-acp/runtime/store"
)

// refreshTimeout is how long a person waits for a turn that has just ended to be read.
const refreshTimeout = 500 * time.Millisecond

// All returns the jobs, processes and delegations of every conversation.
func All(tx *store.Tx) []FollowUp {
	rows := store.FollowUpsIn(tx)
	return decodeAll(slices.Concat(rows.OfKind(store.Job), rows.OfKind(store.Process), rows.OfKind(store.Delegation)))
}

// OfKind returns the follow-ups of one kind that have not ended.
func OfKind(tx *store.Tx, kind store.FollowUpKind) []FollowUp {
	return decodeAll(store.FollowUpsIn(tx).OfKind(kind))
}

// Refresh reads a conversation's turns that have ended a moment ago, so that their work is known.
func (t *Tracker) Refresh(ctx context.Context, id store.ConversationID) {
	ctx, cancel := context.WithTimeout(ctx, refreshTimeout)
	defer cancel()
	if turns, err := t.of(id, store.UnreadTurn); err == nil && t.Enabled() {
		_, _ = t.readTurns(ctx, turns) // the watch tries again, and reports a failure
	}
}

// List returns the jobs, processes and delegations of one conversation, oldest first.
func (t *Tracker) List(ctx context.Context, id store.ConversationID) ([]FollowUp, error) {
	t.Refresh(ctx, id)
	return t.of(id, store.Job, store.Process, store.Delegation)
}

// of returns a conversation's follow-ups of some kinds.
func (t *Tracker) of(id store.ConversationID, kinds ...store.FollowUpKind) (list []FollowUp, err error) {
	err = t.opts.Store.Read(func(tx *store.Tx) { list = decodeAll(store.FollowUpsIn(tx).OfConversation(id)) })
	return slices.DeleteFunc(list, func(f FollowUp) bool { return !slices.Contains(kinds, f.Kind) }), err
}

// Cancel ends a follow-up. A job is deleted on the backend; the backend offers no way to end other work.
func (t *Tracker) Cancel(ctx context.Context, f FollowUp) error {
	if f.Kind == store.Job && t.Enabled() {
		if err := t.opts.Backend.DeleteJob(ctx, f.Subject); err != nil {
			return err
		}
	}
	return t.opts.Store.Write(func(tx *store.Tx) {
		current, _ := Load(tx, f.Conversation, f.Kind, f.Subject)
		End(tx, current)
	})
}

// Suspend pauses a job on the backend, and forgets its askers, so that it becomes the job of whoever resumes it.
// It ends the wait for any other work. Also runs in the same transaction, unless the follow-up has ended meanwhile.
func (t *Tracker) Suspend(ctx context.Context, f FollowUp, also func(*store.Tx)) error {
	if f.Kind == store.Job && t.Enabled() {
		if err := t.opts.Backend.PauseJob(ctx, f.Subject); err != nil {
			return err
		}
	}
	return t.opts.Store.Write(func(tx *store.Tx) {
		current, found := Load(tx, f.Conversation, f.Kind, f.Subject)
		switch {
		case !found || current.Ended:
			return
		case f.Kind == store.Job:
			current.Origin.Askers, current.Job.Paused = nil, true
			save(tx, current)
		default:
			End(tx, current)
		}
		also(tx)
	})
}

// Drop ends the wait for the chosen processes and delegations, so that none of them starts a turn, and
// returns them. It also returns the chosen jobs, which it leaves alone.
func Drop(tx *store.Tx, chosen func(FollowUp) bool) (dropped, jobs []FollowUp) {
	for _, f := range decodeAll(store.FollowUpsIn(tx).OfKind(store.UnreadTurn)) {
		if chosen(f) {
			f.Turn.Stopped = true
			save(tx, f)
		}
	}
	for _, f := range All(tx) {
		switch {
		case !chosen(f):
		case f.Kind == store.Job:
			jobs = append(jobs, f)
		default:
			End(tx, f)
			dropped = append(dropped, f)
		}
	}
	return dropped, jobs
}

// Describe says what a follow-up is and how it stands, in one line of Markdown.
func (f FollowUp) Describe() string {
	name := strings.ToUpper(f.Name()[:1]) + f.Name()[1:]
	switch {
	case f.Kind != store.Job:
		return fmt.Sprintf("%s, for %s", name, time.Since(f.Created).Round(time.Second))
	case f.Job.Paused:
		return fmt.Sprintf("%s: %s, paused", name, markdown.Code(f.Job.Schedule))
	case f.Job.NextRun.IsZero():
		return fmt.Sprintf("%s: %s", name, markdown.Code(f.Job.Schedule))
	}
	return fmt.Sprintf("%s: %s, next at %s", name, markdown.Code(f.Job.Schedule), f.Job.NextRun.Format("2006-01-02 15:04 -07:00"))
}

package followup

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/runtime/textutil"
)

const (
	// transcriptLag is how long after a tool's end its result is sure to be in the transcript.
	transcriptLag = time.Second
	// turnLife is how long a transcript that cannot be read is tried.
	turnLife = 8 * 24 * time.Hour
	maxTitle = 80
)

// Turn is a turn that may have left work behind.
type Turn struct {
	// InputBytes and InputDigest identify the turn in its transcript, without keeping what was asked.
	InputBytes  int    `json:"input_bytes"`
	InputDigest string `json:"input_digest"`
	// Stopped says that a person stopped the turn, so none of its work is to start another.
	Stopped bool `json:"stopped,omitempty"`
	// ReadAt, if set, is when to look for jobs although the turn is still running.
	ReadAt time.Time `json:"read_at,omitzero"`
}

// NewTurn describes the turn that has some input.
func NewTurn(input string) Turn {
	input = strings.TrimSpace(input)
	return Turn{InputBytes: len(input), InputDigest: textutil.Digest(input)}
}

// IsInput reports whether a stored message begins with the turn's input.
func (t Turn) IsInput(message string) bool {
	message = strings.TrimSpace(message)
	return len(message) >= t.InputBytes && textutil.Digest(message[:t.InputBytes]) == t.InputDigest
}

// Findings are what a turn's transcript shows.
type Findings struct {
	// Began is a time just before the turn, on the clock of [FollowUp.Seen].
	Began float64
	// Started is the work that it began. Each has a kind, a subject, a title, Seen and the state of its kind.
	Started []FollowUp
	// Changed lists the jobs that it changed or ran, which may therefore fire again.
	Changed []ChangedJob
	// Running says, of each process that it looked at, whether that was still running.
	Running map[string]bool
	// Answered says that it ended with an answer, and not in silence or failure.
	Answered  bool
	UsedTools bool
}

// ChangedJob is a job that existed before the turn which changed it.
type ChangedJob struct {
	Job FollowUp // as in [Findings.Started]
	// SentHere says that the turn set where the job delivers, and to a target that is ours to deliver.
	SentHere bool
}

// Note records that the turn with a key may have left work behind. It may be called more than once.
func (t *Tracker) Note(id store.ConversationID, key store.TurnKey, session store.SessionID, origin Origin, turn Turn) error {
	if !t.Enabled() {
		return nil
	}
	return t.opts.Store.Write(func(tx *store.Tx) {
		f, _ := Load(tx, id, store.UnreadTurn, string(key))
		turn.Stopped, turn.ReadAt = turn.Stopped || f.Turn.Stopped, time.Now().Add(transcriptLag)
		f.Origin, f.Session, f.Turn = origin, session, turn
		save(tx, f)
		tx.OnCommit(func() { t.Wake(store.UnreadTurn) })
	})
}

// readTurns is the check of unread turns. It stores what it finds by itself.
func (t *Tracker) readTurns(ctx context.Context, turns []FollowUp) ([]Update, error) {
	var problems []error
	// A turn's findings may include those of later turns, which are therefore the first to take their work.
	for _, f := range slices.Backward(turns) {
		var open store.Turn
		if err := t.opts.Store.Read(func(tx *store.Tx) { open, _ = store.TurnsIn(tx).Get(f.Conversation) }); err != nil {
			return nil, err
		}
		running := string(open.Key) == f.Subject
		if !running || !f.Turn.ReadAt.IsZero() && time.Now().After(f.Turn.ReadAt) {
			problems = append(problems, t.readTurn(ctx, f, running))
		}
	}
	return nil, errors.Join(problems...)
}

// readTurn gives the work that a turn has started its rows. Of a turn that is still running it takes
// only the jobs, since the model may yet wait for the rest.
func (t *Tracker) readTurn(ctx context.Context, turn FollowUp, running bool) error {
	found, err := t.opts.Backend.ReadTurn(ctx, turn)
	if err != nil && time.Since(turn.Created) < turnLife {
		return err
	}
	return t.opts.Store.Write(func(tx *store.Tx) {
		turn.Ended, turn.Turn.ReadAt = !running, time.Time{}
		if !save(tx, turn) {
			return // it has been stopped or noted again, and is read again
		}
		for _, f := range found.Started {
			if f.Kind == store.Job || !running && !turn.Turn.Stopped {
				t.adopt(tx, turn, f)
			}
		}
		for _, changed := range found.Changed {
			t.resumeJob(tx, turn, changed, found.Began)
		}
		if !running {
			endFinishedProcesses(tx, turn, found)
		}
	})
}

// resumeJob follows a changed job from the time when its turn began, unless some conversation follows it
// already. The job has to have been this conversation's, or to have been sent here. In either case the
// turn's askers become the job's too.
func (t *Tracker) resumeJob(tx *store.Tx, turn FollowUp, changed ChangedJob, began float64) {
	id := changed.Job.Subject
	for _, followed := range decodeAll(store.FollowUpsIn(tx).OfKind(store.Job)) {
		if followed.Subject == id {
			followed.Origin.addAskers(turn.Origin.Askers)
			save(tx, followed)
			return
		}
	}
	job, known := Load(tx, turn.Conversation, store.Job, id)
	if !known {
		job = changed.Job
	}
	job.Origin.addAskers(turn.Origin.Askers)
	job.Ended, job.Job.NextRun = false, time.Time{}
	job.Seen, job.Job.LastEnd = max(job.Seen, began), max(job.Job.LastEnd, began) // what it did meanwhile was not ours
	switch {
	case known:
		save(tx, job)
		tx.OnCommit(func() { t.Wake(store.Job) })
	case changed.SentHere:
		t.adopt(tx, turn, job)
	}
}

// adopt stores new work, unless it is known already. It reports to where its cause does.
func (t *Tracker) adopt(tx *store.Tx, cause, f FollowUp) {
	f.Conversation, f.Session, f.Origin, f.Created = cause.Conversation, cause.Session, cause.Origin, time.Now()
	f.Origin.About, f.Title = nil, textutil.OneLine(t.opts.Mask(f.Title), maxTitle)
	if save(tx, f) {
		tx.OnCommit(func() { t.Wake(f.Kind) })
	}
}

// endFinishedProcesses ends the wait for those that the turn saw the end of. A check-in that gave an
// answer, which no person had asked for, and did not see its process running has reported the end too,
// if the model looked by other means or the process was missing. Otherwise that answer was a guess.
func endFinishedProcesses(tx *store.Tx, turn FollowUp, found Findings) {
	for _, f := range decodeAll(store.FollowUpsIn(tx).OfConversation(turn.Conversation)) {
		running, looked := found.Running[f.Subject]
		reported := found.Answered && turn.Origin.Depth > 0 && slices.Contains(turn.Origin.About, f.Subject)
		informed := found.UsedTools || f.Process.Missing
		if f.Kind == store.Process && !running && (looked || reported && informed) {
			End(tx, f)
		}
	}
}

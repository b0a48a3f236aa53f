// Package followup makes what a turn leaves behind report to the conversation that started it: a
// scheduled job, a background process or a delegated task.
//
// Each is a row in the state. A turn that may have left work gets a row first, and the work is then
// found in its transcript, so it makes no difference how the turn ended or which process ran it. A
// report is stored in the same transaction as the row's new state, which is why it is made once.
package followup

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"buzz-hermes-acp/runtime/markdown"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/runtime/textutil"
)

// Backend is a server on which work can outlive its turn.
type Backend interface {
	// ReadTurn finds what a turn has started, and what it has learnt of earlier work.
	ReadTurn(ctx context.Context, turn FollowUp) (Findings, error)
	// CheckJobs and CheckDelegations return what has changed, in order. Their number of calls does
	// not grow with the number of follow-ups for which nothing has. Updates count also beside an error.
	CheckJobs(ctx context.Context, jobs []FollowUp) ([]Update, error)
	CheckDelegations(ctx context.Context, delegations []FollowUp) ([]Update, error)
	// DeleteJob removes a scheduled job. An unknown job is a success.
	DeleteJob(ctx context.Context, id string) error
	// PauseJob keeps a job from firing until somebody resumes it. An unknown job is a success.
	PauseJob(ctx context.Context, id string) error
}

// Origin says whom a turn's follow-ups report to. Its JSON is part of the state's format.
type Origin struct {
	Channel nostr.ChannelID `json:"channel,omitempty"`
	Asker   nostr.PubKey    `json:"asker,omitempty"`
	// Askers are all with whose rights the work runs: those who asked for it, or later changed it.
	Askers []nostr.PubKey `json:"askers,omitempty"`
	// Address is whatever else the front end needs to report.
	Address json.RawMessage `json:"address,omitempty"`
	// Depth counts the turns in a row, up to this one, that follow-ups alone have asked for.
	Depth int `json:"depth,omitempty"`
	// About lists the subjects of the follow-ups that asked for the turn.
	About []string `json:"about,omitempty"`
}

func (o *Origin) addAskers(keys []nostr.PubKey) {
	o.Askers = slices.Compact(slices.Sorted(slices.Values(slices.Concat(o.Askers, keys))))
}

// FollowUp is one thing that a conversation waits for. Its JSON is part of the state's format.
type FollowUp struct {
	Conversation store.ConversationID `json:"-"`
	Kind         store.FollowUpKind   `json:"-"`
	Subject      string               `json:"-"` // the backend's id for the work
	Ended        bool                 `json:"-"`
	revision     int

	Origin  Origin          `json:"origin,omitzero"`
	Session store.SessionID `json:"session,omitempty"` // in which the work began
	Title   string          `json:"title,omitempty"`   // a job's name, a command or a goal, on one line
	Created time.Time       `json:"created"`
	// Seen is the time, in seconds on the backend's clock, up to which all has been reported.
	Seen float64 `json:"seen,omitempty"`

	// Listed says that the backend's list of sessions has shown Session.
	Listed bool `json:"listed,omitempty"`

	// At most one of these is set, according to Kind.
	Turn    Turn    `json:"turn,omitzero"`
	Job     Job     `json:"job,omitzero"`
	Process Process `json:"process,omitzero"`
	Result  Result  `json:"result,omitzero"`
	// State is for a kind that another package checks, with [Tracker.Follow].
	State json.RawMessage `json:"state,omitempty"`
}

// Job is what is known of a scheduled job.
type Job struct {
	Schedule string    `json:"schedule,omitempty"`
	Once     bool      `json:"once,omitempty"`
	Paused   bool      `json:"paused,omitempty"`
	NextRun  time.Time `json:"next_run,omitzero"`
	// Target is where the job was told to deliver when it became ours to deliver.
	Target string `json:"target,omitempty"`
	// LastRun is the latest run that the backend's list of jobs has shown, and LastEnd is the end of
	// the latest that has been reported. They are on the clock of [FollowUp.Seen].
	LastRun float64 `json:"last_run,omitempty"`
	LastEnd float64 `json:"last_end,omitempty"`
	// ByHand says that a firing which has yet to be reported was started by hand, and so may run beside another.
	ByHand bool `json:"by_hand,omitempty"`
	// Scripted says that no model runs it, and that the conversation knows what follows from that.
	Scripted bool    `json:"scripted,omitempty"`
	Overdue  Overdue `json:"overdue,omitzero"`
}

// Overdue is what is known of a job that the backend has left past its time, and that we therefore run as a turn.
type Overdue struct {
	// Due is the latest such time, and Noticed is when we first saw that it had passed. Both are in seconds.
	Due     float64 `json:"due,omitempty"`
	Noticed float64 `json:"noticed,omitempty"`
	// Taken says that the turn for Due has been asked for, and Runs counts all such turns.
	Taken bool `json:"taken,omitempty"`
	Runs  int  `json:"runs,omitempty"`
}

// Update is a follow-up's new state, and what is to be reported with it.
type Update struct {
	FollowUp FollowUp
	Report   Report
	// Started is new work that the backend began, in a turn of its own, because of this follow-up.
	Started []FollowUp
	// Commit, if set, runs at most once, in the transaction that stores the new state.
	Commit func(*store.Tx)
}

// Report is one firing. The zero value reports nothing.
type Report struct {
	// Key names the firing among those of its follow-up.
	Key string
	// Text is for people. Unless Notice is set, it is a model's answer.
	Text   string
	Notice bool
	// Ask, if set, is what the model is asked in a turn of its own. Text is then shown only where no turn can start.
	Ask string
	// Warning, if set, is a sentence of ours that people are shown with Text, or with the answer to Ask.
	Warning string
	// CheckIn says that Ask is only a look at the work, which most often finds nothing to report.
	CheckIn bool
}

// Name describes the work within a sentence.
func (f FollowUp) Name() string {
	kind := "delegated task"
	switch f.Kind {
	case store.Job:
		kind = "scheduled job"
	case store.Process:
		kind = "background process"
	}
	if f.Title == "" {
		return kind + " " + markdown.Code(f.Subject)
	}
	return fmt.Sprintf("%s %s (%s)", kind, markdown.Code(f.Title), markdown.Code(f.Subject))
}

func decode(row store.FollowUp) FollowUp {
	f := FollowUp{Conversation: row.Conversation, Kind: row.Kind, Subject: row.Subject, Ended: row.Ended, revision: row.Revision}
	_ = json.Unmarshal(row.Body, &f) // save wrote it
	f.Origin.Address = row.Address
	return f
}

func decodeAll(rows []store.FollowUp) []FollowUp {
	list := make([]FollowUp, len(rows))
	for i, row := range rows {
		list[i] = decode(row)
	}
	return list
}

// Load returns a follow-up, ended or not. If there is none, it returns a new one and false.
func Load(tx *store.Tx, id store.ConversationID, kind store.FollowUpKind, subject string) (FollowUp, bool) {
	if row, found := store.FollowUpsIn(tx).Get(id, kind, subject); found {
		return decode(row), true
	}
	return FollowUp{Conversation: id, Kind: kind, Subject: subject, Created: time.Now()}, false
}

// save writes a follow-up, unless it has been written since it was read.
func save(tx *store.Tx, f FollowUp) bool {
	row := store.FollowUp{Conversation: f.Conversation, Kind: f.Kind, Subject: f.Subject, Revision: f.revision, Ended: f.Ended, Address: f.Origin.Address}
	if f.Ended && f.Kind != store.Job { // only a job can come back
		row.Address = nil
	}
	f.Origin.Address = nil // it may be long, and has a column so that checks need not decode it
	body, err := textutil.JSON(f)
	tx.Fail(err)
	row.Body = body
	return store.FollowUpsIn(tx).Put(row)
}

// End writes a follow-up as ended, unless it has been written since it was read.
func End(tx *store.Tx, f FollowUp) {
	f.Ended, f.Result = true, Result{}
	save(tx, f)
}

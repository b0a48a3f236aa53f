// Package runtime runs turns. It knows conversations, backends and slash commands, and nothing
// of ACP, terminals or Buzz: every front end calls the same loop and translates its events.
package runtime

import (
	"context"
	"encoding/json"
	"time"

	"buzz-hermes-acp/runtime/followup"
	"buzz-hermes-acp/runtime/store"
)

type (
	// ConversationID names a series of turns that share memory: a thread, a DM or an editor session.
	ConversationID = store.ConversationID
	// SessionID names a conversation's memory on the backend. /new gives a conversation another.
	SessionID = store.SessionID
	// RunID names one run on the backend.
	RunID = store.RunID
)

// Backend is a Hermes server or a direct provider. Its methods are safe for concurrent use, and
// their errors are a [*Failure] wherever the cause is known.
type Backend interface {
	// Run carries one turn to its end, reporting to obs and calling it no more once it returns.
	//
	// When ctx ends with the cause [ErrDetached], Run returns at once and leaves the run going.
	// With any other cause it asks the backend to stop and returns within a second, with
	// [Cancelled] and a nil error; Result.Lingering says if the run may not have ended yet.
	Run(ctx context.Context, req Request, obs Observer) (Result, error)

	// Stop ends a run that may belong to another process, and waits until it is over or ctx ends.
	// A run that is finished or unknown is a success.
	Stop(ctx context.Context, run RunID) error

	// Steer adds text to a run in progress. An error that wraps [ErrCannotSteer] means that the
	// text was certainly not taken; after any other error it may have been.
	Steer(ctx context.Context, run RunID, text string) error

	// Catalog lists what a user may choose. It creates nothing on the backend. If a Hermes is down or
	// starting, its error wraps [ErrUnavailable].
	Catalog(ctx context.Context) (Catalog, error)

	// Skills lists the skills that the backend can use by itself.
	Skills(ctx context.Context) ([]Skill, error)

	// Transcript returns a session's past as [UserText], [Text], [Thought], [ToolCall] and [Plan]
	// events, oldest first, with every call finished. An unknown session has none.
	Transcript(ctx context.Context, session SessionID) ([]Event, error)

	// Forget deletes a session's memory. An unknown session is a success.
	Forget(ctx context.Context, session SessionID) error
}

// Observer is how a run reports to the runtime.
type Observer interface {
	// Submitting is called just before each submission that could start work. If it fails, nothing
	// may be sent, and a [*Failure] says why. A takeover gets the checkpoint back in its request.
	Submitting(Checkpoint) error
	// Started is called once the run has an id, before any event. If it fails, the run is stopped.
	Started(RunID) error
	// Emit passes on one event. It does not block, and may be called from any goroutine.
	Emit(Event)
	// Approve blocks until a person has decided or ctx ends; only true releases the command, once.
	// The backend ends ctx when the request is void, giving the reason as a [*Failure] cause, and
	// also calls Approve, with Approval.Refusal set, for a request that it has to deny by itself.
	// When a yes could not be delivered it emits a [Notice].
	Approve(ctx context.Context, a Approval) bool
}

// Request is one turn as a backend sees it.
type Request struct {
	Session      SessionID `json:"session"`
	Key          string    `json:"key"` // unique to the turn: its idempotency key
	Instructions string    `json:"instructions,omitempty"`
	Input        Input     `json:"input"`
	Model        string    `json:"model,omitempty"`  // "" is the backend's default
	Effort       string    `json:"effort,omitempty"` // reasoning effort; "" is the backend's default
	// Checkpoint is what the backend gave to [Observer.Submitting], if it has been called.
	Checkpoint Checkpoint `json:"checkpoint,omitzero"`
	// Origin says whom the work that the turn leaves behind reports to.
	Origin followup.Origin `json:"origin,omitzero"`

	// Resume is a run that another process started. It is awaited, and nothing is submitted.
	Resume RunID `json:"-"`
	// Resubmit says that this very request may have been submitted already. A backend that can neither
	// repeat it safely nor find its answer fails with [ErrInterrupted].
	Resubmit bool `json:"-"`
	// CanWait says that the caller can try again much later. The backend then does not itself wait for
	// long when it is down or busy, and wraps [ErrUnavailable] in its error. Without Result.Lingering
	// nothing was taken, and the turn starts afresh. With it, the turn's fate cannot be learnt now, and
	// it comes back with Resume or Resubmit.
	CanWait bool `json:"-"`
	// NoHistory says that the session has had no turn, so the backend need not read it.
	NoHistory bool `json:"-"`
	// Pause is closed when the run should end between two steps, with [Paused]. No tool is cut short
	// for it, and the session's next run is shown all that was done. It may be nil.
	Pause <-chan struct{} `json:"-"`
	// Detail asks for tool arguments, results, plans and reasoning even where they cost extra calls.
	Detail bool `json:"-"`
	// BackgroundDetail asks for the details of tool calls, and for plans, as far as that delays nothing. A turn
	// without tools costs no extra call. What is not known by the end comes through [Result.LastDetails].
	BackgroundDetail bool `json:"-"`
	// WantPlans, once it is closed, asks for plans alone even where they cost extra calls. It may be nil.
	WantPlans <-chan struct{} `json:"-"`
	// Tools are offered to the model by a backend that runs the tool loop itself. It may be nil.
	Tools Toolbox `json:"-"`
	// Journal is for a backend whose server cannot recall the session.
	Journal Journal `json:"-"`
	// NoteLeftovers, if set, is called when the turn may have started work that outlives it.
	NoteLeftovers func() `json:"-"`
	// RenewSession gives the conversation a new session and returns its id. It is for a backend
	// that refuses Session for good. Call it only before [Observer.Submitting], or before calling that again.
	RenewSession func() (SessionID, error) `json:"-"`
	// SaveCheckpoint, if set, replaces the checkpoint that the next holder of the turn is given.
	SaveCheckpoint func(Checkpoint) error `json:"-"`
}

// Normalized returns the request as a resubmission if the run to resume is one that has been replaced.
// The process that sent the replacement then died before it could record the new run's id.
func (r Request) Normalized() Request {
	if r.Resume != "" && r.Resume == r.Checkpoint.Replaces {
		r.Resume, r.Resubmit = "", true
	}
	return r
}

// Checkpoint is how a session stood when a turn was submitted. With it a backend can tell that turn
// from an earlier one with the same words, or prove that it never started.
type Checkpoint struct {
	At      time.Time `json:"at,omitzero"`
	Read    bool      `json:"read,omitempty"`     // the transcript was read, so LastRow is known
	LastRow string    `json:"last_row,omitempty"` // the id of its last row; "" if it had none
	// Replaces is an earlier run of this turn, which ended before it began.
	Replaces RunID `json:"replaces,omitempty"`
	// Copied says that the turn has moved to a copy of its session, because that one was blocked.
	Copied bool `json:"copied,omitempty"`
	// MayFinish says that the server gave the run up as it shut down, and may yet store its answer.
	MayFinish bool `json:"may_finish,omitempty"`
}

// Toolbox supplies a turn's extra tools on first need.
type Toolbox func(context.Context) ([]Tool, error)

// Tool is something that the model may call.
type Tool interface {
	Name() string
	Description() string
	// Schema is the JSON Schema of the arguments.
	Schema() json.RawMessage
	// NeedsApproval reports whether a person must allow each call.
	NeedsApproval() bool
	// Call returns the text for the model. An error goes to the model too, and fails only the call.
	Call(ctx context.Context, args json.RawMessage) (string, error)
}

// Input is what the user said.
type Input struct {
	Text   string  `json:"text"`
	Images []Image `json:"images,omitempty"`
}

// Image is an encoded picture.
type Image struct {
	MIME string `json:"mime"`
	Data []byte `json:"data"`
}

// StopReason says how a turn ended, when it did not fail.
type StopReason int

// The ways in which a turn ends.
const (
	Completed StopReason = iota
	Cancelled
	TokenLimit
	RoundLimit
	Refused
	// BadCommand is a slash command that was not carried out. The answer says why.
	BadCommand
	// Paused is a turn that ended without an answer, for the next one to continue. See [Request.Pause].
	Paused
)

// Result is the end of a turn.
type Result struct {
	Stop StopReason
	// Answer is the final message, without the commentary between tools. It has also been emitted
	// as [Text], even if the stream broke or carried no deltas.
	Answer string
	// Unsent is steering text that the run ended without reading.
	Unsent string
	// Lingering is set, beside an error too, when the run may still be going on the backend.
	Lingering bool
	Usage     Usage
	// LastDetails, if set, fetches the [ToolCall] and [Plan] events that [Request.BackgroundDetail] did not
	// wait for. It may be called once.
	LastDetails func(context.Context) []Event

	attached *attached // set by a session whose front end takes files
}

// Usage counts a turn's tokens.
type Usage struct {
	Input, Output int // summed over the turn's model calls
	// Cost is what a direct provider charged for those calls, in US dollars, and zero if it did not say.
	Cost float64
	// ContextUsed and ContextSize describe the context window, and are zero where unknown.
	ContextUsed, ContextSize int
}

// Plus returns the usage of some work and of later work together. The context window is as the later work left it.
func (u Usage) Plus(later Usage) Usage {
	later.Input, later.Output, later.Cost = u.Input+later.Input, u.Output+later.Output, u.Cost+later.Cost
	if later.ContextUsed == 0 {
		later.ContextUsed, later.ContextSize = u.ContextUsed, u.ContextSize
	}
	return later
}

// Approval is a command that waits for a person's yes.
type Approval struct {
	// ID, if set, names this request within its run, and is the same in every process that follows the
	// run. With it, a process that takes a turn over keeps the question that people already see.
	ID string
	// Deadline, if set, is when the backend will stop accepting a yes. Approve's context ends then.
	Deadline time.Time
	CallID   string // the [ToolCall] it belongs to, if known
	Command  string
	Reason   string
	// Diff, if set, is the change that a yes would make. Command then only names the file.
	Diff *Diff
	// Reads says that a yes would only let the model read the file that Command names.
	Reads bool
	// Kind, if set, names the commands that a person may allow together with this one, in words that are shown.
	Kind string
	// Grantor, if set, returns who has allowed all of this Kind in answer to another request, if anybody has.
	Grantor func() (by string, found bool)
	// Refusal, if set, is why the request has been denied without asking, as a clause that
	// follows "because". The front end only reports it.
	Refusal string
	// Deliver, if set, acts on the answer. Front ends call it through [Approval.Settle].
	Deliver func(Answer) Outcome
}

// Catalog is what a backend lets users choose.
type Catalog struct {
	Models  []Model  `json:"models"`            // the first is the backend's default
	Efforts []string `json:"efforts,omitempty"` // empty if reasoning effort is not honoured
	// NoDefault says that the first model is like any other, and that a turn fails until one is chosen.
	NoDefault bool `json:"no_default,omitempty"`
}

// Model is one choice of model.
type Model struct {
	ID          string `json:"id"`
	Description string `json:"description,omitempty"`
}

// Skill is a named ability of the agent.
type Skill struct {
	Name        string
	Description string
}

package runtime

import "encoding/json"

// Event is something that happens during a turn: a [Text], [Thought], [ToolCall], [Plan],
// [Notice], [Warning] or [Alive]. Transcripts also hold [UserText].
type Event interface{ event() }

type (
	// Text is a piece of what the model says.
	Text string
	// Thought is a piece of the model's reasoning.
	Thought string
	// UserText is a whole message from the user.
	UserText string
	// Notice is a sentence of ours for the user, apart from the model's text.
	Notice string
	// Warning is a sentence of ours about the set-up. Unlike a [Notice], it never joins the answer's text.
	Warning string
	// Alive says that a silent turn has just been seen to be still going.
	Alive struct{}
	// Plan is the model's whole to-do list, replacing any earlier one.
	Plan []PlanStep
)

// PlanStep is one entry of a [Plan].
type PlanStep struct {
	Content string
	Status  Status // Pending, Running or Done
}

// Status is the progress of a tool call or a plan step.
type Status int

// The stages of a piece of work.
const (
	Pending Status = iota
	Running
	Done
	Failed
)

// ToolKind is the sort of thing that a tool does.
type ToolKind string

// The kinds of tool.
const (
	ToolRead    ToolKind = "read"
	ToolEdit    ToolKind = "edit"
	ToolSearch  ToolKind = "search"
	ToolExecute ToolKind = "execute"
	ToolProcess ToolKind = "process" // it looks at or controls a process that runs in the background
	ToolThink   ToolKind = "think"
	ToolFetch   ToolKind = "fetch"
	ToolOther   ToolKind = "other"
)

// ToolCall is all that is known about one call. It is emitted whole each time more is known,
// which may be after it has finished. The runtime fails any call left open when a turn ends.
type ToolCall struct {
	ID    string // unique within the conversation
	Name  string
	Kind  ToolKind
	Title string // one line, which may quote arguments
	// Subject is the main argument, such as a path or a command. A backend may have put it on one line, or
	// cut it short with "...".
	Subject string
	Status  Status
	Args    json.RawMessage // nil where unknown
	Output  string
	// Provisional says that the call has ended, and is expected to be emitted again with its result.
	Provisional bool

	// These are set only by a [Project], for work on the user's machine.
	Lent     bool   // the call is to one of the project's own tools, which reports it
	Path     string // the absolute path of the file that the call is about
	Diff     *Diff
	Terminal string // the editor's terminal in which the command is running
}

func (Text) event()     {}
func (Thought) event()  {}
func (UserText) event() {}
func (Notice) event()   {}
func (Warning) event()  {}
func (Alive) event()    {}
func (Plan) event()     {}
func (ToolCall) event() {}

package hermestest

import (
	"context"
	"net"
	"time"
)

// Generation is a stage in the development of Hermes's API.
type Generation int

// The generations that the fake can imitate.
const (
	// Classic is 0.18 and 0.19: runs forget history, a stream can be read once, approvals have no id.
	Classic Generation = iota
	// Modern is the newest source without durable sessions. It adds steering, idempotency keys, history,
	// request ids, replay, paging and model options.
	Modern
	// Durable is the newest gateway. It keeps runs over a restart, as `unknown`, and has the stricter approval body.
	Durable
)

func (g Generation) String() string {
	return [...]string{"Classic", "Modern", "Durable"}[g]
}

// Options configures [Start]. The zero value is a Classic Hermes that says "pong".
type Options struct {
	Generation      Generation
	Script          Script
	ApprovalTimeout time.Duration // 0 is a minute
	SmartApproval   bool          // a judge passes every dangerous command, and nobody is asked
	// IgnoredIDs makes Classic give each request for approval an id that it then ignores, as 0.20 does.
	IgnoredIDs bool
	MaxRuns    int // at once; 0 is unlimited
	// Threads is how many turns run at once; 0 is unlimited. As in Hermes, further runs are accepted and
	// wait, and so does every request to /api/sessions, while all other routes answer.
	Threads   int
	MaxRounds int // of the model in one turn, after which Hermes asks for a summary; 0 is unlimited
	// CallGap is the time between two calls of one message, which in Hermes 0.19 is a second.
	CallGap time.Duration
	// OnCommand, if set, is called as each command starts, and the command lasts until it returns.
	// Its context ends if the command is killed.
	OnCommand func(ctx context.Context, command string)
	Skills    []Skill
	// Unrecorded leaves Prompts, Requests and Run.History empty, since they grow with the square
	// of a long session.
	Unrecorded bool
	Omit       Omission
	Listener   net.Listener // nil is a free port on loopback
	Tools      Tools
	MCP        *MCPServer // nil leaves the tools of MCP servers unknown
	Key        string     // "" is a fixed one. On Classic a profile takes the gateway's key whatever this is.
	// PID is the process id that the server reports, also after a restart. 0 is none.
	PID int
	// Profiles are served under /p/NAME/. They have the gateway's generation, listener and threads.
	Profiles map[string]Options
	// NoMultiplexing leaves the profiles unserved. Durable then refuses their prefixes, while older
	// generations ignore any prefix, so that the gateway's own profile answers.
	NoMultiplexing bool
}

// Omission is a set of features that Hermes has and a simpler compatible server may lack.
type Omission int

// What can be left out.
const (
	// StatusClock is a status's updated_at and last_event.
	StatusClock Omission = 1 << iota
	// AnswerToAll is the `all` field of an answer to an approval, which is then ignored.
	AnswerToAll
	// RunningCall is the transcript's row for calls that have no result yet.
	RunningCall
	// KeyDetails is all of the runs_idempotency capability but `supported`.
	KeyDetails
	// SessionRoutes is all of /api/sessions and /api/jobs, as behind a proxy that passes on /v1 alone.
	SessionRoutes
	// SessionFlag is the capability that announces those routes.
	SessionFlag
	// ApprovalFlag is the capability that announces approvals.
	ApprovalFlag
)

// Skill is a skill that the server lists.
type Skill struct{ Name, Description string }

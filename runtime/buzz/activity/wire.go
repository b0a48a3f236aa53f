package activity

import (
	"encoding/json"
	"time"

	sdk "github.com/coder/acp-go-sdk"

	"buzz-hermes-acp/acp/update"
	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/nostr"
)

// The tags of a frame, and the two directions that its frame tag can name.
const (
	agentTag, frameTag           = "agent", "frame"
	telemetryFrame, controlFrame = "telemetry", "control"
)

// entryKind says what an entry tells.
type entryKind string

const (
	turnStarted     entryKind = "turn_started"
	sessionResolved entryKind = "session_resolved"
	turnSteered     entryKind = "turn_steered"
	turnLiveness    entryKind = "turn_liveness"
	agentInput      entryKind = "acp_write"
	agentOutput     entryKind = "acp_read"
	turnCompleted   entryKind = "turn_completed"
	turnError       entryKind = "turn_error"
	controlResult   entryKind = "control_result"
	batch           entryKind = "batch"
)

// entry is one thing that the owner is told. A frame holds one, or a batch of them.
type entry struct {
	Seq       int64     `json:"seq"`
	Timestamp string    `json:"timestamp"`
	Kind      entryKind `json:"kind"`
	subject
	Payload json.RawMessage `json:"payload"`

	at time.Time
}

// subject says which turn an entry is about. One about no turn has only the channel.
type subject struct {
	AgentIndex *int               `json:"agentIndex"` // the place in a harness's pool of processes, so always 0
	Channel    nostr.ChannelID    `json:"channelId"`
	Session    *runtime.SessionID `json:"sessionId"`
	Turn       *string            `json:"turnId"`
	StartedAt  string             `json:"startedAt,omitempty"`
}

func timestamp(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.000000Z07:00") }

type triggerPayload struct {
	Source     string     `json:"source,omitempty"`
	Messages   []nostr.ID `json:"triggeringEventIds"`
	ThreadRoot nostr.ID   `json:"threadRootEventId,omitempty"`
}

type sessionPayload struct {
	Session runtime.SessionID `json:"sessionId"`
	IsNew   bool              `json:"isNewSession"`
}

type endPayload struct {
	Outcome Outcome `json:"outcome"`
	Error   string  `json:"error,omitempty"`
}

// rpcMessage is the payload of the agent's input and output: what an ACP client and an agent would have exchanged.
type rpcMessage struct {
	Version string     `json:"jsonrpc"`
	ID      int64      `json:"id,omitempty"`
	Method  string     `json:"method,omitempty"`
	Params  *rpcParams `json:"params,omitempty"`
	Result  *rpcResult `json:"result,omitempty"`
}

type rpcParams struct {
	Session runtime.SessionID `json:"sessionId"`
	Prompt  []update.Content  `json:"prompt,omitempty"`
	Update  update.Update     `json:"update,omitempty"`
}

type rpcResult struct {
	StopReason sdk.StopReason `json:"stopReason"`
}

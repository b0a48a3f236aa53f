package hermes

import (
	"encoding/json"

	"github.com/openai/openai-go/v3"
	"github.com/tidwall/gjson"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/llmapi"
	"buzz-hermes-acp/runtime/textutil"
)

// This file is the wire format of a run: its request, its events and its status.

// runRequest is the body of POST /v1/runs.
type runRequest struct {
	Input        runInput          `json:"input"`
	Session      runtime.SessionID `json:"session_id"`
	Instructions string            `json:"instructions,omitempty"`
	Model        string            `json:"model,omitempty"`
	Options      modelOptions      `json:"model_options,omitzero"`
	History      []historyMessage  `json:"conversation_history,omitempty"`
}

// runInput is sent as a string or, if it has images, as a list of one chat message.
type runInput runtime.Input

func (in runInput) MarshalJSON() ([]byte, error) {
	if len(in.Images) == 0 {
		return textutil.JSON(in.Text)
	}
	return textutil.JSON([]openai.ChatCompletionMessageParamUnion{llmapi.UserMessage(runtime.Input(in))})
}

type modelOptions struct {
	Effort string `json:"reasoning_effort"`
}

// historyMessage has the only two fields that Hermes keeps of a message in a run's history.
type historyMessage struct {
	Role    string `json:"role"`
	Content string `json:"content"`
}

// submitReply answers POST /v1/runs.
type submitReply struct {
	Run      runtime.RunID `json:"run_id"`
	Replayed bool          `json:"replayed"` // Hermes had the idempotency key already
}

// steerRequest is the body of POST /v1/runs/{id}/steer.
type steerRequest struct {
	Input string `json:"input"`
}

// The events that we act on. Any other is ignored.
const (
	eventDelta             = "message.delta"
	eventInterim           = "message.interim"
	eventToolStarted       = "tool.started"
	eventToolCompleted     = "tool.completed"
	eventApprovalRequest   = "approval.request"
	eventApprovalResponded = "approval.responded"
	eventApprovalSettled   = "approval.settled"
	eventClarifyRequest    = "clarify.request"
	eventClarifySettled    = "clarify.settled"
	eventReplayTruncated   = "replay.truncated"
	eventRunQueued         = "run.queued" // the run is left for the next Hermes process
	eventRunCompleted      = "run.completed"
	eventRunFailed         = "run.failed"
	eventRunCancelled      = "run.cancelled"
	eventRunInterrupted    = "run.interrupted"
	eventSteered           = "run.steered"
	// eventMessageAccepted holds no reasoning, despite its name. It follows each message that was not cut off.
	eventMessageAccepted = "reasoning.available"
)

// noSeq stands for the sequence number on a server that does not number its events.
const noSeq = -1

// eventHeader is read from every event of GET /v1/runs/{id}/events. It includes the text of a delta,
// so that the commonest event is decoded only once.
type eventHeader struct {
	Name  string `json:"event"`
	Seq   int64  `json:"seq"`
	Delta string `json:"delta"`
}

// interimEvent is a whole message between tool calls.
type interimEvent struct {
	Text            string `json:"text"`
	AlreadyStreamed bool   `json:"already_streamed"`
}

// toolEvent is the start or the end of a call.
type toolEvent struct {
	Tool    string  `json:"tool"`
	Preview string  `json:"preview"`      // a summary of the arguments, or the start of the result
	CallID  string  `json:"tool_call_id"` // "" on old servers
	At      float64 `json:"timestamp"`
	Failed  bool    `json:"error"` // a bool here, though a string in a [runStatus]
}

// runState is how far a run has come.
type runState string

const (
	stateQueued      runState = "queued"
	stateWaiting     runState = "waiting_for_approval"
	stateCompleted   runState = "completed"
	stateFailed      runState = "failed"
	stateCancelled   runState = "cancelled"
	stateInterrupted runState = "interrupted"
	// stateOrphaned is a run that a restart cut off. It blocks its session until it is resolved.
	stateOrphaned runState = "unknown"
	// stateNotFound is our own name for a run that Hermes does not know.
	stateNotFound runState = "not_found"
)

// runStatus answers GET /v1/runs/{id}. A run's last event has the same fields, apart from State.
type runStatus struct {
	State     runState `json:"status"`
	Event     string   `json:"event"` // "" unless this is an event
	LastEvent string   `json:"last_event"`
	CreatedAt float64  `json:"created_at"`
	UpdatedAt float64  `json:"updated_at"`

	Output       runOutput `json:"output"`
	Error        string    `json:"error"`
	Completed    bool      `json:"completed"` // on newer servers, which set it only for a turn that the model ended
	Partial      bool      `json:"partial"`
	ExitReason   string    `json:"turn_exit_reason"`
	PendingSteer string    `json:"pending_steer"`
	Usage        runUsage  `json:"usage"`

	Approval inputRequest    `json:"approval"`         // on newer servers
	Pending  pendingRequests `json:"pending_controls"` // on durable servers
	admission
}

type runUsage struct {
	Input  int `json:"input_tokens"`
	Output int `json:"output_tokens"`
}

// runOutput is a run's answer. Null differs from "" and from no output: it is how an old server
// reports a turn that it gave up.
type runOutput struct {
	text string
	null bool
}

func (o *runOutput) DecodeField(value gjson.Result) {
	*o = runOutput{text: value.Str, null: value.Type == gjson.Null}
}

// pendingRequests is the list of what a run waits for. A server that has the field lists everything.
type pendingRequests struct {
	present  bool
	requests []inputRequest
}

func (p *pendingRequests) DecodeField(value gjson.Result) {
	p.present = true
	llmapi.DecodeValue(value, &p.requests)
}

// admission identifies a run on a durable server. It is the body of POST /v1/runs/{id}/resolve-unknown.
type admission struct {
	AdmissionID json.RawMessage `json:"admission_id,omitempty"`
	Generation  json.RawMessage `json:"execution_generation,omitempty"`
}

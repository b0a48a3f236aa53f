package hermes

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/openai/openai-go/v3"
	"github.com/tidwall/gjson"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/llmapi"
	"buzz-hermes-acp/runtime/textutil"
)

// This file is the wire format of Hermes's runs and transcripts. That of jobs, of session lists and of
// the tools that leave work behind stands beside its reader, and the error envelope is OpenAI's.
// Replies are read with [llmapi.Decode], so a field that is missing,
// null or of another type keeps its zero value. Times are seconds on Hermes's clock.

// Discovery.

// healthReply answers GET /health.
type healthReply struct {
	Version string `json:"version"`
}

// detailedHealthReply answers GET /health/detailed.
type detailedHealthReply struct {
	State     string `json:"gateway_state"`
	Readiness struct {
		Checks struct {
			Queues struct {
				ActiveRuns *int `json:"active_api_runs"`
			} `json:"background_queues"`
		} `json:"checks"`
	} `json:"readiness"`
}

// The states of a gateway that is going away.
const (
	gatewayDraining = "draining"
	gatewayStopped  = "stopped"
)

// The error codes that we act on.
const (
	codeKeyConflict = "idempotency_key_conflict"
	// codeQueued and codeKeyInFlight come with a 503, although Hermes has, or may have, accepted the request.
	codeQueued      = "admission_queued"
	codeKeyInFlight = "idempotency_key_in_flight"
	// codeRetired comes with a 409 for a session that was deleted or pruned. Its id can never be used again.
	codeRetired = "not_found"
	// codeSessionConflict comes with a 409 for a session that is bound to another conversation.
	codeSessionConflict = "admission_conflict"
	// codeActiveTurn comes with a 409 for a session that cannot be deleted yet.
	codeActiveTurn    = "session_active_turn"
	codeSessionExists = "session_exists"
	// codeUnknownExecution is the error of a run that waits behind an orphan, or has become one.
	codeUnknownExecution = "unknown_execution"
)

// capabilitiesReply answers GET /v1/capabilities.
type capabilitiesReply struct {
	Model    string `json:"model"`
	Features struct {
		RunSubmission       bool `json:"run_submission"`
		RunEvents           bool `json:"run_events_sse"`
		RunStop             bool `json:"run_stop"`
		RunSteer            bool `json:"run_steer"`
		RunApprovalResponse bool `json:"run_approval_response"`
		SessionResources    bool `json:"session_resources"`
		ModelOptions        bool `json:"model_options"`
		UnknownResolution   bool `json:"run_unknown_resolution"`
		Idempotency         struct {
			Supported bool  `json:"supported"`
			Durable   *bool `json:"durable"` // true unless it says otherwise
		} `json:"runs_idempotency"`
	} `json:"features"`
}

// modelsReply answers GET /v1/models: the profile's own name, and then its model routes.
type modelsReply struct {
	Data []modelRoute `json:"data"`
}

type modelRoute struct {
	ID   string `json:"id"`
	Root string `json:"root"` // the model to which it leads
}

// modelOptionsReply answers GET /api/model/options.
type modelOptionsReply struct {
	Model     string `json:"model"` // the default
	Providers []struct {
		Name    string   `json:"name"`
		Current bool     `json:"is_current"`
		Models  []string `json:"models"`
	} `json:"providers"`
}

// skillsReply answers GET /v1/skills.
type skillsReply struct {
	Data []skill `json:"data"`
}

type skill struct {
	Name        string `json:"name"`
	Description string `json:"description"`
}

// ignoredReply is a reply of which it matters only that it is a JSON object.
type ignoredReply struct{}

// Starting and steering a run.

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

// A run's events.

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

// Approvals.

// inputRequest is something for which a run waits: an approval, or a question from the model.
// It comes as an event, or inside a [runStatus].
type inputRequest struct {
	requestID
	Event       string          `json:"event"`
	Kind        string          `json:"kind"`
	Generation  json.RawMessage `json:"execution_generation"` // on durable servers, which want it back
	Command     string          `json:"command"`
	Description string          `json:"description"`
	At          float64         `json:"timestamp"`
	Timeout     float64         `json:"timeout_s"` // how long Hermes waits, on the newest servers

	Question    string   `json:"question"`
	Choices     []string `json:"choices"` // of a question; an approval's are not used
	MultiSelect bool     `json:"multi_select"`
}

func (r inputRequest) isQuestion() bool { return r.Kind == "clarify" || r.Event == eventClarifyRequest }

// requestID names an [inputRequest]. Durable servers call it prompt_id, and old servers have none.
type requestID struct {
	PromptID  string `json:"prompt_id"`
	RequestID string `json:"request_id"`
}

func (r requestID) id() string { return cmp.Or(r.PromptID, r.RequestID) }

// answerRequest is the body of POST /v1/runs/{id}/approval and /clarify. Empty fields are left out,
// because durable servers refuse any that they do not expect.
type answerRequest struct {
	ID         string          `json:"request_id,omitempty"`
	Generation json.RawMessage `json:"execution_generation,omitempty"`
	Choice     string          `json:"choice,omitempty"`
	Text       string          `json:"answer,omitempty"`
	All        bool            `json:"all,omitempty"` // we send it only with choiceDeny
}

// The choices that we send. The others would also allow later commands.
const (
	choiceOnce = "once"
	choiceDeny = "deny"
)

// resolution is the reply to an [answerRequest], and also the event that follows it.
type resolution struct {
	requestID
	Resolved int `json:"resolved"` // how many requests the answer was applied to
	// Choice is the answer. The newest servers leave it out of the event, which also follows a timeout.
	Choice string `json:"choice"`
	// Status is "already_resolved" if the request had been settled before the answer came.
	Status string `json:"status"`
}

// A run's status.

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

// Sessions' records.

// sessionReply answers GET /api/sessions/{id}, which does not follow rotations.
type sessionReply struct {
	Session sessionRecord `json:"session"`
}

// sessionRecordsReply answers GET /api/sessions.
type sessionRecordsReply struct {
	Data []sessionRecord `json:"data"`
}

// sessionRecord is what Hermes counts for a session. Input leaves out what was read from or written to the cache.
type sessionRecord struct {
	Model         string            `json:"model"` // of its first turn
	Parent        runtime.SessionID `json:"parent_session_id"`
	StartedAt     float64           `json:"started_at"`
	Input         int               `json:"input_tokens"`
	Output        int               `json:"output_tokens"`
	CacheRead     int               `json:"cache_read_tokens"`
	CacheWrite    int               `json:"cache_write_tokens"`
	EstimatedCost float64           `json:"estimated_cost_usd"`
	ActualCost    float64           `json:"actual_cost_usd"`
}

// The transcript.

// messagesReply answers GET /api/sessions/{id}/messages.
type forkRequest struct {
	ID runtime.SessionID `json:"id"`
}

type messagesReply struct {
	Session runtime.SessionID `json:"session_id"` // where Hermes keeps the session now
	Rows    *[]row            `json:"data"`
	Paging  *struct{}         `json:"pagination"` // nil if the server has no paging
}

// The roles of the rows that we read.
const (
	roleUser      = "user"
	roleAssistant = "assistant"
	roleTool      = "tool"
)

// The finish reasons of an assistant row without calls.
const (
	finishStop   = "stop"
	finishLength = "length"
)

// row is one message of a transcript.
type row struct {
	ID               llmapi.Text           `json:"id"` // a number or a string
	Role             string                `json:"role"`
	Content          rowContent            `json:"content"`
	Reasoning        string                `json:"reasoning"`
	ReasoningContent string                `json:"reasoning_content"`
	Calls            []llmapi.FunctionCall `json:"tool_calls"`   // of an assistant row
	CallID           string                `json:"tool_call_id"` // of a tool row
	At               float64               `json:"timestamp"`
	Finish           string                `json:"finish_reason"`
	DisplayKind      string                `json:"display_kind"`
}

func (r row) text() string { return string(r.Content) }

func (r row) reasoning() string {
	return cmp.Or(strings.TrimSpace(r.Reasoning), strings.TrimSpace(r.ReasoningContent))
}

// hidden reports whether Hermes wrote the row itself, so that it is neither the user's nor the model's.
func (r row) hidden() bool {
	return r.DisplayKind == "hidden" || r.DisplayKind == "failed_turn" || r.isNotification()
}

// rowContent is the text of content that is a string or a list of parts.
type rowContent string

func (c *rowContent) DecodeField(value gjson.Result) {
	if !value.IsArray() {
		*c = rowContent(value.Str)
		return
	}
	var parts []struct {
		Text string `json:"text"`
	}
	llmapi.DecodeValue(value, &parts)
	texts := make([]string, len(parts))
	for i, part := range parts {
		texts[i] = cmp.Or(part.Text, "[image]")
	}
	*c = rowContent(strings.Join(texts, "\n"))
}

// bridgeTool is the tool through which the newest Hermes has the model call most others.
const bridgeTool = "tool_call"

// bridgeArguments are those of bridgeTool. Hermes also takes a single call in place of the list.
type bridgeArguments struct {
	Calls []bridgedCall `json:"calls"`
	bridgedCall
}

type bridgedCall struct {
	Name      string      `json:"name"`
	Arguments llmapi.Text `json:"arguments"` // an object, or a string that holds one
}

// toolArguments has the arguments of Hermes's own tools that we show.
type toolArguments struct {
	Command   string `json:"command"`
	Code      string `json:"code"`
	Query     string `json:"query"`
	Pattern   string `json:"pattern"`
	Path      string `json:"path"`
	URL       string `json:"url"`
	Name      string `json:"name"`
	Content   string `json:"content"`
	OldString string `json:"old_string"`
	NewString string `json:"new_string"`
}

// toolResult has the fields that Hermes's own tools put in the content of a tool row.
type toolResult struct {
	Output   *string  `json:"output"`
	Content  *string  `json:"content"`
	Diff     *string  `json:"diff"`
	Error    string   `json:"error"`
	ExitCode *float64 `json:"exit_code"`
	Success  *bool    `json:"success"`
	Todos    *[]todo  `json:"todos"`
	Approval string   `json:"approval"` // who let a flagged command run
	Status   string   `json:"status"`
}

type todo struct {
	Content string `json:"content"`
	Status  string `json:"status"`
}

// The states of a [todo], apart from pending.
const (
	todoInProgress = "in_progress"
	todoCompleted  = "completed"
	todoCancelled  = "cancelled"
)

// decodeToolResult reads a result that is a JSON object. Any other result gives the zero value.
func decodeToolResult(content string) toolResult {
	if !strings.HasPrefix(content, "{") {
		return toolResult{}
	}
	return decodeFirst[toolResult](content)
}

// decodeFirst decodes only the first JSON value in text. Hermes may add notes after a tool's result,
// and a model may write anything after its arguments.
func decodeFirst[T any](text string) T { return decode[T](gjson.Get(text, "..0").Raw) }

func decode[T any](data string) (value T) {
	llmapi.Decode(data, &value)
	return value
}

// encode is for our own request types, which always encode.
func encode(v any) []byte {
	data, _ := textutil.JSON(v)
	return data
}

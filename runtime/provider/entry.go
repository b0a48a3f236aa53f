package provider

import (
	"encoding/json"
	"strings"

	"github.com/tidwall/gjson"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/llmapi"
)

// role says where an entry comes from.
type role string

const (
	roleUser  role = "user"  // opens a turn
	roleSteer role = "steer" // from the user, within a turn
	roleModel role = "model"
)

// entry is one stored message. A model's calls are kept with their results, in one row, so that a
// cancel, a kill or trimming cannot separate them. The JSON is part of the state's format.
type entry struct {
	Role   role   `json:"role"`
	Text   string `json:"text,omitempty"`
	Images int    `json:"images,omitempty"` // how many there were; their data is not kept
	// Refused marks a prompt that the provider would not take. Its turn is left out of later requests.
	Refused bool `json:"refused,omitempty"`
	// Offset, on the entry that opens a turn, is how much conversation came before it: see [nextOffset].
	Offset int `json:"offset,omitempty"`

	Model            string          `json:"model,omitempty"`
	Reasoning        string          `json:"reasoning,omitempty"`
	ReasoningField   string          `json:"reasoning_field,omitempty"`
	ReasoningDetails json.RawMessage `json:"reasoning_details,omitempty"` // kept only beside calls
	Calls            []storedCall    `json:"calls,omitempty"`
	End              *runEnd         `json:"end,omitempty"` // set on the answer of a run that finished

	seq int64 // the number of its row
}

// storedCall is a tool call and its result.
type storedCall struct {
	ID      string          `json:"id"`                // ours, since a provider's may be empty or repeated
	WireID  string          `json:"wire_id,omitempty"` // the provider's
	Name    string          `json:"name"`
	Args    string          `json:"args,omitempty"`  // as the model wrote them
	Extra   json.RawMessage `json:"extra,omitempty"` // the provider's extra_content
	Output  string          `json:"output"`
	Success bool            `json:"success,omitempty"`
}

// runEnd is what another process needs in order to deliver a finished run's answer.
type runEnd struct {
	Run    runtime.RunID      `json:"run"`
	Stop   runtime.StopReason `json:"stop,omitempty"`
	Unsent string             `json:"unsent,omitempty"`
	// Room is the bytes of conversation to send, if the usual amount has proved too much for this model.
	// It and BytesPerToken, as measured, hold for as long as the model's context has Window tokens.
	Room          int     `json:"room,omitempty"`
	BytesPerToken float64 `json:"bytes_per_token,omitempty"`
	Window        int     `json:"window,omitempty"`
}

func (e entry) result() runtime.Result {
	if e.End.Stop == runtime.Paused {
		return runtime.Result{Stop: runtime.Paused, Unsent: e.End.Unsent}
	}
	return runtime.Result{Stop: e.End.Stop, Answer: e.Text, Unsent: e.End.Unsent}
}

func (e entry) events() []runtime.Event {
	if e.Role != roleModel {
		return []runtime.Event{runtime.UserText(e.textWithImageMarks())}
	}
	var events []runtime.Event
	if e.Reasoning != "" {
		events = append(events, runtime.Thought(e.Reasoning))
	}
	if e.Text != "" {
		events = append(events, runtime.Text(e.Text))
	}
	for _, call := range e.Calls {
		events = append(events, call.finished())
	}
	return events
}

// textWithImageMarks is a user's message with a mark where each image was.
func (e entry) textWithImageMarks() string {
	if e.Images == 0 {
		return e.Text
	}
	return strings.TrimSpace(e.Text + strings.Repeat("\n[an image, which is not kept]", e.Images))
}

// argsObject returns the arguments if they are a JSON object, {} if there are none, and otherwise nil.
func (call storedCall) argsObject() json.RawMessage {
	switch args := strings.TrimSpace(call.Args); {
	case args == "" || args == "null":
		return json.RawMessage("{}")
	case args[0] == '{' && json.Valid([]byte(args)):
		return json.RawMessage(args)
	}
	return nil
}

// event is the call before it has a result. Its first text argument serves as its subject.
func (call storedCall) event(status runtime.Status) runtime.ToolCall {
	args, subject := call.argsObject(), ""
	for _, value := range gjson.ParseBytes(args).ForEach {
		subject = value.Str
		if subject != "" {
			break
		}
	}
	return runtime.ToolCall{
		ID: call.ID, Name: call.Name, Kind: llmapi.ToolKind(call.Name), Title: llmapi.ToolTitle(call.Name, subject), Subject: subject, Status: status, Args: args,
	}
}

func (call storedCall) finished() runtime.ToolCall {
	event := call.event(runtime.Failed)
	event.Output = call.Output
	if call.Success {
		event.Status = runtime.Done
	}
	return event
}

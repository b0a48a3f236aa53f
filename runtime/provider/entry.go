package provider

import (
	"encoding/json"
	"strings"

	"github.com/tidwall/gjson"

	"buzz-hermes-acp/runtime"
)

// role says where an entry comes from.
type role string

const (
	roleUser  role = "user"  // opens a turn
	roleSteer role = "steer" // from the user, within a turn
	roleModel role = "model"
)

// entry is one stored message. A model's calls are kept with their results, in one row, so no
// cancel, kill or trimming can part them. The JSON is part of the state's format.
type entry struct {
	Role   role   `json:"role"`
	Text   string `json:"text,omitempty"`
	Images int    `json:"images,omitempty"` // how many there were; their data is not kept

	Model          string     `json:"model,omitempty"`
	Reasoning      string     `json:"reasoning,omitempty"`
	ReasoningField string     `json:"reasoning_field,omitempty"`
	Calls          []exchange `json:"calls,omitempty"`
	End            *ending    `json:"end,omitempty"` // set on the answer of a run that finished
}

// exchange is a tool call and its result.
type exchange struct {
	ID      string `json:"id"`                // ours, since a provider's may be empty or repeated
	WireID  string `json:"wire_id,omitempty"` // the provider's
	Name    string `json:"name"`
	Args    string `json:"args,omitempty"` // as the model wrote them
	Output  string `json:"output"`
	Success bool   `json:"success,omitempty"`
}

// ending is what another process needs in order to deliver a finished run's answer.
type ending struct {
	Run    runtime.RunID      `json:"run"`
	Stop   runtime.StopReason `json:"stop,omitempty"`
	Unsent string             `json:"unsent,omitempty"`
}

func (e entry) result() runtime.Result {
	return runtime.Result{Stop: e.End.Stop, Answer: e.Text, Unsent: e.End.Unsent}
}

func (e entry) events() []runtime.Event {
	if e.Role != roleModel {
		return []runtime.Event{runtime.UserText(e.described())}
	}
	var events []runtime.Event
	if e.Reasoning != "" {
		events = append(events, runtime.Thought(e.Reasoning))
	}
	if e.Text != "" {
		events = append(events, runtime.Text(e.Text))
	}
	for _, x := range e.Calls {
		events = append(events, x.finished())
	}
	return events
}

// described is a user's message with a mark where each image was.
func (e entry) described() string {
	if e.Images == 0 {
		return e.Text
	}
	return strings.TrimSpace(e.Text + strings.Repeat("\n[an image, which is not kept]", e.Images))
}

// object returns the arguments if they are a JSON object, as which none at all count, or else nil.
func (x exchange) object() json.RawMessage {
	switch args := strings.TrimSpace(x.Args); {
	case args == "" || args == "null":
		return json.RawMessage("{}")
	case args[0] == '{' && json.Valid([]byte(args)):
		return json.RawMessage(args)
	}
	return nil
}

// event is the call before it has a result. Its first text argument serves as its subject.
func (x exchange) event(status runtime.Status) runtime.ToolCall {
	args, subject := x.object(), ""
	for _, value := range gjson.ParseBytes(args).ForEach {
		if subject = value.Str; subject != "" {
			break
		}
	}
	return runtime.ToolCall{ID: x.ID, Name: x.Name, Kind: Kind(x.Name), Title: Title(x.Name, subject), Status: status, Args: args}
}

func (x exchange) finished() runtime.ToolCall {
	call := x.event(runtime.Failed)
	if call.Output = x.Output; x.Success {
		call.Status = runtime.Done
	}
	return call
}

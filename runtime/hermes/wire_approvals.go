package hermes

import (
	"cmp"
	"encoding/json"
)

// This file is the wire format of approvals and questions, and of their answers.

// inputRequest is something for which a run waits: an approval, or a question from the model.
// It comes as an event, or inside a [runStatus].
type inputRequest struct {
	requestID
	Event       string          `json:"event"`
	Kind        string          `json:"kind"`
	Generation  json.RawMessage `json:"execution_generation"` // on durable servers, which want it back
	Command     string          `json:"command"`
	Description string          `json:"description"`
	PatternKey  string          `json:"pattern_key"`
	PatternKeys []string        `json:"pattern_keys"`
	JudgeDenied bool            `json:"smart_denied"` // Hermes's judge found the command dangerous, and a person may overrule it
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

package llmapi

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/packages/ssestream"
	"github.com/tidwall/gjson"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/jsonlimit"
)

// drainTimeout is how long we wait for the end of a finished stream, in order to reuse its connection.
const drainTimeout = 50 * time.Millisecond

var (
	// ErrIdle means that a stream carried nothing, not even a keepalive, for too long.
	ErrIdle = errors.New("the stream fell silent")
	// ErrNotAPI means that a reply was a success of the wrong kind, such as a login page.
	ErrNotAPI = errors.New("the reply is not the API's")
)

// ModelError is a failure reported inside a stream. Message may hold keys: see [Endpoint.Quote].
type ModelError struct{ Message string }

func (*ModelError) Error() string { return "the model failed" }

// StreamOptions configures [Stream]. Its functions may be nil, and are called by Stream's goroutine.
type StreamOptions struct {
	// Emit receives each [runtime.Text] and [runtime.Thought] as it arrives.
	Emit func(runtime.Event)
	// Idle is the longest wait for the reply to begin and for each further byte; 0 is no limit.
	Idle time.Duration
}

// Completion is one whole message from the model.
type Completion struct {
	Text, Reasoning string
	ReasoningField  string // the name under which the server sent Reasoning
	// ReasoningDetails is OpenRouter's signed form of the reasoning, which it wants back with the calls' results.
	ReasoningDetails json.RawMessage
	Calls            []Call
	Finish           string // the finish_reason
	Usage            runtime.Usage
}

// Call is a tool call as the model wrote it: ID may be empty, and Arguments need not be JSON.
// Extra is the JSON of its extra_content, where Gemini puts a signature that it wants back.
type Call struct{ ID, Name, Arguments, Extra string }

// Stop says how a turn that ends with this message has ended.
func (c Completion) Stop() runtime.StopReason {
	switch c.Finish {
	case "length":
		return runtime.TokenLimit
	case "content_filter":
		return runtime.Refused
	}
	return runtime.Completed
}

// Stream requests one chat completion as a stream, from a client made by [Endpoint.Client].
// With an error, which [Endpoint.Explain] understands, it also returns what had arrived. It never retries.
func Stream(ctx context.Context, client *openai.Client, params openai.ChatCompletionNewParams, opts StreamOptions) (Completion, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	idle := cmp.Or(opts.Idle, math.MaxInt64)
	timer := time.AfterFunc(idle, func() { cancel(ErrIdle) })
	defer timer.Stop()

	var res *http.Response
	if err := client.Post(ctx, completionsPath, params, &res, option.WithJSONSet("stream", true)); err != nil {
		return Completion{}, cmp.Or(context.Cause(ctx), err)
	}
	defer res.Body.Close()
	body := res.Body
	res.Body = io.NopCloser(notifyingReader{body, func() { timer.Reset(idle) }})

	var message accumulator
	frames, done := ssestream.NewDecoder(res), false
	for !done && frames.Next() {
		frame := frames.Event()
		data := strings.TrimSpace(string(frame.Data))
		switch {
		case data == "[DONE]":
			done = true
		case frame.Type == "" || frame.Type == "message" || frame.Type == "error":
			if err := message.add(data, opts.Emit); err != nil {
				return message.completion(), err
			}
		}
	}
	switch {
	case done:
		Drain(body, func() { cancel(nil) })
	case message.finish != "":
	case ctx.Err() != nil:
		return message.completion(), context.Cause(ctx)
	case !strings.HasPrefix(res.Header.Get("Content-Type"), "text/event-stream"):
		return message.completion(), ErrNotAPI
	default:
		return message.completion(), cmp.Or(frames.Err(), io.ErrUnexpectedEOF)
	}
	return message.completion(), nil
}

// Drain reads the last bytes of a finished stream, so that its connection can serve again.
// If they do not come promptly it calls abort, which must end the read.
func Drain(body io.Reader, abort func()) {
	defer time.AfterFunc(drainTimeout, abort).Stop()
	_, _ = io.Copy(io.Discard, body)
}

// notifyingReader reports every read, because the SSE decoder hides keepalive comments.
type notifyingReader struct {
	io.Reader
	onRead func()
}

func (r notifyingReader) Read(p []byte) (int, error) {
	defer r.onRead()
	return r.Reader.Read(p)
}

// accumulator builds a message from its chunks. [openai.ChatCompletionAccumulator] cannot: it drops
// reasoning, merges calls that share an index, and refuses a chunk whose id differs from the first.
type accumulator struct {
	text, reasoning strings.Builder
	reasoningField  string
	details         reasoningDetails
	calls           []*partialCall
	finish          string
	size            int   // of all that the message holds, as JSON
	chunk           chunk // reused, to save allocations for each delta
	usage           runtime.Usage
}

type partialCall struct {
	index     int64
	id, name  string
	extra     string
	arguments strings.Builder
}

func (a *accumulator) add(data string, emit func(runtime.Event)) error {
	a.chunk = chunk{Choices: a.chunk.Choices[:0]}
	Decode(data, &a.chunk)
	if usage := a.chunk.Usage; usage != nil {
		a.usage.Input, a.usage.Output = int(usage.PromptTokens), int(usage.CompletionTokens)
		a.usage.Cost = max(gjson.Get(data, "usage.cost").Num, 0) // OpenRouter's field, which the SDK does not have
	}
	var first choice
	if len(a.chunk.Choices) > 0 {
		first = a.chunk.Choices[0]
	}
	text := first.Delta.Content + first.Delta.Refusal
	thought, field := first.reasoning()
	a.reasoningField = cmp.Or(field, a.reasoningField)
	for _, call := range first.Delta.ToolCalls {
		if len(a.calls) > maxCalls {
			break
		}
		a.addCall(call)
	}
	for _, piece := range first.Delta.ReasoningDetails {
		a.size += len(piece)
		a.details.add(gjson.ParseBytes(piece))
	}
	a.size += jsonlimit.EncodedSize(text) + jsonlimit.EncodedSize(thought)
	switch {
	case len(a.calls) > maxCalls:
		return &jsonlimit.Error{Limit: maxCalls, Unit: "tool calls in one message"}
	case len(a.details.blocks) > maxCalls:
		return &jsonlimit.Error{Limit: maxCalls, Unit: "blocks of reasoning in one message"}
	case a.size > maxMessage:
		return &jsonlimit.Error{Limit: maxMessage, Unit: "bytes in one message"}
	}
	a.reasoning.WriteString(thought)
	a.text.WriteString(text)
	if emit != nil && thought != "" {
		emit(runtime.Thought(thought))
	}
	if emit != nil && text != "" {
		emit(runtime.Text(text))
	}
	a.finish = cmp.Or(first.FinishReason, a.finish)
	// Hermes describes a cut-off answer as an error too, but the answer is still worth having.
	if a.finish == "error" || a.chunk.Error.set && a.finish != "length" {
		return &ModelError{a.chunk.Error.message}
	}
	return nil
}

// addCall extends the latest call with the delta's index. Some providers give every call the
// same index or none, so a new id also starts a new call.
func (a *accumulator) addCall(delta FunctionCall) {
	index, id := delta.Index, delta.ID
	var call *partialCall
	for _, c := range slices.Backward(a.calls) {
		if c.index == index && (id == "" || c.id == "" || c.id == id) {
			call = c
			break
		}
	}
	if call == nil {
		call = &partialCall{index: index}
		a.calls = append(a.calls, call)
	}
	a.size += jsonlimit.EncodedSize(id + delta.Function.Name + string(delta.Function.Arguments+delta.Extra))
	call.extra = cmp.Or(call.extra, string(delta.Extra))
	call.id, call.name = cmp.Or(call.id, id), cmp.Or(call.name, delta.Function.Name)
	call.arguments.WriteString(string(delta.Function.Arguments))
}

func (a *accumulator) completion() Completion {
	c := Completion{Text: a.text.String(), Reasoning: a.reasoning.String(), ReasoningField: a.reasoningField, Finish: a.finish, Usage: a.usage}
	for _, call := range a.calls {
		c.Calls = append(c.Calls, Call{call.id, call.name, call.arguments.String(), call.extra})
	}
	c.ReasoningDetails = a.details.encode()
	return c
}

package provider

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/packages/ssestream"
	"github.com/tidwall/gjson"

	"buzz-hermes-acp/runtime"
)

// drainTimeout is how long the end of a finished stream is awaited, to keep its connection.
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
	// Foreign receives frames with an event name of their own, such as hermes.tool.progress.
	Foreign func(event string, data []byte)
	// Idle is the longest wait for the reply to begin and for each further byte; 0 is no limit.
	Idle    time.Duration
	Request []option.RequestOption
}

// Completion is one whole message from the model.
type Completion struct {
	Text, Reasoning string
	ReasoningField  string // the name under which the server sent Reasoning
	Calls           []Call
	Finish          string // the finish_reason
	Usage           runtime.Usage
}

// Call is a tool call as the model wrote it: ID may be empty, and Arguments need not be JSON.
type Call struct{ ID, Name, Arguments string }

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
// params is an [openai.ChatCompletionNewParams], or its JSON as a []byte. Beside an error, which
// [Endpoint.Explain] can word, it returns what had arrived. It never retries.
func Stream[P openai.ChatCompletionNewParams | []byte](ctx context.Context, client *openai.Client, params P, opts StreamOptions) (Completion, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	idle := cmp.Or(opts.Idle, time.Duration(1<<63-1))
	timer := time.AfterFunc(idle, func() { cancel(ErrIdle) })
	defer timer.Stop()

	var res *http.Response
	request := append([]option.RequestOption{option.WithJSONSet("stream", true)}, opts.Request...)
	if err := client.Post(ctx, "chat/completions", params, &res, request...); err != nil {
		return Completion{}, cmp.Or(context.Cause(ctx), err)
	}
	defer res.Body.Close()
	body := res.Body
	res.Body = io.NopCloser(watched{body, func() { timer.Reset(idle) }})

	var message assembly
	frames, done := ssestream.NewDecoder(res), false
	for !done && frames.Next() {
		frame := frames.Event()
		data := strings.TrimSpace(string(frame.Data))
		switch {
		case data == "[DONE]":
			done = true
		case frame.Type == "" || frame.Type == "message" || frame.Type == "error":
			if err := message.add(gjson.Parse(data), opts.Emit); err != nil {
				return message.whole(), err
			}
		case opts.Foreign != nil:
			opts.Foreign(frame.Type, frame.Data)
		}
	}
	switch {
	case done:
		Drain(body, func() { cancel(nil) })
	case message.finish != "":
	case ctx.Err() != nil:
		return message.whole(), context.Cause(ctx)
	case !strings.HasPrefix(res.Header.Get("Content-Type"), "text/event-stream"):
		return message.whole(), ErrNotAPI
	default:
		return message.whole(), cmp.Or(frames.Err(), io.ErrUnexpectedEOF)
	}
	return message.whole(), nil
}

// Drain reads the last bytes of a finished stream, so that its connection can serve again.
// If they do not come promptly it calls abort, which must end the read.
func Drain(body io.Reader, abort func()) {
	defer time.AfterFunc(drainTimeout, abort).Stop()
	_, _ = io.Copy(io.Discard, body)
}

// watched reports every read, since the decoder hides keepalive comments.
type watched struct {
	io.Reader
	onRead func()
}

func (w watched) Read(p []byte) (int, error) {
	defer w.onRead()
	return w.Reader.Read(p)
}

// assembly builds a message from its chunks.
type assembly struct {
	text, reasoning strings.Builder
	reasoningField  string
	calls           []*partialCall
	finish          string
	usage           runtime.Usage
}

type partialCall struct {
	index     int64
	id, name  string
	arguments strings.Builder
}

func (a *assembly) add(chunk gjson.Result, emit func(runtime.Event)) error {
	var choice, problem gjson.Result
	for field, value := range chunk.ForEach {
		switch {
		case value.Type == gjson.Null || value.Type == gjson.False:
		case field.Str == "choices":
			choice = value.Get("0")
		case field.Str == "usage":
			a.usage.Input, a.usage.Output = int(value.Get("prompt_tokens").Int()), int(value.Get("completion_tokens").Int())
		case field.Str == "error":
			problem = value
		}
	}
	var text, thought string
	for field, value := range choice.Get("delta").ForEach {
		switch field.Str {
		case "content", "refusal":
			text += value.Str
		case "reasoning", "reasoning_content": // some servers send the same text as both
			if thought == "" && value.Str != "" {
				thought, a.reasoningField = value.Str, field.Str
			}
		case "tool_calls":
			for _, delta := range value.Array() {
				a.addCall(delta)
			}
		}
	}
	a.reasoning.WriteString(thought)
	a.text.WriteString(text)
	if emit != nil && thought != "" {
		emit(runtime.Thought(thought))
	}
	if emit != nil && text != "" {
		emit(runtime.Text(text))
	}
	a.finish = cmp.Or(choice.Get("finish_reason").Str, a.finish)
	// Hermes describes a cut-off answer as an error too, but the answer is still worth having.
	if a.finish == "error" || problem.Exists() && a.finish != "length" {
		return &ModelError{errorText(problem)}
	}
	return nil
}

// addCall extends the latest call with the delta's index. Some providers give every call the
// same index or none, so a new id also starts a new call.
func (a *assembly) addCall(delta gjson.Result) {
	index, id := delta.Get("index").Int(), delta.Get("id").Str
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
	call.id, call.name = cmp.Or(call.id, id), cmp.Or(call.name, delta.Get("function.name").Str)
	call.arguments.WriteString(delta.Get("function.arguments").String())
}

func (a *assembly) whole() Completion {
	c := Completion{Text: a.text.String(), Reasoning: a.reasoning.String(), ReasoningField: a.reasoningField, Finish: a.finish, Usage: a.usage}
	for _, call := range a.calls {
		c.Calls = append(c.Calls, Call{call.id, call.name, call.arguments.String()})
	}
	return c
}

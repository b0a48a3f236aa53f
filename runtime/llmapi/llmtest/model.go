package llmtest

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/tidwall/gjson"
)

// The names under which a [Script] is asked.
const (
	DefaultModel = "scripted"
	// FastModel is what the model route `fast` leads to.
	FastModel = "scripted-fast"
)

// WarmUp is an input that the model answers without calling the script.
const WarmUp = "llmtest: warm up"

// ContextLength is the size of both models' context. Hermes needs at least 64,000 tokens.
const ContextLength = 128_000

// Model is an OpenAI-compatible API on loopback that answers from a [Script]. It takes any key.
// A user message that directly follows tool results counts as a steer, not as a new turn.
type Model struct {
	// Priced makes the list of models give prices, which come to $0.0125 for a round.
	Priced atomic.Bool

	script Script
	http   *httptest.Server
	calls  atomic.Int64

	mu      sync.Mutex
	prompts []Prompt
	last    string // the body of the latest round's request
}

// StartModel serves script until [Model.Close].
func StartModel(script Script) *Model {
	m := &Model{script: script}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /v1/chat/completions", func(w http.ResponseWriter, r *http.Request) { m.answer(w, r, readBody(r), Usage(1)) })
	mux.HandleFunc("GET /v1/models", func(w http.ResponseWriter, _ *http.Request) {
		var models []Object
		for _, id := range []string{DefaultModel, FastModel} {
			model := Object{"id": id, "object": "model", "context_length": ContextLength}
			if m.Priced.Load() {
				model["pricing"] = Object{"prompt": "0.0001", "completion": "0.00025"}
			}
			models = append(models, model)
		}
		OK(Object{"object": "list", "data": models}).Write(w)
	})
	m.http = httptest.NewServer(mux)
	return m
}

// URL is the API's base, ending in /v1.
func (m *Model) URL() string { return m.http.URL + "/v1" }

// Prompts returns the agent rounds so far, without the side calls that Hermes makes.
func (m *Model) Prompts() []Prompt {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.prompts)
}

// LastRequest returns the JSON of the latest round's request. A script may call it for its own round.
func (m *Model) LastRequest() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.last
}

// Close cuts off replies in progress and stops serving.
func (m *Model) Close() {
	_ = m.http.Config.Close()
	m.http.Close()
}

func (m *Model) answer(w http.ResponseWriter, r *http.Request, body gjson.Result, usage Object) {
	if !body.Exists() {
		Error(http.StatusBadRequest, "", "the body is not JSON").Write(w)
		return
	}
	if problem := unpaired(body.Get("messages").Array()); problem != "" {
		Error(http.StatusBadRequest, "", problem).Write(w)
		return
	}
	prompt, streamed := readPrompt(body), body.Get("stream").Bool()
	reply := Say("ok")
	if strings.Contains(prompt.System, "APPROVE, DENY, or ESCALATE") { // Hermes's judge of dangerous commands
		reply = Say("APPROVE")
	}
	if (streamed || len(prompt.Tools) > 0) && prompt.Input != WarmUp {
		m.mu.Lock()
		m.prompts, m.last = append(m.prompts, prompt), body.Raw
		m.mu.Unlock()
		reply = m.script.Reply(prompt)
	}
	switch {
	case !reply.Await(r.Context()):
	case reply.Status != 0:
		Error(reply.Status, "", reply.ErrorMessage()).Write(w)
	case streamed:
		m.stream(w, r, reply, usage)
	default:
		message := Object{"role": "assistant", "content": strings.Join(reply.Text, "")}
		if len(reply.Calls) > 0 {
			var calls []Object
			for _, c := range reply.Calls {
				calls = append(calls, ToolCall(m.callID(), c.Name, c.Arguments()))
			}
			message["tool_calls"] = calls
		}
		OK(Object{"id": "chatcmpl-scripted", "object": "chat.completion", "model": prompt.Model, "usage": usage,
			"choices": []Object{{"index": 0, "message": message, "finish_reason": reply.FinishReason()}}}).Write(w)
	}
}

func (m *Model) callID() string { return fmt.Sprintf("call_%d", m.calls.Add(1)) }

// FinishReason is the finish_reason of the message.
func (r Reply) FinishReason() string {
	if len(r.Calls) > 0 {
		return "tool_calls"
	}
	if r.CutOff {
		return "length"
	}
	return "stop"
}

func (m *Model) stream(w http.ResponseWriter, r *http.Request, reply Reply, usage Object) {
	w.Header().Set("Content-Type", "text/event-stream")
	send := func(frame string) {
		_, _ = io.WriteString(w, frame)
		if reply.Gap > 0 {
			_ = http.NewResponseController(w).Flush()
		}
	}
	send(Chunk(Object{"role": "assistant", "content": nil}, "", nil))
	if reply.Reasoning != "" {
		send(Chunk(Object{"reasoning_content": reply.Reasoning}, "", nil))
	}
	if reply.Stream(r.Context(), func(delta string) { send(textChunk(delta)) }) < len(reply.Text) {
		return
	}
	for i, c := range reply.Calls {
		// Arguments come in pieces, as they do from real providers.
		args := []rune(c.Arguments())
		head := ToolCall(m.callID(), c.Name, string(args[:len(args)/2]))
		head["index"] = i
		send(Chunk(Object{"tool_calls": []Object{head}}, "", nil))
		send(Chunk(Object{"tool_calls": []Object{{"index": i, "function": Object{"arguments": string(args[len(args)/2:])}}}}, "", nil))
	}
	send(Chunk(Object{}, reply.FinishReason(), nil))
	if reply.InputTokens > 0 {
		usage["prompt_tokens"], usage["total_tokens"] = reply.InputTokens, reply.InputTokens+OutputTokens
	}
	send(Chunk(nil, "", Object{"choices": []Object{}, "usage": usage}))
	send(lastChunk)
}

// unpaired describes a tool call without a result or a result without a call, which providers refuse.
func unpaired(messages []gjson.Result) string {
	var open []string
	for _, m := range messages {
		if m.Get("role").Str == "tool" {
			i := slices.Index(open, m.Get("tool_call_id").Str)
			if i < 0 {
				return "a tool message answers no tool call"
			}
			open = slices.Delete(open, i, i+1)
			continue
		}
		if len(open) > 0 {
			break
		}
		for _, id := range m.Get("tool_calls.#.id").Array() {
			open = append(open, id.Str)
		}
	}
	if len(open) > 0 {
		return "tool call " + open[0] + " has no result"
	}
	return ""
}

func readPrompt(body gjson.Result) Prompt {
	p := Prompt{Model: body.Get("model").Str, Bytes: len(body.Raw)}
	for _, name := range body.Get("tools.#.function.name").Array() {
		p.Tools = append(p.Tools, name.Str)
	}
	var system []string
	var all []Message
	afterTool := false
	for _, m := range body.Get("messages").Array() {
		role := m.Get("role").Str
		text, images := SplitContent(m.Get("content"))
		switch {
		case role == "system" || role == "developer":
			system = append(system, text)
			continue
		case role == "assistant":
			p.Round++
			afterTool = false
		case role == "tool":
			p.ToolResults = append(p.ToolResults, text)
			afterTool = true
		case afterTool:
			p.Steers = append(p.Steers, text)
		default:
			p.History, p.Input, p.Images = slices.Clip(all), text, images
			p.Round, p.ToolResults, p.Steers = 0, nil, nil
		}
		all = append(all, Message{role, text})
	}
	p.System = strings.Join(system, "\n\n")
	return p
}

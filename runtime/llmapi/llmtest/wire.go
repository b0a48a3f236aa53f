package llmtest

import (
	"maps"
	"net/http"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"buzz-hermes-acp/runtime/textutil"
)

// Object is a JSON object that a fake sends.
type Object = map[string]any

// Encode returns v as JSON, and panics if it cannot.
func Encode(v any) string {
	data, err := textutil.JSON(v)
	if err != nil {
		panic("llmtest: " + err.Error())
	}
	return string(data)
}

// Response is a whole JSON reply.
type Response struct {
	Status int
	Body   any
}

// OK is a successful reply.
func OK(body any) Response { return Response{http.StatusOK, body} }

// Error is a failure in OpenAI's envelope.
func Error(status int, code, message string) Response {
	return Response{status, Object{"error": Object{"message": message, "type": "invalid_request_error", "param": nil, "code": OrNull(code)}}}
}

// Write sends the reply.
func (r Response) Write(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "application/json; charset=utf-8")
	w.WriteHeader(r.Status)
	_, _ = w.Write([]byte(Encode(r.Body)))
}

// OrNull makes an empty string null.
func OrNull(s string) any {
	if s == "" {
		return nil
	}
	return s
}

// SplitContent splits a message's content, which is a string or a list of parts.
func SplitContent(v gjson.Result) (text string, images []string) {
	if !v.IsArray() {
		return v.Str, nil
	}
	var texts []string
	for _, part := range v.Array() {
		switch part.Get("type").Str {
		case "text":
			texts = append(texts, part.Get("text").Str)
		case "image_url":
			images = append(images, part.Get("image_url.url").Str)
		}
	}
	return strings.Join(texts, "\n"), images
}

// Chunk is one frame of a streamed chat completion.
func Chunk(delta Object, finish string, extra Object) string {
	c := Object{"id": "chatcmpl-scripted", "object": "chat.completion.chunk", "created": time.Now().Unix(), "model": DefaultModel,
		"choices": []Object{{"index": 0, "delta": delta, "finish_reason": OrNull(finish)}}}
	maps.Copy(c, extra)
	return "data: " + Encode(c) + "\n\n"
}

// textChunk is [Chunk] for text alone, and cheap enough for benchmarks.
func textChunk(text string) string {
	return `data: {"id":"chatcmpl-scripted","object":"chat.completion.chunk","created":1,"model":"` + DefaultModel +
		`","choices":[{"index":0,"delta":{"content":` + Quote(text) + `},"finish_reason":null}]}` + "\n\n"
}

// lastChunk ends a stream.
const lastChunk = "data: [DONE]\n\n"

// Usage is what that many model rounds have used.
func Usage(rounds int) Object {
	return Object{"prompt_tokens": rounds * InputTokens, "completion_tokens": rounds * OutputTokens,
		"total_tokens": rounds * (InputTokens + OutputTokens)}
}

// Quote returns s as a JSON string.
func Quote(s string) string { return string(gjson.AppendJSONString(nil, s)) }

// ToolCall is a call as a message holds it.
func ToolCall(id, name, arguments string) Object {
	return Object{"id": id, "type": "function", "function": Object{"name": name, "arguments": arguments}}
}

// Arguments returns the call's arguments as JSON.
func (c Call) Arguments() string {
	if c.Args == nil {
		return "{}"
	}
	return Encode(c.Args)
}

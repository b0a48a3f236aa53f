package hermestest

import (
	"encoding/json"
	"maps"
	"net/http"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// object is a JSON object on its way out.
type object = map[string]any

func encode(v any) string {
	var out strings.Builder
	enc := json.NewEncoder(&out)
	enc.SetEscapeHTML(false)
	if err := enc.Encode(v); err != nil {
		panic("hermestest: " + err.Error())
	}
	return strings.TrimSuffix(out.String(), "\n")
}

// response is a whole JSON reply, built under the server's lock and written outside it.
type response struct {
	status int
	body   any
}

func ok(body any) response { return response{http.StatusOK, body} }

func refuse(status int, code, message string) response {
	return response{status, object{"error": object{"message": message, "type": "invalid_request_error", "param": nil, "code": orNull(code)}}}
}

func (r response) write(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "application/json; charset=utf-8")
	w.WriteHeader(r.status)
	_, _ = w.Write([]byte(encode(r.body)))
}

func orNull(s string) any {
	if s == "" {
		return nil
	}
	return s
}

func now() float64 { return float64(time.Now().UnixMicro()) / 1e6 }

// content splits a message's content, which is a string or a list of parts.
func content(v gjson.Result) (text string, images []string) {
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

// chunk is one frame of a streamed chat completion.
func chunk(delta object, finish string, extra object) string {
	c := object{"id": "chatcmpl-scripted", "object": "chat.completion.chunk", "created": time.Now().Unix(), "model": DefaultModel,
		"choices": []object{{"index": 0, "delta": delta, "finish_reason": orNull(finish)}}}
	maps.Copy(c, extra)
	return "data: " + encode(c) + "\n\n"
}

// textChunk is [chunk] for text alone, and cheap enough for benchmarks.
func textChunk(text string) string {
	return `data: {"id":"chatcmpl-scripted","object":"chat.completion.chunk","created":1,"model":"` + DefaultModel +
		`","choices":[{"index":0,"delta":{"content":` + quote(text) + `},"finish_reason":null}]}` + "\n\n"
}

const lastChunk = "data: [DONE]\n\n"

func chatUsage(rounds int) object {
	return object{"prompt_tokens": rounds * InputTokens, "completion_tokens": rounds * OutputTokens,
		"total_tokens": rounds * (InputTokens + OutputTokens)}
}

func quote(s string) string { return string(gjson.AppendJSONString(nil, s)) }

func toolCall(id, name, arguments string) object {
	return object{"id": id, "type": "function", "function": object{"name": name, "arguments": arguments}}
}

func (c Call) arguments() string {
	if c.Args == nil {
		return "{}"
	}
	return encode(c.Args)
}

func (c Call) text(arg string) string {
	s, _ := c.Args[arg].(string)
	return s
}

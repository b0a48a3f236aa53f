package llmapi

import (
	"cmp"
	"encoding/base64"
	"encoding/json"

	"github.com/openai/openai-go/v3"
	"github.com/tidwall/gjson"

	"buzz-hermes-acp/runtime"
)

// chunk is one frame of a streamed chat completion.
type chunk struct {
	Choices []choice                `json:"choices"`
	Usage   *openai.CompletionUsage `json:"usage"`
	Error   apiError                `json:"error"`
}

type choice struct {
	Delta struct {
		Content string `json:"content"`
		Refusal string `json:"refusal"`
		// Providers disagree on the name of the reasoning, and some send the same text under both.
		Reasoning        reasoningText     `json:"reasoning"`
		ReasoningContent reasoningText     `json:"reasoning_content"`
		ReasoningDetails []json.RawMessage `json:"reasoning_details"`
		ToolCalls        []FunctionCall    `json:"tool_calls"`
	} `json:"delta"`
	FinishReason string `json:"finish_reason"`
}

// reasoning returns the delta's reasoning, and the first name under which the server sent it.
func (c *choice) reasoning() (text, field string) {
	short, long := c.Delta.Reasoning, c.Delta.ReasoningContent
	switch {
	case short.text != "" && (long.text == "" || short.offset < long.offset):
		return short.text, "reasoning"
	case long.text != "":
		return long.text, "reasoning_content"
	}
	return "", ""
}

// reasoningText is a string, with its position in the chunk.
type reasoningText struct {
	text   string
	offset int
}

func (r *reasoningText) DecodeField(value gjson.Result) { *r = reasoningText{value.Str, value.Index} }

// FunctionCall is a tool call in a message, or a piece of one in a stream.
type FunctionCall struct {
	Index    int64  `json:"index"`
	ID       string `json:"id"`
	Function struct {
		Name      string `json:"name"`
		Arguments Text   `json:"arguments"` // some providers send an object and not its text
	} `json:"function"`
	Extra Text `json:"extra_content"`
}

// Text is a JSON string, or the source of any other value. Null is empty.
type Text string

// DecodeField implements [FieldDecoder].
func (t *Text) DecodeField(value gjson.Result) { *t = Text(value.String()) }

// apiError is the `error` of a reply or a chunk, which is an object or only a message.
type apiError struct {
	set           bool // there is an error: the value is neither null nor false
	code, message string
}

func (e *apiError) DecodeField(value gjson.Result) {
	var object struct {
		Code    string `json:"code"`
		Message string `json:"message"`
	}
	DecodeValue(value, &object)
	set := value.Type != gjson.Null && value.Type != gjson.False
	*e = apiError{set: set, code: object.Code, message: cmp.Or(value.Str, object.Message)}
}

// decodeErrorBody reads the body of a failed request. Some providers wrap the usual envelope in a
// list, and some leave it out. Anything that is not JSON, such as a proxy's page, gives nothing.
func decodeErrorBody(body string) (bare apiError) {
	if !gjson.Valid(body) {
		return apiError{}
	}
	var envelopes []struct {
		Error apiError `json:"error"`
	}
	Decode(body, &envelopes)
	if len(envelopes) > 0 && envelopes[0].Error.set {
		return envelopes[0].Error
	}
	Decode(body, &bare)
	return bare
}

// UserMessage returns the input as a chat message: plain text, or parts if it has images.
func UserMessage(in runtime.Input) openai.ChatCompletionMessageParamUnion {
	if len(in.Images) == 0 {
		return openai.UserMessage(in.Text)
	}
	var parts []openai.ChatCompletionContentPartUnionParam
	if in.Text != "" {
		parts = append(parts, openai.TextContentPart(in.Text))
	}
	for _, image := range in.Images {
		address := "data:" + image.MIME + ";base64," + base64.StdEncoding.EncodeToString(image.Data)
		parts = append(parts, openai.ImageContentPart(openai.ChatCompletionContentPartImageImageURLParam{URL: address}))
	}
	return openai.UserMessage(parts)
}

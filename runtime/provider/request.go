package provider

import (
	"cmp"
	"encoding/base64"
	"slices"
	"strings"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/packages/param"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/tools"
)

const (
	forgotten = "The start of this conversation has been left out to save space."
	// unanswered closes a turn that has no answer, since some providers insist that roles alternate.
	unanswered = "[This turn ended without an answer.]"
)

// request is what the next round sends.
func (r *run) request() openai.ChatCompletionNewParams {
	turns := fit(append(slices.Clip(r.past), r.current))
	system := strings.TrimSpace(r.backend.opts.Instruction + "\n\n" + r.req.Instructions)
	if r.earlier || len(turns) <= len(r.past) {
		system += "\n\n" + forgotten
	}
	c := conversation{model: r.model, ids: map[string]bool{}}
	c.add(openai.SystemMessage(system))
	for _, t := range turns[:len(turns)-1] {
		c.addEntries(t)
		if last := t[len(t)-1]; last.Role != roleModel || last.Calls != nil {
			c.add(openai.AssistantMessage(unanswered))
		}
	}
	c.add(inputMessage(r.req.Input))
	c.addEntries(turns[len(turns)-1][1:])
	return openai.ChatCompletionNewParams{
		Model: r.model, Messages: c.messages, Tools: r.tools.params,
		StreamOptions: openai.ChatCompletionStreamOptionsParam{IncludeUsage: openai.Bool(true)},
	}
}

func inputMessage(in runtime.Input) openai.ChatCompletionMessageParamUnion {
	if len(in.Images) == 0 {
		return openai.UserMessage(in.Text)
	}
	var parts []openai.ChatCompletionContentPartUnionParam
	if in.Text != "" {
		parts = append(parts, openai.TextContentPart(in.Text))
	}
	for _, image := range in.Images {
		url := "data:" + image.MIME + ";base64," + base64.StdEncoding.EncodeToString(image.Data)
		parts = append(parts, openai.ImageContentPart(openai.ChatCompletionContentPartImageImageURLParam{URL: url}))
	}
	return openai.UserMessage(parts)
}

// conversation turns entries into messages that every provider accepts, whatever the model wrote:
// one that it refused would fail each later turn of the session too.
type conversation struct {
	model    string
	messages []openai.ChatCompletionMessageParamUnion
	ids      map[string]bool // of the calls so far
}

func (c *conversation) add(messages ...openai.ChatCompletionMessageParamUnion) {
	c.messages = append(c.messages, messages...)
}

func (c *conversation) addEntries(entries []entry) {
	const empty = "[nothing]"
	for _, e := range entries {
		switch {
		case e.Role != roleModel:
			c.add(openai.UserMessage(cmp.Or(strings.TrimSpace(e.described()), empty)))
		case e.Calls == nil:
			c.add(openai.AssistantMessage(cmp.Or(strings.TrimSpace(e.Text), empty)))
		default:
			c.addCalls(e)
		}
	}
}

func (c *conversation) addCalls(e entry) {
	var message openai.ChatCompletionAssistantMessageParam
	if strings.TrimSpace(e.Text) != "" {
		message.Content.OfString = param.NewOpt(e.Text)
	}
	// A thinking model may require the reasoning behind its calls, and another may refuse it.
	if e.ReasoningField != "" && e.Model == c.model {
		message.SetExtraFields(map[string]any{e.ReasoningField: e.Reasoning})
	}
	c.add(openai.ChatCompletionMessageParamUnion{OfAssistant: &message})
	for _, x := range e.Calls {
		id := x.WireID
		if id == "" || c.ids[id] {
			id = x.ID
		}
		c.ids[id] = true
		message.ToolCalls = append(message.ToolCalls, openai.ChatCompletionMessageToolCallUnionParam{
			OfFunction: &openai.ChatCompletionMessageFunctionToolCallParam{ID: id, Function: openai.ChatCompletionMessageFunctionToolCallFunctionParam{
				Name: tools.SafeName(x.Name), Arguments: cmp.Or(string(x.object()), "{}"),
			}},
		})
		c.add(openai.ToolMessage(cmp.Or(x.Output, "[no output]"), id))
	}
}

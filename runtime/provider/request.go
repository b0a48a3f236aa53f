package provider

import (
	"cmp"
	"slices"
	"strings"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/packages/param"

	"buzz-hermes-acp/runtime/llmapi"
	"buzz-hermes-acp/tools"
)

const (
	truncatedNote = "The start of this conversation has been left out to save space."
	// noAnswerNote closes a turn that has no answer, since some providers insist that roles alternate.
	noAnswerNote = "[This turn ended without an answer.]"
)

// turns returns the turns of the next request, which end with the current one.
func (r *run) turns() []turnEntries {
	turns := append(slices.Clip(r.past), r.current)
	if r.earlier || totalSize(turns) > r.room {
		turns = fromMark(turns, r.room)
	}
	return fit(turns, r.room)
}

func (r *run) instructions() string {
	return strings.TrimSpace(r.backend.opts.Instruction + "\n\n" + r.req.Instructions)
}

// request builds the request for the next round.
func (r *run) request() openai.ChatCompletionNewParams {
	turns, system := r.turns(), r.instructions()
	if r.earlier || len(turns) <= len(r.past) {
		system += "\n\n" + truncatedNote
	}
	c := messageBuilder{model: r.model, ids: map[string]bool{}}
	c.add(openai.SystemMessage(system))
	for _, t := range turns[:len(turns)-1] {
		c.addEntries(t)
		if last := t[len(t)-1]; last.Role != roleModel || last.Calls != nil {
			c.add(openai.AssistantMessage(noAnswerNote))
		}
	}
	c.add(llmapi.UserMessage(r.req.Input))
	c.addEntries(turns[len(turns)-1][1:])
	request := openai.ChatCompletionNewParams{
		Model: r.model, Messages: c.messages,
		StreamOptions: openai.ChatCompletionStreamOptionsParam{IncludeUsage: openai.Bool(true)},
	}
	if !r.quirks.noTools {
		request.Tools = r.tools.params
	}
	if r.quirks.noReasoning {
		request.ReasoningEffort = openai.ReasoningEffortNone
	}
	return request
}

// messageBuilder turns entries into messages that every provider accepts, whatever the model wrote.
// A message that the provider refused would make every later turn of the session fail too.
type messageBuilder struct {
	model    string
	messages []openai.ChatCompletionMessageParamUnion
	ids      map[string]bool // of the calls so far
}

func (c *messageBuilder) add(messages ...openai.ChatCompletionMessageParamUnion) {
	c.messages = append(c.messages, messages...)
}

func (c *messageBuilder) addEntries(entries []entry) {
	const empty = "[nothing]"
	for _, e := range entries {
		switch {
		case e.Role != roleModel:
			c.add(openai.UserMessage(cmp.Or(strings.TrimSpace(e.textWithImageMarks()), empty)))
		case e.Calls == nil:
			c.add(openai.AssistantMessage(cmp.Or(strings.TrimSpace(e.Text), empty)))
		default:
			c.addCalls(e)
		}
	}
}

func (c *messageBuilder) addCalls(e entry) {
	var message openai.ChatCompletionAssistantMessageParam
	if strings.TrimSpace(e.Text) != "" {
		message.Content.OfString = param.NewOpt(e.Text)
	}
	// A thinking model may require the reasoning behind its calls, and another may refuse it.
	switch {
	case e.Model != c.model:
	case e.ReasoningDetails != nil:
		message.SetExtraFields(map[string]any{"reasoning_details": e.ReasoningDetails})
	case e.ReasoningField != "":
		message.SetExtraFields(map[string]any{e.ReasoningField: e.Reasoning})
	}
	c.add(openai.ChatCompletionMessageParamUnion{OfAssistant: &message})
	for _, call := range e.Calls {
		id := call.WireID
		if id == "" || c.ids[id] {
			id = call.ID
		}
		c.ids[id] = true
		wire := openai.ChatCompletionMessageFunctionToolCallParam{ID: id, Function: openai.ChatCompletionMessageFunctionToolCallFunctionParam{
			Name: tools.SafeName(call.Name), Arguments: cmp.Or(string(call.argsObject()), "{}"),
		}}
		if call.Extra != nil && e.Model == c.model {
			wire.SetExtraFields(map[string]any{"extra_content": call.Extra})
		}
		message.ToolCalls = append(message.ToolCalls, openai.ChatCompletionMessageToolCallUnionParam{OfFunction: &wire})
		c.add(openai.ToolMessage(cmp.Or(call.Output, "[no output]"), id))
	}
}

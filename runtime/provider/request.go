package provider

import (
	"cmp"
	"slices"
	"strings"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/packages/param"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/llmapi"
	"buzz-hermes-acp/tools"
)

const (
	truncatedNote = "The start of this conversation has been left out to save space."
	// noAnswerNote closes a turn that has no answer, since some providers insist that roles alternate.
	noAnswerNote = "[This turn ended without an answer.]"
)

// requestBuilder builds the requests of one turn, each with as much of the conversation as fits the
// model's context. It does no I/O. Its methods are passed the turn's own entries so far, as current.
type requestBuilder struct {
	model        string
	window       window
	quirks       quirks
	instructions string
	input        runtime.Input
	tools        toolset

	past    []turnEntries
	earlier bool // there are turns before past
	// room is the bytes of conversation in a request. It shrinks when one proves too long.
	// knownRoom is the last that it shrank to because of a request's length, or 0.
	room, knownRoom int
	// suspects are the earlier prompts that were left out after a failure.
	suspects []entry
}

// turns returns the turns of the next request, which end with the current one.
func (b *requestBuilder) turns(current turnEntries) []turnEntries {
	turns := append(slices.Clip(b.past), current)
	if b.earlier || totalSize(turns) > b.room {
		turns = fromMark(turns, b.room)
	}
	return fit(turns, b.room)
}

// build returns the request for the next round.
func (b *requestBuilder) build(current turnEntries) openai.ChatCompletionNewParams {
	turns, system := b.turns(current), b.instructions
	if b.earlier || len(turns) <= len(b.past) {
		system += "\n\n" + truncatedNote
	}
	c := messageBuilder{model: b.model, ids: map[string]bool{}}
	c.add(openai.SystemMessage(system))
	for _, t := range turns[:len(turns)-1] {
		c.addEntries(t)
		if last := t[len(t)-1]; last.Role != roleModel || last.Calls != nil {
			c.add(openai.AssistantMessage(noAnswerNote))
		}
	}
	c.add(llmapi.UserMessage(b.input))
	c.addEntries(turns[len(turns)-1][1:])
	request := openai.ChatCompletionNewParams{
		Model: b.model, Messages: c.messages,
		StreamOptions: openai.ChatCompletionStreamOptionsParam{IncludeUsage: openai.Bool(true)},
	}
	if !b.quirks.noTools {
		request.Tools = b.tools.params
	}
	if b.quirks.noReasoning {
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

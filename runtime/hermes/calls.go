package hermes

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/llmapi"
	"buzz-hermes-acp/runtime/textutil"
)

// maxOutput is as much of a tool's result as a person would scroll through.
const maxOutput = 64 << 10

// recordedCall is a tool call as the transcript has it.
type recordedCall struct {
	id, name, args string
	result         string
	answered       bool
	roundEndedAt   float64   // the time of the model's next message, by Hermes's clock; 0 if there is none yet
	live           *liveCall // the same call as the events reported it, once the two are matched
}

// callIndex joins the calls in a series of rows with their results.
type callIndex struct {
	calls      []*recordedCall
	roundStart int // where the calls of the latest assistant row begin
}

func indexCalls(rows []row) []*recordedCall {
	var index callIndex
	for _, r := range rows {
		index.add(r)
	}
	return index.calls
}

func (x *callIndex) latestRound() []*recordedCall { return x.calls[x.roundStart:] }

// add takes the next row. If that is a result, it returns the call to which the result belongs.
func (x *callIndex) add(r row) *recordedCall {
	switch r.Role {
	case roleTool:
		// Only the latest calls are searched, as some providers use the same ids in every round.
		for _, c := range x.latestRound() {
			if !c.answered && c.id == r.CallID {
				c.result, c.answered = r.text(), true
				return c
			}
		}
	case roleAssistant:
		for _, c := range x.latestRound() {
			c.roundEndedAt = r.At
		}
		x.roundStart = len(x.calls)
	}
	for _, c := range r.Calls {
		x.calls = append(x.calls, newRecordedCall(c))
	}
	return nil
}

// newRecordedCall gives a call through [bridgeTool] the name and arguments of the tool that ran, as its
// events have them. A batch of several has one result, and stays one call.
func newRecordedCall(c llmapi.FunctionCall) *recordedCall {
	call := &recordedCall{id: c.ID, name: c.Function.Name, args: string(c.Function.Arguments)}
	if call.name != bridgeTool {
		return call
	}
	args := decodeFirst[bridgeArguments](call.args)
	if len(args.Calls) == 1 {
		args.bridgedCall = args.Calls[0]
	}
	if args.Name != "" {
		call.name, call.args = args.Name, string(args.Arguments)
	}
	return call
}

func (r toolResult) failed() bool {
	if r.ExitCode != nil {
		return *r.ExitCode != 0
	}
	return r.Error != "" || r.Success != nil && !*r.Success
}

// outcome returns the readable part of the result, and the call's status if nothing more is recorded.
func (c *recordedCall) outcome() (output string, status runtime.Status) {
	content := withoutWarning(c.result)
	result := decodeToolResult(content)
	output = cmp.Or(result.Error, content)
	if text := cmp.Or(result.Output, result.Content, result.Diff, result.MCPText); text != nil {
		output = strings.Trim(*text+"\n"+result.Error, "\n")
	}
	if !c.answered || c.skipped() || result.failed() {
		return output, runtime.Failed
	}
	return output, runtime.Done
}

// finalEvent describes a call for which nothing more will be recorded.
func (c *recordedCall) finalEvent(id string) runtime.ToolCall {
	event := runtime.ToolCall{ID: id}
	if !c.answered {
		event.Status = runtime.Failed
	}
	return c.describe(event)
}

// describe adds what the transcript knows to event.
func (c *recordedCall) describe(event runtime.ToolCall) runtime.ToolCall {
	args := decodeFirst[toolArguments](c.args)
	event.Name, event.Kind = c.name, llmapi.ToolKind(c.name)
	subject := cmp.Or(args.Command, args.Query, args.Pattern, args.Path, args.URL, args.Name, args.Code)
	if subject != "" || event.Title == "" {
		event.Title, event.Subject = llmapi.ToolTitle(c.name, subject), subject
	}
	if raw := json.RawMessage(c.args); json.Valid(raw) {
		event.Args = raw
	}
	if c.answered {
		output, status := c.outcome()
		event.Output, event.Status = abridge(output, maxOutput), max(event.Status, status)
	}
	if c.name == "write_file" && event.Status == runtime.Done { // its result has only a count of bytes
		event.Output = abridge(args.Content, maxOutput)
	}
	return event
}

// plan reads the result of the todo tool, which is the whole list even when the call changed a part.
func (c *recordedCall) plan() (runtime.Plan, bool) {
	if !isPlanTool(c.name) {
		return nil, false
	}
	todos := decodeToolResult(c.result).Todos
	if todos == nil {
		return nil, false
	}
	plan := runtime.Plan{}
	for _, todo := range *todos {
		step := runtime.PlanStep{Content: todo.Content}
		switch todo.Status {
		case todoCancelled:
			continue
		case todoInProgress:
			step.Status = runtime.Running
		case todoCompleted:
			step.Status = runtime.Done
		}
		plan = append(plan, step)
	}
	return plan, true
}

// abridge keeps at most limit bytes of text, and says how many it has left out.
func abridge(text string, limit int) string {
	head, rest := textutil.Cut(text, limit)
	if rest == "" {
		return text
	}
	return fmt.Sprintf("%s… [%d more bytes]", head, len(rest))
}

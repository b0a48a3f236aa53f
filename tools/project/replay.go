package project

import (
	"strings"

	"github.com/tidwall/gjson"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/secret"
	"buzz-hermes-acp/runtime/textutil"
)

var anyToken = textutil.Pattern(tokenPrefix + `[0-9a-f]{24}`)

// Replayed returns an event of a stored conversation as the user saw it at the time, as far as the backend has kept that.
// The receiver is nil if the session has no project.
func (p *Project) Replayed(event runtime.Event) runtime.Event {
	call, isCall := event.(runtime.ToolCall)
	if !isCall {
		return event
	}
	if def, ours := definitionOf(call.Name); ours {
		call.Subject = mainArgument(call.Args)
		call = withOutcome(def.describe(call))
	} else if p != nil && !p.route.Direct && !p.sharesDisk() {
		call, _ = markHostCall(call)
	}
	// A model may have given its token to some other tool.
	call.Args = anyToken().ReplaceAll(call.Args, []byte(secret.Placeholder))
	call.Title, call.Output = anyToken().ReplaceAllString(call.Title, secret.Placeholder), anyToken().ReplaceAllString(call.Output, secret.Placeholder)
	return call
}

// withOutcome reads from the model's result whether a call failed, which Hermes is not told.
func withOutcome(call runtime.ToolCall) runtime.ToolCall {
	if strings.HasPrefix(call.Output, `{"status":"error",`) {
		call.Status, call.Output = runtime.Failed, gjson.Get(call.Output, "message").Str
	}
	switch {
	case call.Name == runTool && gjson.GetBytes(call.Args, waitArgument).Bool():
		call.Kind, call.Title = runtime.ToolOther, waitTitle
	case call.Name == runTool && !strings.HasPrefix(call.Output, succeeded) && !strings.HasPrefix(call.Output, notFinished):
		call.Status = runtime.Failed
	}
	if call.Status == runtime.Failed && strings.Contains(call.Output, errDeclined.Error()) {
		call.Output = forUser(errDeclined)
	}
	return call
}

package provider

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"

	"github.com/openai/openai-go/v3"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/llmapi"
	"buzz-hermes-acp/runtime/panics"
	"buzz-hermes-acp/runtime/textutil"
	"buzz-hermes-acp/tools"
)

const (
	// maxResult holds the longest skill, and leaves half of the budget for the conversation.
	maxResult = budget / 2
	// maxCalls bounds the work that one message of a model can ask for.
	maxCalls = 32
	// maxQuoted is how many characters of bad arguments are quoted back to the model.
	maxQuoted = 240
	// maxToolsError is how many characters of the reason for missing tools the user is shown.
	maxToolsError = 480

	notRun      = "This call was not run, because the turn was interrupted."
	interrupted = "The turn was interrupted during this call, which may or may not have taken effect."
)

// toolset is the tools of one turn.
type toolset struct {
	byName map[string]runtime.Tool
	params []openai.ChatCompletionToolUnionParam
	size   int // about the bytes that params take in a request
}

func (s *toolset) add(t runtime.Tool) {
	if s.byName[t.Name()] != nil {
		return
	}
	s.byName[t.Name()] = t
	function := openai.FunctionDefinitionParam{Name: t.Name(), Description: openai.String(t.Description())}
	function.SetExtraFields(map[string]any{"parameters": t.Schema()})
	s.params = append(s.params, openai.ChatCompletionFunctionTool(function))
	s.size += 2*overhead + len(t.Name()) + len(t.Description()) + len(t.Schema())
}

// toolRunner runs the tool calls of one turn, after asking for any approval that they need.
type toolRunner struct {
	tools     toolset
	recorder  *recorder
	obs       runtime.Observer
	inbox     *inbox
	isPausing func() bool
	mask      func(string) string
	log       *slog.Logger
}

// gatherTools collects the turn's tools. If some are missing it tells the user, and goes on with the rest.
func (r *toolRunner) gatherTools(ctx context.Context, builtIn []*tools.Tool, toolbox runtime.Toolbox) {
	r.tools.byName = map[string]runtime.Tool{}
	for _, t := range builtIn {
		r.tools.add(t)
	}
	if toolbox == nil {
		return
	}
	extra, err := toolbox(ctx)
	if err != nil && ctx.Err() == nil {
		r.log.Warn("some tools are missing", "err", err)
		r.obs.Emit(runtime.Notice("Some tools are missing: " + textutil.OneLine(r.mask(err.Error()), maxToolsError)))
	}
	for _, t := range extra {
		r.tools.add(t)
	}
}

// runCalls runs a message's calls, in order. It saves the entry before and after each call, so that
// the history is accurate even if the process is killed.
func (r *toolRunner) runCalls(ctx context.Context, message entry, calls []llmapi.Call) error {
	for i, c := range calls {
		call := storedCall{ID: "call_" + rand.Text(), WireID: c.ID, Name: c.Name, Args: r.mask(c.Arguments), Output: errorResult(notRun)}
		call.Extra = maskJSON(c.Extra, r.mask)
		if i >= maxCalls {
			call.Output = errorResult(fmt.Sprintf("This call was not run: one message may make %d calls.", maxCalls))
			r.obs.Emit(call.finished())
		}
		message.Calls = append(message.Calls, call)
	}
	seq, err := r.recorder.add(message) // the recorder shares message.Calls, so it gets the results too
	save := func() error { return r.recorder.history.update(seq, message) }
	for i := 0; i < min(len(calls), maxCalls) && err == nil && ctx.Err() == nil; i++ {
		err = r.runCall(ctx, &message.Calls[i], save)
	}
	if err != nil {
		return err
	}
	return ctx.Err()
}

// maskJSON returns JSON that is to be stored and sent back, without secrets, or nil if it is not JSON.
func maskJSON(text string, mask func(string) string) json.RawMessage {
	if masked := json.RawMessage(mask(text)); json.Valid(masked) {
		return masked
	}
	return nil
}

// runCall runs one call and stores its result. It returns only the store's errors: a tool's error goes to the model.
func (r *toolRunner) runCall(ctx context.Context, call *storedCall, save func() error) error {
	if r.hasCorrection() {
		call.Output = errorResult(errCorrected.Error())
		r.obs.Emit(call.finished())
		return save()
	}
	r.obs.Emit(call.event(runtime.Pending))
	var output string
	tool, failure := r.authorize(ctx, *call)
	if failure == nil {
		call.Output = errorResult(interrupted)
		if err := save(); err != nil {
			return err
		}
		r.obs.Emit(call.event(runtime.Running))
		output, failure = callTool(ctx, tool, call.argsObject())
	}
	switch {
	case failure == nil:
		call.Output, call.Success = limitResult(r.mask(output), maxResult), true
	case ctx.Err() == nil: // after a cancel, the stored result already says that the call was interrupted
		call.Output = errorResult(limitResult(r.mask(failure.Error()), maxResult))
	}
	r.obs.Emit(call.finished())
	return save()
}

// hasCorrection reports whether a correction waits, which the model must read before another call begins.
func (r *toolRunner) hasCorrection() bool { return r.isPausing() || r.inbox.hasText() }

// authorize returns the call's tool, if the call is valid and has any approval that it needs.
func (r *toolRunner) authorize(ctx context.Context, call storedCall) (runtime.Tool, error) {
	tool, args := r.tools.byName[call.Name], call.argsObject()
	switch {
	case tool == nil:
		return nil, fmt.Errorf("there is no tool called %.80q", call.Name)
	case args == nil:
		return nil, fmt.Errorf("the arguments are not a valid JSON object: %s", textutil.OneLine(call.Args, maxQuoted))
	case !tool.NeedsApproval():
		return tool, nil
	}
	approval := runtime.Approval{
		CallID: call.ID, Command: call.Name + " " + string(args), Reason: "a call to a tool of an MCP server", Kind: "calls to " + call.Name,
	}
	if !r.inbox.suspend() {
		return nil, errCorrected
	}
	defer r.inbox.resume()
	approved := r.obs.Approve(ctx, approval)
	if !approved && r.isPausing() {
		return nil, errCorrected
	} else if !approved || ctx.Err() != nil {
		return nil, errors.New("the call was not approved, so it was not run; do not try to reach the same end another way")
	}
	return tool, nil
}

// callTool returns as soon as ctx ends, even if the tool ignores it.
func callTool(ctx context.Context, tool runtime.Tool, args json.RawMessage) (string, error) {
	var output string
	done := make(chan error, 1)
	go func() {
		var err error
		output, err = panics.Catch(func() (string, error) { return tool.Call(ctx, args) })
		if crash, ok := errors.AsType[*panics.Error](err); ok { // the model is not shown the stack
			err = fmt.Errorf("%s crashed: %v", tool.Name(), crash.Value)
		}
		done <- err
	}()
	select {
	case err := <-done:
		return output, err
	case <-ctx.Done():
		return "", ctx.Err()
	}
}

func errorResult(message string) string {
	quoted, _ := json.Marshal(message) // a string always encodes
	return `{"status":"error","message":` + string(quoted) + `}`
}

// limitResult cuts a result at limit. Mask it first, because half of a secret is not recognised.
func limitResult(text string, limit int) string {
	kept, rest := textutil.Cut(text, limit)
	if rest == "" {
		return text
	}
	return fmt.Sprintf("%s\n[The result was cut here: this is %d of its %d bytes.]", kept, len(kept), len(text))
}

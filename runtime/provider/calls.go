package provider

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/openai/openai-go/v3"

	"buzz-hermes-acp/runtime"
)

const (
	// maxResult holds the longest skill, and leaves half of the budget for the conversation.
	maxResult = budget / 2
	// maxCalls bounds the work that one message of a model can ask for.
	maxCalls = 32

	notRun      = "This call was not run, because the turn was interrupted."
	interrupted = "The turn was interrupted during this call, which may or may not have taken effect."
)

// toolset is the tools of one turn.
type toolset struct {
	byName map[string]runtime.Tool
	params []openai.ChatCompletionToolUnionParam
}

func (s *toolset) add(t runtime.Tool) {
	if s.byName[t.Name()] != nil {
		return
	}
	s.byName[t.Name()] = t
	function := openai.FunctionDefinitionParam{Name: t.Name(), Description: openai.String(t.Description())}
	function.SetExtraFields(map[string]any{"parameters": t.Schema()})
	s.params = append(s.params, openai.ChatCompletionFunctionTool(function))
}

// gatherTools tells the user of tools that are missing, and goes on with the rest.
func (r *run) gatherTools(ctx context.Context) {
	r.tools.byName = map[string]runtime.Tool{}
	for _, t := range r.backend.opts.Tools {
		r.tools.add(t)
	}
	if r.req.Tools == nil {
		return
	}
	extra, err := r.req.Tools(ctx)
	if err != nil && ctx.Err() == nil {
		r.backend.opts.Log.Warn("some tools are missing", "err", err)
		r.obs.Emit(runtime.Notice("Some tools are missing: " + oneLine(r.backend.opts.Mask(err.Error()), 2*maxQuote)))
	}
	for _, t := range extra {
		r.tools.add(t)
	}
}

// useTools answers a message's calls, in order. At every moment the stored entry says truly what
// has become of each, should the process be killed.
func (r *run) useTools(ctx context.Context, said entry, calls []Call) error {
	for i, c := range calls {
		x := exchange{ID: "call_" + rand.Text(), WireID: c.ID, Name: c.Name, Args: r.backend.opts.Mask(c.Arguments), Output: errorResult(notRun)}
		if i >= maxCalls {
			x.Output = errorResult(fmt.Sprintf("This call was not run: one message may make %d calls.", maxCalls))
			r.obs.Emit(x.finished())
		}
		said.Calls = append(said.Calls, x)
	}
	seq, err := r.record(said) // the turn shares said.Calls, and so sees the results
	save := func() error { return r.history.update(seq, said) }
	for i := 0; i < min(len(calls), maxCalls) && err == nil && ctx.Err() == nil; i++ {
		err = r.answer(ctx, &said.Calls[i], save)
	}
	if err != nil {
		return err
	}
	return ctx.Err()
}

// answer gives x its result. Its error is the store's; the tool's own goes to the model.
func (r *run) answer(ctx context.Context, x *exchange, save func() error) error {
	r.obs.Emit(x.event(runtime.Pending))
	var output string
	tool, failure := r.admit(ctx, *x)
	if failure == nil {
		x.Output = errorResult(interrupted)
		if err := save(); err != nil {
			return err
		}
		r.obs.Emit(x.event(runtime.Running))
		output, failure = invoke(ctx, tool, x.object())
	}
	switch mask := r.backend.opts.Mask; {
	case failure == nil:
		x.Output, x.Success = clip(mask(output)), true
	case ctx.Err() == nil: // after a cancel, what is stored already is the truth
		x.Output = errorResult(clip(mask(failure.Error())))
	}
	r.obs.Emit(x.finished())
	return save()
}

// admit returns the tool for a call that may be made.
func (r *run) admit(ctx context.Context, x exchange) (runtime.Tool, error) {
	tool, args := r.tools.byName[x.Name], x.object()
	switch {
	case tool == nil:
		return nil, fmt.Errorf("there is no tool called %.80q", x.Name)
	case args == nil:
		return nil, fmt.Errorf("the arguments are not a valid JSON object: %s", oneLine(x.Args, maxQuote))
	case !tool.NeedsApproval():
		return tool, nil
	}
	approval := runtime.Approval{CallID: x.ID, Command: x.Name + " " + string(args), Reason: "a call to a tool of an MCP server"}
	if !r.obs.Approve(ctx, approval) || ctx.Err() != nil {
		return nil, errors.New("the call was not approved, so it was not run; do not try to reach the same end another way")
	}
	return tool, nil
}

// invoke returns as soon as ctx ends, even if the tool does not heed it.
func invoke(ctx context.Context, tool runtime.Tool, args json.RawMessage) (string, error) {
	var output string
	done := make(chan error, 1)
	go func() {
		defer func() {
			if p := recover(); p != nil {
				done <- fmt.Errorf("%s crashed: %v", tool.Name(), p)
			}
		}()
		var err error
		output, err = tool.Call(ctx, args)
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

// clip must follow masking, which would not recognise half of a secret.
func clip(text string) string {
	if len(text) <= maxResult {
		return text
	}
	kept := strings.ToValidUTF8(text[:maxResult], "")
	return fmt.Sprintf("%s\n[The result was cut here: this is %d of its %d bytes.]", kept, len(kept), len(text))
}

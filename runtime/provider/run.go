package provider

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/llmapi"
	"buzz-hermes-acp/runtime/panics"
	"buzz-hermes-acp/runtime/retry"
	"buzz-hermes-acp/runtime/wait"
)

// maxRetryAfter is the longest Retry-After that we wait for. A longer one is reported to the user.
const maxRetryAfter = 30 * time.Second

// maxTries is how often a busy provider is asked.
const maxTries = 4

// busyPolicy spreads the tries over about two seconds, unless the provider says how long to wait.
var busyPolicy = retry.Policy{First: 400 * time.Millisecond, Longest: maxRetryAfter, Attempts: maxTries, Timeout: func(err error) time.Duration {
	transient := []int{http.StatusTooManyRequests, http.StatusInternalServerError, http.StatusBadGateway, http.StatusServiceUnavailable, llmapi.StatusOverloaded}
	if !slices.Contains(transient, llmapi.Status(err)) || retry.After(err) > maxRetryAfter || blameFor(err) == tooLongRequest {
		return 0
	}
	return math.MaxInt64
}}

// run is one turn in progress: the loop that calls the model, and then its tools, until there is an answer.
// Other goroutines use only cancel, done and inbox.
type run struct {
	id      runtime.RunID
	backend *Backend
	req     runtime.Request
	obs     runtime.Observer

	cancel context.CancelFunc
	done   chan struct{}
	inbox  inbox

	recorder recorder
	requests requestBuilder
	calls    toolRunner
	usage    runtime.Usage
	// steering is text that has been taken from the inbox and is not stored yet.
	steering string
}

func newRun(b *Backend, req runtime.Request, obs runtime.Observer, cancel context.CancelFunc) *run {
	r := &run{id: runtime.RunID("run_" + rand.Text()), backend: b, req: req, obs: obs, cancel: cancel, done: make(chan struct{})}
	r.recorder = recorder{history: b.history(req.Session), run: r.id, log: b.opts.Log}
	r.requests = requestBuilder{instructions: strings.TrimSpace(b.opts.Instruction + "\n\n" + req.Instructions), input: req.Input}
	r.calls = toolRunner{recorder: &r.recorder, obs: obs, inbox: &r.inbox, isPausing: req.IsPausing, mask: b.opts.Mask, log: b.opts.Log}
	return r
}

func (r *run) execute(ctx context.Context) (runtime.Result, error) {
	defer r.cancel()
	stopKeepalives := panics.Start(ctx, r.keepAlive)
	defer stopKeepalives()

	result, err := r.loop(ctx)
	if err != nil {
		result.Unsent = strings.TrimSpace(r.steering + "\n\n" + r.inbox.close())
	}
	if err != nil && ctx.Err() != nil {
		result.Stop, err = runtime.Cancelled, nil
	}
	result.Usage = r.usage
	return result, err
}

// keepAlive emits [runtime.Alive] without checking anything. A run cannot hang, because it waits
// only for a person or for something that has a deadline.
func (r *run) keepAlive(ctx context.Context) {
	for wait.For(ctx, r.backend.opts.Keepalive) {
		r.obs.Emit(runtime.Alive{})
	}
}

// begin finds the turn's model, tools and history, and stores its prompt.
func (r *run) begin(ctx context.Context) (err error) {
	requests := &r.requests
	requests.past, requests.earlier, err = r.recorder.history.recent()
	if err != nil {
		return err
	}
	var modelErr error
	requests.model, requests.window, modelErr = r.backend.chooseModel(ctx, r.req.Model)
	requests.quirks = r.backend.quirksOf(requests.model)
	requests.knownRoom, requests.window.bytesPerToken = lastFit(requests.past, requests.model, requests.window)
	opening := entry{Role: roleUser, Text: r.backend.opts.Mask(r.req.Input.Text), Images: len(r.req.Input.Images)}
	opening.Offset = nextOffset(requests.past, cmp.Or(requests.knownRoom, requests.window.room(0)))
	if _, err := r.recorder.add(opening); err != nil || modelErr != nil {
		return cmp.Or(err, modelErr)
	}
	r.calls.gatherTools(ctx, r.backend.opts.Tools, r.req.Tools)
	requests.tools = r.calls.tools
	requests.room = min(requests.window.room(requests.fixedSize()), cmp.Or(requests.knownRoom, budget))
	return nil
}

func (r *run) loop(ctx context.Context) (runtime.Result, error) {
	if err := r.begin(ctx); err != nil {
		return runtime.Result{}, err
	}
	mask := r.backend.opts.Mask
	for round := range r.backend.opts.MaxRounds {
		if r.req.IsPausing() {
			return r.pause(""), nil
		}
		if round > 0 {
			if err := r.readInbox(); err != nil {
				return runtime.Result{}, err
			}
		}
		calling, endCall := r.untilPaused(ctx)
		reply, err := r.callModel(calling)
		endCall()
		message := entry{Role: roleModel, Model: r.requests.model, Text: mask(reply.Text), Reasoning: mask(reply.Reasoning), ReasoningField: reply.ReasoningField}
		if err != nil && errors.Is(context.Cause(calling), errPaused) {
			return r.pause(message.Text), nil
		} else if err != nil {
			r.recorder.addPartial(message)
			return runtime.Result{}, err
		}
		// Calls in a message that was cut off or filtered may be incomplete, and are not run.
		if len(reply.Calls) == 0 || reply.Stop() != runtime.Completed {
			return r.finish(message, reply.Stop()), nil
		}
		message.ReasoningDetails = maskJSON(string(reply.ReasoningDetails), mask)
		if err := r.calls.runCalls(ctx, message, reply.Calls); err != nil {
			return runtime.Result{}, err
		}
	}
	line := fmt.Sprintf("[stopped: the work reached its limit of %d rounds of tool calls. Ask me to go on, or raise BUZZ_AGENT_MAX_TOOL_ITERATIONS.]",
		r.backend.opts.MaxRounds)
	r.obs.Emit(runtime.Text("\n\n" + line))
	return r.finish(entry{Role: roleModel, Text: line}, runtime.RoundLimit), nil
}

func (r *run) readInbox() error {
	r.steering = r.inbox.take()
	if r.steering == "" {
		return nil
	}
	if _, err := r.recorder.add(entry{Role: roleSteer, Text: r.backend.opts.Mask(r.steering)}); err != nil {
		return err
	}
	r.steering = ""
	return nil
}

// callModel gets one round's message, and sends less of the conversation for as long as the provider
// refuses it. If no earlier turn is to blame, the prompt is marked, so that it fails only this turn.
func (r *run) callModel(ctx context.Context) (llmapi.Completion, error) {
	for {
		reply, err := r.send(ctx)
		if err == nil {
			r.requests.learnDensity(r.recorder.current, reply.Usage.Input)
			r.recorder.markRefused(r.requests.suspects...)
			r.requests.suspects = nil
			return reply, nil
		}
		if r.adapt(err) {
			continue
		}
		if errors.Is(err, errCutOff) { // the server drops earlier turns before it cuts, so sending less cannot help
			return reply, r.failCutOff()
		}
		cause := blameFor(err)
		if llmapi.Status(err) != 0 {
			r.backend.expireListing()
		}
		if reply.Text != "" || reply.Reasoning != "" { // the request was taken, and another would repeat the text
			cause = notTheRequest
		}
		if r.requests.sendLess(r.recorder.current, cause) {
			r.backend.opts.Log.Info("the provider did not take the request; sending less of the conversation", "run", r.id, "room", r.requests.room)
			continue
		}
		if cause >= refusedRequest && r.recorder.current.unanswered() {
			r.recorder.markRefused(r.recorder.current[0])
		}
		return reply, r.backend.explain(err)
	}
}

// failCutOff keeps a prompt that does not fit out of later requests, and returns the turn's error.
func (r *run) failCutOff() error {
	if r.recorder.current.unanswered() {
		r.recorder.markRefused(r.recorder.current[0])
	}
	return runtime.Failf(nil, "The request does not fit the %d tokens of context that Ollama gives this model, and Ollama reads only a part of such a request. "+
		"Send less, or start Ollama with a larger OLLAMA_CONTEXT_LENGTH.", r.requests.window.tokens)
}

// send makes one request. It is repeated only after a failure that comes before any output, so no
// text is emitted twice.
func (r *run) send(ctx context.Context) (llmapi.Completion, error) {
	if r.requests.wouldBeCut() {
		return llmapi.Completion{}, errCutOff
	}
	b, request := r.backend, r.requests.build(r.recorder.current)
	reply, err := retry.Do(ctx, busyPolicy, func() (llmapi.Completion, error) {
		return llmapi.Stream(ctx, b.client, request, llmapi.StreamOptions{Emit: r.obs.Emit, Idle: b.opts.Timeout})
	})
	if used := reply.Usage.Input + reply.Usage.Output; used > 0 {
		r.usage = r.usage.Plus(reply.Usage)
		r.usage.ContextUsed, r.usage.ContextSize = used, r.requests.window.reported()
	}
	if err == nil && r.requests.wasCut(reply) {
		return llmapi.Completion{}, errCutOff
	}
	return reply, err
}

func (r *run) finish(answer entry, stop runtime.StopReason) runtime.Result {
	w := r.requests.window
	answer.End = &runEnd{Run: r.id, Stop: stop, Unsent: r.inbox.close(), Room: r.requests.knownRoom, BytesPerToken: w.bytesPerToken, Window: w.tokens}
	r.recorder.addIfPossible(answer)
	return answer.result()
}

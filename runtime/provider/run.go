package provider

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"

	"buzz-hermes-acp/runtime"
)

const (
	// A provider that is busy is asked maxTries times, over about two seconds unless it names its
	// own pause. A pause beyond maxPause is better reported than sat through.
	maxTries   = 4
	firstPause = 250 * time.Millisecond
	maxPause   = 30 * time.Second
)

// run is one turn in progress. Other goroutines use only cancel, done and inbox.
type run struct {
	id      runtime.RunID
	backend *Backend
	req     runtime.Request
	obs     runtime.Observer
	model   string
	history history

	cancel context.CancelFunc
	done   chan struct{}
	inbox  inbox

	past    []turn
	earlier bool // there are turns before past
	current turn
	tools   toolset
	usage   runtime.Usage
	// steering has left the inbox, and no round has read it yet.
	steering string
}

func newRun(b *Backend, req runtime.Request, obs runtime.Observer, cancel context.CancelFunc) *run {
	return &run{
		id: runtime.RunID("run_" + rand.Text()), backend: b, req: req, obs: obs, model: cmp.Or(req.Model, b.opts.Model),
		history: b.history(req.Session), cancel: cancel, done: make(chan struct{}),
	}
}

func (r *run) play(ctx context.Context) (runtime.Result, error) {
	var pulse sync.WaitGroup
	defer pulse.Wait()
	defer r.cancel()
	pulse.Go(func() { r.keepAlive(ctx) })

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

// keepAlive needs no proof of life: a run waits only for a person, or for something with a deadline.
func (r *run) keepAlive(ctx context.Context) {
	tick := time.NewTicker(r.backend.opts.Keepalive)
	defer tick.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
			r.obs.Emit(runtime.Alive{})
		}
	}
}

func (r *run) loop(ctx context.Context) (_ runtime.Result, err error) {
	mask := r.backend.opts.Mask
	if r.past, r.earlier, err = r.history.recent(); err != nil {
		return runtime.Result{}, err
	}
	if _, err := r.record(entry{Role: roleUser, Text: mask(r.req.Input.Text), Images: len(r.req.Input.Images)}); err != nil {
		return runtime.Result{}, err
	}
	r.gatherTools(ctx)
	for round := range r.backend.opts.MaxRounds {
		if round > 0 {
			if err := r.readInbox(); err != nil {
				return runtime.Result{}, err
			}
		}
		reply, err := r.ask(ctx)
		said := entry{Role: roleModel, Model: r.model, Text: mask(reply.Text), Reasoning: mask(reply.Reasoning), ReasoningField: reply.ReasoningField}
		if err != nil {
			return runtime.Result{}, r.breakOff(said, err)
		}
		// Calls in a message that was cut off or filtered may be incomplete, and are not run.
		if len(reply.Calls) == 0 || reply.Stop() != runtime.Completed {
			return r.finish(said, reply.Stop()), nil
		}
		if err := r.useTools(ctx, said, reply.Calls); err != nil {
			return runtime.Result{}, err
		}
	}
	line := fmt.Sprintf("[stopped: the work reached its limit of %d rounds of tool calls. Ask me to go on, or raise BUZZ_AGENT_MAX_TOOL_ITERATIONS.]",
		r.backend.opts.MaxRounds)
	r.obs.Emit(runtime.Text("\n\n" + line))
	return r.finish(entry{Role: roleModel, Text: line}, runtime.RoundLimit), nil
}

// record adds an entry to the turn and to the store, and returns the number of its row.
func (r *run) record(e entry) (int64, error) {
	r.current = append(r.current, e)
	return r.history.add(e)
}

func (r *run) readInbox() error {
	if r.steering = r.inbox.take(); r.steering == "" {
		return nil
	}
	if _, err := r.record(entry{Role: roleSteer, Text: r.backend.opts.Mask(r.steering)}); err != nil {
		return err
	}
	r.steering = ""
	return nil
}

// ask plays one round. A status precedes all output, so trying again never repeats any.
func (r *run) ask(ctx context.Context) (reply Completion, err error) {
	b, request := r.backend, r.request()
	pauses := &backoff.ExponentialBackOff{InitialInterval: firstPause, Multiplier: 2, RandomizationFactor: 0.2, MaxInterval: maxPause}
	_, _ = backoff.Retry(ctx, func() (none struct{}, _ error) { // the outcome is in reply and err
		reply, err = Stream(ctx, b.client, request, StreamOptions{Emit: r.obs.Emit, Idle: b.opts.Timeout})
		refusal, refused := errors.AsType[*StatusError](err)
		switch {
		case !refused, refusal.RetryAfter > maxPause,
			refusal.Status != http.StatusTooManyRequests && refusal.Status != http.StatusServiceUnavailable:
			return none, nil
		case refusal.RetryAfter > 0:
			return none, &backoff.RetryAfterError{Duration: refusal.RetryAfter}
		}
		return none, err
	}, backoff.WithBackOff(pauses), backoff.WithMaxTries(maxTries))
	if used := reply.Usage.Input + reply.Usage.Output; used > 0 {
		r.usage.Input += reply.Usage.Input
		r.usage.Output += reply.Usage.Output
		r.usage.ContextUsed, r.usage.ContextSize = used, b.window(r.model)
	}
	return reply, b.endpoint.Explain(err)
}

// breakOff remembers the part of a message that the user has seen, and returns the failure.
func (r *run) breakOff(said entry, failure error) error {
	if said.Text != "" {
		said.Text += "\n\n[This answer was cut off.]"
		r.recordIfPossible(said)
	}
	return failure
}

func (r *run) finish(answer entry, stop runtime.StopReason) runtime.Result {
	answer.End = &ending{Run: r.id, Stop: stop, Unsent: r.inbox.close()}
	r.recordIfPossible(answer)
	return answer.result()
}

// recordIfPossible is for a turn's last entry, whose loss matters less than the turn's outcome.
func (r *run) recordIfPossible(e entry) {
	if _, err := r.record(e); err != nil {
		r.backend.opts.Log.Warn("the model's last message is missing from the history", "run", r.id, "err", err)
	}
}

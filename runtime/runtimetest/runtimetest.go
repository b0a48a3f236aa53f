// Package runtimetest has a backend that does no I/O, for tests that run under testing/synctest.
package runtimetest

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/runtime/wait"
	"buzz-hermes-acp/skills"
)

var errDown = runtime.Failf(runtime.ErrUnavailable, "Hermes is not reachable.")

// New returns a runtime over a backend and a store, which logs nothing.
func New(backend runtime.Backend, db *store.Store) *runtime.Runtime {
	return runtime.New(runtime.Options{Backend: backend, Store: db, Skills: skills.Open(""), Keepalive: time.Minute, Log: slog.New(slog.DiscardHandler)})
}

// Run is one run of a [Backend].
type Run struct {
	ID          runtime.RunID
	Request     runtime.Request
	Began, Ends time.Time
	Stopped     bool
	Paused      bool
	Steers      []string
}

// Backend keeps the contract of [runtime.Backend] as a server would: a run goes on when its caller
// detaches, and a request that is sent again starts no second run. Each run answers "answer N".
type Backend struct {
	Duration  time.Duration // of a run
	Step      time.Duration // of each of its tool calls, between which it can be paused; zero is one call
	StopDelay time.Duration // how long a run takes to stop
	Steerable bool

	// Down makes it unreachable, and Busy makes it turn new runs away.
	Down, Busy atomic.Bool

	mu   sync.Mutex
	runs []*Run
}

// Runs returns the runs so far, oldest first.
func (b *Backend) Runs() []Run {
	b.mu.Lock()
	defer b.mu.Unlock()
	runs := make([]Run, len(b.runs))
	for i, run := range b.runs {
		runs[i] = *run
	}
	return runs
}

// find returns a request's run, which it starts if need be, and the run's number.
func (b *Backend) find(req runtime.Request) (*Run, int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	i := slices.IndexFunc(b.runs, func(run *Run) bool { return run.Request.Key == req.Key })
	if i < 0 {
		i = len(b.runs)
		b.runs = append(b.runs, &Run{ID: runtime.RunID(fmt.Sprint("run", i+1)), Request: req, Began: time.Now(), Ends: time.Now().Add(b.Duration)})
	}
	return b.runs[i], i + 1
}

// Run implements [runtime.Backend].
func (b *Backend) Run(ctx context.Context, req runtime.Request, obs runtime.Observer) (runtime.Result, error) {
	if b.Down.Load() {
		return runtime.Result{Lingering: req.Resume != "" || req.Resubmit}, errDown
	}
	if req.Resume == "" {
		if err := errors.Join(ctx.Err(), obs.Submitting(runtime.Checkpoint{})); err != nil {
			return runtime.Result{}, err
		}
		if b.Busy.Load() && !req.Resubmit {
			return runtime.Result{}, runtime.Failf(runtime.ErrUnavailable, "Hermes is busy.")
		}
	}
	run, number := b.find(req)
	if req.Resume == "" {
		if err := obs.Started(run.ID); err != nil {
			return runtime.Result{Lingering: true}, err
		}
	}
	if b.Step > 0 {
		obs.Emit(runtime.ToolCall{ID: string(run.ID), Name: "terminal", Status: runtime.Running})
	}
	for b.Step > 0 && time.Until(run.Ends) > b.Step && wait.For(ctx, b.Step-time.Since(run.Began)%b.Step) {
		if req.IsPausing() {
			b.change(run.ID, func(run *Run) { run.Paused = true })
			return runtime.Result{Stop: runtime.Paused}, nil
		}
	}
	if wait.For(ctx, time.Until(run.Ends)) {
		if b.Down.Load() {
			return runtime.Result{Lingering: true}, errDown
		}
		answer := fmt.Sprint("answer ", number)
		obs.Emit(runtime.Text(answer))
		return runtime.Result{Answer: answer, Usage: runtime.Usage{Input: 10, Output: 1}}, nil
	}
	if cause := context.Cause(ctx); errors.Is(cause, runtime.ErrDetached) {
		return runtime.Result{Lingering: true}, cause
	}
	stopping, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	return runtime.Result{Stop: runtime.Cancelled, Lingering: b.Stop(stopping, run.ID) != nil}, nil
}

// Stop implements [runtime.Backend]. The run counts as stopped only if the caller waits for that.
func (b *Backend) Stop(ctx context.Context, id runtime.RunID) error {
	if b.Down.Load() {
		return errDown
	}
	if !wait.For(ctx, b.StopDelay) {
		return ctx.Err()
	}
	b.change(id, func(run *Run) { run.Stopped = true })
	return nil
}

// Steer implements [runtime.Backend].
func (b *Backend) Steer(_ context.Context, id runtime.RunID, text string) error {
	if !b.Steerable {
		return runtime.ErrCannotSteer
	}
	b.change(id, func(run *Run) { run.Steers = append(run.Steers, text) })
	return nil
}

func (b *Backend) change(id runtime.RunID, change func(*Run)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, run := range b.runs {
		if run.ID == id {
			change(run)
		}
	}
}

// Catalog implements [runtime.Backend].
func (b *Backend) Catalog(context.Context) (runtime.Catalog, error) {
	if b.Down.Load() {
		return runtime.Catalog{}, errDown
	}
	return runtime.Catalog{Models: []runtime.Model{{ID: "default"}}}, nil
}

// Skills implements [runtime.Backend].
func (*Backend) Skills(context.Context) ([]runtime.Skill, error) { return nil, nil }

// Transcript implements [runtime.Backend].
func (b *Backend) Transcript(_ context.Context, session runtime.SessionID) (events []runtime.Event, _ error) {
	for _, run := range b.Runs() {
		if run.Request.Session == session {
			for _, text := range append([]string{run.Request.Input.Text}, run.Steers...) {
				events = append(events, runtime.UserText(text))
			}
		}
	}
	return events, nil
}

// Forget implements [runtime.Backend].
func (*Backend) Forget(context.Context, runtime.SessionID) error { return nil }

package acpserver

import (
	"context"
	"fmt"
	"sync"
	"time"

	"buzz-hermes-acp/acp"
	"buzz-hermes-acp/acp/harness"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz"
	"buzz-hermes-acp/runtime/buzz/listen"
	"buzz-hermes-acp/runtime/wait"
)

const (
	// recoveryDelay keeps a process from taking over unfinished work if the harness has started it
	// only to list the models, and is about to kill it.
	recoveryDelay = 2 * time.Second
	// watchDelay keeps the socket on which duplicates are found out of the way of a first prompt.
	watchDelay = 2 * time.Second
	// recoveryWorkers is small, since every process in the harness's pool recovers work.
	recoveryWorkers = 2
)

// HarnessAgent is the [acp.Buzz] of a process that buzz-acp has started. The agent is built when
// it is first needed, and from then on also finishes the work of processes that have died.
type HarnessAgent struct {
	app *app.App
	ctx context.Context
	end context.CancelFunc

	mu      sync.Mutex
	agent   *app.Agent
	running sync.WaitGroup
}

// NewHarnessAgent returns an agent that works until it is closed. That must be after the prompts have
// ended, since one that is shut down still has to stop its turn and tell the thread.
func NewHarnessAgent(a *app.App) *HarnessAgent {
	h := &HarnessAgent{app: a}
	h.ctx, h.end = context.WithCancel(context.Background())
	return h
}

// Answer implements [acp.Buzz].
func (h *HarnessAgent) Answer(ctx context.Context, req acp.BuzzRequest, emit func(runtime.Event)) (runtime.Result, error) {
	agent, err := h.ready()
	if err != nil {
		return runtime.Result{}, runtime.Failf(nil, "I cannot answer in Buzz: %s", runtime.Explain(err))
	}
	return agent.Handle(ctx, batchOf(req), emit)
}

// Steer implements [acp.Buzz].
func (h *HarnessAgent) Steer(ctx context.Context, req acp.BuzzRequest) error {
	agent, err := h.ready()
	if err != nil {
		return err
	}
	return agent.Steer(ctx, batchOf(req))
}

func batchOf(req acp.BuzzRequest) buzz.Batch {
	batch := buzz.Batch{
		Events: req.Events, Continued: req.Continued, Superseded: req.Superseded, Unconfirmed: req.Unconfirmed,
		Names: req.Names, Persona: req.Persona, Choice: req.Choice, HarnessGone: req.HarnessGone,
	}
	switch req.Scope {
	case harness.ScopeChannel:
		batch.Channel = buzz.SharedChannel
	case harness.ScopeDM:
		batch.Channel = buzz.DirectChannel
	}
	return batch
}

// ready returns the agent, unless a process with the same key and another state is answering for it.
func (h *HarnessAgent) ready() (*app.Agent, error) {
	agent, err := h.get()
	if err != nil {
		return nil, err
	}
	if err := listen.CheckPool(agent.Store); err != nil {
		return nil, runtime.Failf(err, "%s.", err)
	}
	return agent, nil
}

// get returns the agent, which it builds and starts if need be.
func (h *HarnessAgent) get() (*app.Agent, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if err := h.ctx.Err(); err != nil {
		return nil, err
	}
	if h.agent != nil {
		return h.agent, nil
	}
	s, err := h.app.Source.Buzz(true)
	if err != nil {
		return nil, err
	}
	// The processes of the pool share the relay's quota and cannot see each other's use of it.
	s.Pace, s.SharedQuota = false, s.Pace
	s.UnderHarness = true
	agent := h.app.Agent(s, false)
	// The harness may have been given another relay as a flag, and answers would wait here for ever.
	if s.Publish && h.app.Source.Env[settings.RelayURL] == "" {
		if _, err := agent.Relay.Info(h.ctx); err != nil {
			return nil, fmt.Errorf("%s is not set, and no relay answers at %s; give it to buzz-acp in its environment, not as a flag",
				settings.RelayURL, s.RelayURL)
		}
	}
	h.agent = agent
	h.running.Go(func() { agent.Run(h.ctx, recoveryWorkers) })
	if s.Publish {
		h.running.Go(func() {
			if wait.For(h.ctx, watchDelay) {
				listen.WatchPool(h.ctx, listen.Options{Directory: agent.Directory, Store: agent.Store, Relay: agent.Relay, Key: s.Key, Log: h.app.Log})
			}
		})
	}
	return agent, nil
}

// HarnessConnected starts the agent shortly, so that unfinished work is recovered even if no prompt comes.
func (h *HarnessAgent) HarnessConnected() {
	time.AfterFunc(recoveryDelay, func() {
		if _, err := h.get(); err != nil {
			h.app.Log.Debug("not looking for unfinished work", "err", err)
		}
	})
}

// Close stops the agent and waits for it.
func (h *HarnessAgent) Close() {
	h.end()
	h.mu.Lock()
	defer h.mu.Unlock()
	h.running.Wait()
}

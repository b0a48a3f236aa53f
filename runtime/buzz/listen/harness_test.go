package listen

import (
	"context"
	"slices"
	"time"

	"buzz-hermes-acp/runtime/buzz"
	"buzz-hermes-acp/runtime/buzz/buzztest"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/wait"
)

// delivery is how messages reach an agent: through its listener, or through a harness that has one of
// three ways with a message that comes during a prompt.
type delivery string

const (
	byListener    delivery = "listener"
	bySteering    delivery = "steer"
	byContinuing  delivery = "cancel and continue"
	bySuperseding delivery = "cancel and supersede"
)

// fakeHarness forwards everybody's messages in the test's channel to an agent, as buzz-acp can be set to.
type fakeHarness struct {
	env   *buzztest.Env
	agent *buzz.Agent
	way   delivery

	seen     map[nostr.ID]bool
	prompted []nostr.Event // by the latest prompt
	cancel   func()        // ends that prompt, and waits for it
	done     chan struct{}
}

func (h *fakeHarness) run(ctx context.Context) {
	h.seen = map[nostr.ID]bool{}
	h.prompt(ctx, buzz.Batch{})
	defer func() { h.cancel() }()
	for wait.For(ctx, time.Second) {
		for _, e := range h.env.Relay.History(nostr.Filter{Kinds: []nostr.Kind{nostr.KindMessage, nostr.KindEdit}, Channels: []nostr.ChannelID{h.env.Channel}}) {
			if !h.seen[e.ID] && e.PubKey != h.agent.Self() {
				h.seen[e.ID] = true
				h.forward(ctx, e)
			}
		}
	}
}

func (h *fakeHarness) forward(ctx context.Context, e nostr.Event) {
	b := buzz.Batch{Events: []nostr.Event{e}}
	select {
	case <-h.done:
	default:
		switch {
		case h.way == bySteering && h.agent.Steer(ctx, b) == nil:
			return
		case h.way == bySuperseding:
			b.Superseded = h.prompted
		default:
			b.Continued = h.prompted
		}
	}
	h.cancel()
	h.prompt(ctx, b)
}

func (h *fakeHarness) prompt(ctx context.Context, b buzz.Batch) {
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	h.prompted, h.done, h.cancel = slices.Concat(b.Continued, b.Events), done, func() { cancel(); <-done }
	go func() {
		defer close(done)
		if _, err := h.agent.Handle(ctx, b, nil); err != nil && ctx.Err() == nil {
			h.env.T.Errorf("a prompt failed: %v", err)
		}
	}()
}

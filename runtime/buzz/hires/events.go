package hires

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"buzz-hermes-acp/runtime/arc402"
	"buzz-hermes-acp/runtime/retry"
)

// maxEvents is how many events are kept between two checks.
const maxEvents = 1000

// reconnect keeps well within the 30 calls a minute that the daemon allows an address.
var reconnect = retry.Policy{First: 2 * time.Second, Longest: 15 * time.Second}

// eventFeed collects the daemon's events for the next check. It is safe for concurrent use.
type eventFeed struct {
	daemon  *arc402.Client
	arrived func() // is called after each event, and when the stream has opened
	log     *slog.Logger

	mu     sync.Mutex
	events []arc402.Event
}

func (f *eventFeed) run(ctx context.Context) {
	var down bool
	opened := func() {
		f.log.Info("following the ARC-402 daemon", "url", f.daemon.URL)
		down = false
		f.arrived()
	}
	retry.Reconnect(ctx, reconnect, func() error { return f.daemon.Follow(ctx, opened, f.add) }, func(err error, _ time.Duration) {
		if !down {
			f.log.Warn("cannot follow the ARC-402 daemon's events; trying again", "err", err)
		}
		down = true
	})
}

func (f *eventFeed) add(e arc402.Event) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.events) < maxEvents {
		f.events = append(f.events, e)
	}
	f.arrived()
}

// take removes and returns the events, oldest first.
func (f *eventFeed) take() []arc402.Event {
	f.mu.Lock()
	defer f.mu.Unlock()
	events := f.events
	f.events = nil
	return events
}

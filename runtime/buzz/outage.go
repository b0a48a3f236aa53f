package buzz

import (
	"log/slog"
	"sync"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/wait"
)

// During an outage, the pause between two tries grows with its length, between these.
const firstProbe, slowestProbe = 200 * time.Millisecond, 3 * time.Second

// outage tracks whether the backend is turning work away, as far as this process has seen.
// It is safe for concurrent use.
type outage struct {
	log   *slog.Logger
	begun chan struct{} // nudged when one begins

	mu      sync.Mutex
	current outageState
}

// outageState is the zero value while the backend takes work.
type outageState struct {
	cause            error // the latest refusal
	since, nextProbe time.Time
}

func (s outageState) lastedFor(d time.Duration) bool {
	return s.cause != nil && time.Since(s.since) >= d
}

func newOutage(log *slog.Logger) *outage { return &outage{log: log, begun: make(chan struct{}, 1)} }

func (o *outage) state() outageState {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.current
}

// begin records that the backend has turned work away, which begins an outage or prolongs it.
// It returns when the outage began.
func (o *outage) begin(cause error) time.Time {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.current.cause == nil {
		o.current.since = time.Now()
		o.log.Warn("requests wait for the backend", "reason", runtime.Explain(cause))
		wait.Nudge(o.begun)
	}
	pause := min(max(time.Since(o.current.since)/4, firstProbe), slowestProbe)
	o.current.cause, o.current.nextProbe = cause, time.Now().Add(pause)
	return o.current.since
}

// probeNow has the next conversation tried without a pause.
func (o *outage) probeNow() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.current.nextProbe = time.Time{}
}

// end ends the outage, and reports whether there was one.
func (o *outage) end() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	ended := o.current.cause != nil
	o.current = outageState{}
	return ended
}

package terminal

import (
	"context"
	"sync"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/wait"
)

// meterTimeout bounds how long a reading of the meter delays the end of a turn.
const meterTimeout = 2 * time.Second

// meter learns how full the model's context is after a turn. Hermes has to be asked between any two calls of the model.
type meter struct {
	session *runtime.Session
	due     chan struct{}
	cancel  func()
	reader  sync.WaitGroup
}

// startMeter returns a meter, on which finish must be called.
func startMeter(ctx context.Context, session *runtime.Session) *meter {
	m := &meter{session: session, due: make(chan struct{}, 1)}
	if session.Title() != "" { // the calls of earlier turns must be counted before this one's
		wait.Nudge(m.due)
	}
	ctx, m.cancel = context.WithCancel(ctx)
	m.reader.Go(func() {
		for {
			select {
			case <-m.due:
				_, _ = session.Refresh(ctx) // a failure costs only the figure
			case <-ctx.Done():
				return
			}
		}
	})
	return m
}

func (m *meter) observe(event runtime.Event) {
	if call, ok := event.(runtime.ToolCall); ok && call.Status == runtime.Running {
		wait.Nudge(m.due)
	}
}

// finish adds the context's fill to usage, unless the backend has done so.
func (m *meter) finish(ctx context.Context, usage *runtime.Usage) {
	m.cancel()
	m.reader.Wait()
	if usage.ContextSize == 0 && usage.Input > 0 {
		ctx, cancel := context.WithTimeout(ctx, meterTimeout)
		defer cancel()
		status, _ := m.session.Refresh(ctx)
		usage.ContextUsed, usage.ContextSize = status.Fill.Used, status.Fill.Size
	}
}

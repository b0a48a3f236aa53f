package hermes

import (
	"context"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/wait"
)

// planRereads is how often the transcript is read again for a plan that should have followed its event.
// After that, it is looked for when the next call starts or ends.
const planRereads = 3

func isPlanTool(name string) bool { return name == "todo" || name == "todo_list" }

// plansOnly passes on nothing but plans.
type plansOnly struct{ runtime.Observer }

func (o plansOnly) Emit(e runtime.Event) {
	if plan, ok := e.(runtime.Plan); ok {
		o.Observer.Emit(plan)
	}
}

// readPlans serves [runtime.Request.WantPlans] until ctx ends. It reads the transcript only for a call
// of the todo tool that live has seen end.
func (d *detailReader) readPlans(ctx context.Context, wanted <-chan struct{}, live *toolLog) {
	select {
	case <-wanted:
	case <-ctx.Done():
		return
	}
	for found := 0; ; {
		ended := live.endedPlanCalls()
		for try := 0; found < ended && try <= planRereads; try++ {
			start := time.Now()
			d.readNew(ctx)
			found = d.tools.recordedPlanCalls()
			if !wait.For(ctx, max(minReadPause<<try, readPauseFactor*time.Since(start))) {
				return
			}
		}
		select {
		case <-live.changed:
		case <-ctx.Done():
			return
		}
	}
}

// endedPlanCalls counts the calls of the todo tool whose end the events have reported.
func (l *toolLog) endedPlanCalls() (n int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, name := range l.calledTools {
		if isPlanTool(name) {
			n++
		}
	}
	for _, c := range l.open {
		if isPlanTool(c.start.Tool) {
			n--
		}
	}
	return n
}

// recordedPlanCalls counts the calls of the todo tool whose results the transcript has shown.
func (l *toolLog) recordedPlanCalls() (n int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, c := range l.index.calls {
		if c.answered && isPlanTool(c.name) {
			n++
		}
	}
	return n
}

package terminal

import (
	"context"
	"sync"
	"time"

	"buzz-hermes-acp/runtime"
)

// meterTimeout bounds how long a reading of the meter delays the end of a turn.
const meterTimeout = 2 * time.Second

// watchFill follows how full the model's context is during a turn. The turn's end must call finish,
// which adds the fill to usage unless the backend has done so.
func watchFill(ctx context.Context, session *runtime.Session, front *runtime.Front) (finish func(*runtime.Usage)) {
	watch := session.WatchStatus(true) // the last turn may have been stopped, and so have ended with no reading
	front.Emit = watch.Emit(front.Emit)
	during, end := context.WithCancel(ctx)
	var reader sync.WaitGroup
	reader.Go(func() {
		watch.Run(during.Done(), func() { _, _ = session.Refresh(during) }) // a failure costs only the figure
	})
	return func(usage *runtime.Usage) {
		end()
		reader.Wait()
		if usage.ContextSize == 0 && usage.Input > 0 {
			ctx, cancel := context.WithTimeout(ctx, meterTimeout)
			defer cancel()
			status, _ := session.Refresh(ctx)
			usage.ContextUsed, usage.ContextSize = status.Fill.Used, status.Fill.Size
		}
	}
}

package daemon

import (
	"context"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"buzz-hermes-acp/runtime/wait"
)

const (
	// A process is idle if it allocates less than idleBytes within idleInterval.
	idleInterval, idleBytes = 500 * time.Millisecond, 256 << 10
	// trimBytes is how much must have been allocated for a collection to be worth its time.
	trimBytes = 2 << 20
)

// trimWhenIdle gives free memory back to the system after each spell of work, until ctx ends. Go
// would keep it for minutes, and after the start of many agents it is as much as they need.
func trimWhenIdle(ctx context.Context) {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	var previous, trimmed uint64
	for wait.For(ctx, idleInterval) {
		metrics.Read(sample)
		allocated := sample[0].Value.Uint64()
		if allocated-previous < idleBytes && allocated-trimmed > trimBytes {
			debug.FreeOSMemory()
			trimmed = allocated
		}
		previous = allocated
	}
}

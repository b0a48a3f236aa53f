package main

import (
	"os"
	"runtime/debug"
)

// softMemoryLimit is over twice what the busiest agent needs, so only a very large input reaches it.
const softMemoryLimit = 128 << 20

// limitGarbage has the collector run sooner when much memory is in use. It would otherwise let the
// copies of a large input pile up to twice what is needed. Nothing fails at the limit.
func limitGarbage() {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(softMemoryLimit)
	}
}

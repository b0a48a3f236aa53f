// Package wait holds the ways in which our loops pause and are woken.
package wait

import (
	"context"
	"time"
)

// For reports whether d passed before ctx ended.
func For(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// Loop calls pass now, and again when it is nudged or the pause that pass returned is over, until ctx ends.
func Loop(ctx context.Context, nudged <-chan struct{}, pass func() time.Duration) {
	for ctx.Err() == nil {
		pause := pass()
		select {
		case <-ctx.Done():
		case <-nudged:
		case <-time.After(pause):
		}
	}
}

// Nudge wakes whoever reads c, which has room for one. Nudges that are not read yet count as one.
func Nudge(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

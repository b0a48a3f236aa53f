package hermestest

import (
	"context"
	"net/http"
)

// threadPool has an element for each thread that is taken. A nil pool has no limit.
type threadPool chan struct{}

// take waits for a thread, first come first served. It reports false if ctx ends first.
func (p threadPool) take(ctx context.Context) (release func(), ok bool) {
	if p == nil {
		return func() {}, true
	}
	select {
	case p <- struct{}{}:
		return func() { <-p }, true
	case <-ctx.Done():
		return nil, false
	}
}

// queue makes a handler wait for a thread.
func (p threadPool) queue(handle http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		release, ok := p.take(r.Context())
		if !ok {
			panic(http.ErrAbortHandler)
		}
		defer release()
		handle(w, r)
	}
}

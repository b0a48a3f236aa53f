package relaytest

import (
	"fmt"
	"time"

	"buzz-hermes-acp/runtime/nostr"
)

// quota is a number of requests in a fixed window that opens with the first of them.
type quota struct {
	name   string
	limit  int
	length time.Duration
}

var (
	callQuota       = quota{"calls", 300, time.Minute}
	frameQuota      = quota{"frames", 50, 5 * time.Second}
	eventQuota      = quota{"events", 60, time.Minute}
	agentEventQuota = quota{"events", 120, time.Minute}
	uploadQuota     = quota{"uploads", 30, time.Minute}
)

type windowKey struct {
	quota string
	key   nostr.PubKey
}

type window struct {
	ends time.Time
	used int
}

// useQuota counts one request, and returns the reason for refusing it or "".
func (st *state) useQuota(q quota, key nostr.PubKey) string {
	if !st.opts.RateLimits {
		return ""
	}
	st.mu.Lock()
	defer st.mu.Unlock()
	w := st.countRequest(q, key)
	if w.used <= q.limit {
		return ""
	}
	st.limited.Add(1)
	return fmt.Sprintf("rate-limited: quota exceeded; retry in %.0fs", w.ends.Sub(st.clock()).Seconds())
}

// countRequest needs st.mu. It returns the window in which the request was counted.
func (st *state) countRequest(q quota, key nostr.PubKey) *window {
	now, id := st.clock(), windowKey{q.name, key}
	if w := st.windows[id]; w == nil || !now.Before(w.ends) {
		st.windows[id] = &window{ends: now.Add(q.length)}
	}
	st.windows[id].used++
	return st.windows[id]
}

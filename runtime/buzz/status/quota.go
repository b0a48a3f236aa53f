package status

import (
	"errors"
	"time"

	"buzz-hermes-acp/runtime/relay"
	"buzz-hermes-acp/runtime/retry"
	"buzz-hermes-acp/runtime/store"
)

// All status messages of an agent share one allowance, which is kept in the store so that every process
// sees it. It is a debt of time: each call adds to it, and it runs down with the clock. A call is
// made only if it leaves the debt within a bound, so no minute has more than maxCalls.

const (
	// callCost is the debt of one call while the quota has room.
	callCost = time.Second
	// maxDebt is the bound for a new message. An edit's grows from minEditDebt to maxEditDebt with the time
	// since the last one. So new messages go first, and then the ones that are most out of date.
	maxDebt, minEditDebt, maxEditDebt = 30 * time.Second, 10 * time.Second, 20 * time.Second
	maxCalls                          = int((time.Minute + maxDebt) / callCost)
	// quotaPoll is the shortest wait for room in the quota.
	quotaPoll = 500 * time.Millisecond
)

// These estimate a minute's other calls, where they cannot be counted.
const (
	usableCalls     = 285 // of the relay's 300
	callsPerRequest = 10  // the harness's reactions and queries, and our background and answer
	callsPerTurn    = 14  // looks for a deletion, and what must be kept for its end
	callsOfPolling  = 100 // looks for votes and answers, however many posts wait for them
)

// demand is what one call of a status message needs.
type demand struct {
	calls    int           // with those that must follow it
	debt     time.Duration // the most that it may leave
	headroom float64       // the least [relay.Client.Headroom]
}

// firstPost pays for its deletion too. It ranks with 👀.
var firstPost = demand{calls: 2, debt: maxDebt, headroom: 0.55}

// editOf is the demand of an edit to a message that was last changed at a time. Edits take only from a
// budget that is nearly full, where the next calls would go unused.
func editOf(changed time.Time) demand {
	return demand{calls: 1, debt: min(minEditDebt+time.Since(changed)/6, maxEditDebt), headroom: relay.IdleHeadroom}
}

// takeQuota spends the allowance for a call and returns zero, or returns how long to wait before asking again.
func (s *Poster) takeQuota(tx *store.Tx, d demand) time.Duration {
	if s.opts.Relay.Headroom() < d.headroom {
		return quotaPoll
	}
	now, room := time.Now(), maxCalls
	if s.opts.SharedQuota {
		room = min(room, usableCalls-otherCalls(tx, now))
	}
	if room <= 0 {
		return failurePause
	}
	debt := max(store.StatusPostsIn(tx).DebtEnds().Time().Sub(now), 0)
	if debt > maxDebt+time.Minute { // the clock was set back
		debt = 0
	}
	debt += callCost * time.Duration(d.calls*maxCalls) / time.Duration(room)
	if debt > d.debt {
		return min(max((debt-d.debt)/2, quotaPoll), failurePause) // the bound or the room may grow meanwhile
	}
	store.StatusPostsIn(tx).SetDebtEnds(store.MillisOf(now.Add(debt)))
	return 0
}

func otherCalls(tx *store.Tx, now time.Time) int {
	calls := callsPerRequest*store.ClaimsIn(tx).CountChangedSince(store.MillisOf(now.Add(-time.Minute))) + callsPerTurn*len(store.TurnsIn(tx).All())
	if store.StatusPostsIn(tx).CountPolled() > 0 {
		calls += callsOfPolling
	}
	return calls
}

// pauseAfter returns how long a status message rests after a failure. A rate limit also keeps those of
// all processes quiet, for as long as it asks.
func (s *Poster) pauseAfter(err error) time.Duration {
	if errors.Is(err, relay.ErrNoBudget) {
		return quotaPoll
	}
	if relay.RefusedFor(err, relay.RateLimited) {
		ends := store.MillisOf(time.Now().Add(maxDebt + min(retry.After(err), time.Minute)))
		_ = s.opts.Store.Write(func(tx *store.Tx) { store.StatusPostsIn(tx).SetDebtEnds(ends) }) // otherwise each process finds out by itself
	}
	return failurePause
}

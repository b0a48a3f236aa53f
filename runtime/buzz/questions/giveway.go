package questions

import (
	"sync"
	"time"

	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/store"
)

// A turn that waits for an answer holds a worker and one of Hermes's threads, so a few unanswered
// questions could keep everybody else waiting. Closing one early loses little: the model is told to
// end its turn with the question, and a later reply starts the next turn.

const (
	// minOpen is how long a question stays open whoever waits.
	minOpen = time.Minute
	// maxHoldUp is how long a request waits for a turn before a question gives way to it. It is also the
	// time that the question's turn gets to end before the next one gives way.
	maxHoldUp = 30 * time.Second
	// maxHarnessWait bounds a question under the harness, which does not tell us of the messages that wait for a process.
	maxHarnessWait = 5 * time.Minute
)

// fairness decides when a question gives way to other work. It is safe for concurrent use.
type fairness struct {
	db *store.Store

	mu      sync.Mutex
	gaveWay time.Time // when one last did
}

// givesWay reports whether a question is to be closed now: it is the oldest, and another conversation waits for a turn.
func (f *fairness) givesWay(question *nostr.Event) (givesWay bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if time.Since(question.CreatedAt.Time()) < minOpen || time.Since(f.gaveWay) < maxHoldUp {
		return false
	}
	_ = f.db.Read(func(tx *store.Tx) { // the next check tries again
		givesWay = store.StatusPostsIn(tx).Oldest(store.QuestionPost) == question.ID &&
			store.BacklogIn(tx).HasClaimAwaitingTurn(store.MillisOf(time.Now().Add(-maxHoldUp)))
	})
	if givesWay {
		f.gaveWay = time.Now()
	}
	return givesWay
}

package buzz

import (
	"time"

	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/store"
)

// rareNotice is a kind of notice that each person gets once in a period at most.
type rareNotice struct {
	counter store.CounterKind
	period  time.Duration // zero means once and never again
	// perMinute, unless it is zero, bounds how many are posted for all people together. Whoever is passed over
	// is told when they next ask.
	perMinute int
	// unclaimedOnly leaves it out for a request that was taken earlier, while its author could still ask.
	unclaimedOnly bool
}

func (n rareNotice) isDue(tx *store.Tx, r message.Request) bool {
	told, since := store.CounterIn(tx, n.counter), time.Unix(0, 0)
	if n.period > 0 {
		since = time.Now().Add(-n.period)
	}
	switch {
	case n.unclaimedOnly && store.ClaimsIn(tx).State(r.ID) != store.Unclaimed:
		return false
	case n.perMinute > 0 && told.Since("", time.Now().Add(-time.Minute)).N >= n.perMinute:
		return false
	}
	return told.Since(r.Event.PubKey, since).N == 0
}

// tellOnce posts a notice for a request's author, if one is due, and returns its text or else "". Only then
// does it write to the state or call compose, which may ask the relay.
func (p *parts) tellOnce(n rareNotice, r message.Request, compose func() (message.Draft, error)) (posted string, _ error) {
	var due bool
	if err := p.db.Read(func(tx *store.Tx) { due = n.isDue(tx, r) }); err != nil || !due {
		return "", err
	}
	draft, err := compose()
	if err != nil {
		return "", err
	}
	err = p.db.Write(func(tx *store.Tx) {
		if n.isDue(tx, r) { // another process may have told them meanwhile
			store.CounterIn(tx, n.counter).Add(r.Event.ID, r.Event.PubKey)
			p.sink.postNotice(tx, p.scope.Conversation(draft.Place), draft)
			posted = draft.Text
		}
	})
	return posted, err
}

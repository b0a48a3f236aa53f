package runtime

import (
	"sync"
)

// liveTurns are the turns that this process is running. It is safe for concurrent use.
type liveTurns struct {
	mu    sync.Mutex
	turns map[ConversationID]*observer
}

// get returns a conversation's turn, or nil.
func (l *liveTurns) get(id ConversationID) *observer {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.turns[id]
}

// track makes a turn known to [liveTurns.get] until untrack is called.
func (l *liveTurns) track(id ConversationID, o *observer) (untrack func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.turns[id] = o
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.turns, id)
	}
}

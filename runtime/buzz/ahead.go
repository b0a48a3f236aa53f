package buzz

import (
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz/message"
)

// Hermes builds an agent for each run before it gives the run a thread. With one turn for each thread,
// a thread stands idle during that, which is a tenth of a short turn. So a backlog of short turns gets
// a few more workers, whose runs are built and ready when a thread comes free. Long turns get none: they
// would gain little, and a request is better off waiting in the store than in Hermes's memory.

const (
	// shortTurn is the longest that a turn may take, its wait in the backend included, and count as short.
	shortTurn = 5 * time.Second
	// shortStreak is how many short turns in a row show that a backlog is one of short turns.
	shortStreak = 3
)

// capacity returns how many workers may run now. The caller holds s.mu.
func (s *scheduler) capacity() int {
	if s.shortTurns < shortStreak {
		return s.limit
	}
	for _, w := range s.workers {
		if time.Since(w.began) > shortTurn {
			return s.limit
		}
	}
	return s.limit + s.ahead
}

// noteLength is called as a worker ends. The caller holds s.mu.
func (s *scheduler) noteLength(w *worker) {
	if w.taken && time.Since(w.began) <= shortTurn {
		s.shortTurns++
	} else {
		s.shortTurns = 0
	}
}

// isAhead reports whether a conversation's turn was started beyond the limit.
func (s *scheduler) isAhead(id runtime.ConversationID) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	w := s.workers[id]
	return w != nil && w.ahead
}

// opensConversation reports whether a turn's only request is the message that its conversation is named
// after. Any other conversation may have a past in the backend, from a state that has since been lost.
func opensConversation(scope message.Scope, requests []message.Request) bool {
	first := requests[0]
	return len(requests) == 1 && !scope.WholeChannel(first.Place) && first.Event.ID == first.Place.Thread.Root &&
		first.FollowUp == "" && !first.Resumed
}

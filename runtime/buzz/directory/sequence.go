package directory

import (
	"sync"
	"sync/atomic"
)

// moment orders queries by their start, and news of a change among them. Answers may come in another order,
// and a slow one must not undo a later one.
type moment uint64

// sequence gives out moments. Its lock is held while a cached entry is read and written back.
type sequence struct {
	sync.Mutex

	last atomic.Uint64
}

func (s *sequence) next() moment { return moment(s.last.Add(1)) }

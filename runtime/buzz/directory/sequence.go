package directory

import (
	"sync"
	"sync/atomic"
)

// sequenceNumber orders queries by their start, and news of a change among them. Answers may come in another order,
// and a slow one must not undo a later one.
type sequenceNumber uint64

// sequence gives out the numbers. Its lock is held while a cached entry is read and written back.
type sequence struct {
	sync.Mutex

	last atomic.Uint64
}

func (s *sequence) next() sequenceNumber { return sequenceNumber(s.last.Add(1)) }

package record

import (
	"maps"
	"sync"

	"buzz-hermes-acp/runtime/store"
)

// Bounds are the upper ends, in seconds, of the buckets into which turns are counted by their time.
var Bounds = [...]float64{1, 2.5, 5, 10, 30, 60, 120, 300, 600, 1800, 3600}

// Counts are what one process has recorded since it started.
type Counts struct {
	Turns     map[Outcome]int
	Within    [len(Bounds)]int // how many turns took no longer than each of [Bounds]
	Seconds   float64          // of all turns
	Usage     store.Usage
	Approvals map[ApprovalClass]int
	Judged    int // commands that Hermes's judge passed, which are not among Approvals
}

// ApprovalClass is all that approvals are told apart by when they are counted.
type ApprovalClass struct {
	Decision Decision
	Release  Release
}

// Tally keeps [Counts]. The zero value is ready, and it is safe for concurrent use.
type Tally struct {
	mu     sync.Mutex
	counts Counts
}

// Counts returns a copy of the counts so far.
func (t *Tally) Counts() Counts {
	t.mu.Lock()
	defer t.mu.Unlock()
	c := t.counts
	c.Turns, c.Approvals = maps.Clone(c.Turns), maps.Clone(c.Approvals)
	return c
}

func (t *Tally) addTurn(e Entry) {
	t.addUsage(e.usage())
	t.mu.Lock()
	defer t.mu.Unlock()
	increment(&t.counts.Turns, e.Outcome)
	t.counts.Seconds += e.Seconds
	for i, bound := range Bounds {
		if e.Seconds <= bound {
			t.counts.Within[i]++
		}
	}
}

func (t *Tally) addUsage(used store.Usage) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.counts.Usage = plus(t.counts.Usage, used)
}

func (t *Tally) addApproval(e Entry) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if e.How == ByJudge {
		t.counts.Judged++
	} else {
		increment(&t.counts.Approvals, ApprovalClass{e.Decision, e.Release})
	}
}

func increment[K comparable](counts *map[K]int, key K) {
	if *counts == nil {
		*counts = map[K]int{}
	}
	(*counts)[key]++
}

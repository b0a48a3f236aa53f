package secret

import (
	"slices"
	"sync"
	"sync/atomic"
)

// Changing holds secrets that are replaced while the process runs. It is safe for concurrent use, and its
// zero value is empty.
type Changing struct {
	mu     sync.Mutex
	byName map[string][2]string // the present value, and the one before, which may still be valid
	all    atomic.Pointer[[]string]
}

// Put gives a secret its next value.
func (c *Changing) Put(name, value string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byName[name][0] == value {
		return
	}
	if c.byName == nil {
		c.byName = map[string][2]string{}
	}
	c.byName[name] = [2]string{value, c.byName[name][0]}
	var all []string
	for _, values := range c.byName {
		all = append(all, values[:]...)
	}
	all = Set{}.With(all...).values
	c.all.Store(&all)
}

// Following returns a set that also holds whatever c holds at the time of each use.
func (s Set) Following(c *Changing) Set { return Set{s.values, c} }

// current returns the set with the present values of its changing secrets as fixed ones.
func (s Set) current() Set {
	if s.changing == nil || s.changing.all.Load() == nil {
		return s
	}
	return Set{values: longestFirst(slices.Concat(s.values, *s.changing.all.Load()))}
}

package buzz

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"buzz-hermes-acp/runtime"
)

// maxNotes keeps our own remarks from swamping an answer.
const maxNotes = 12

// report collects what the end of a turn must know about its course. It is safe for concurrent use.
type report struct {
	mu        sync.Mutex
	notes     []string // sentences of ours that go out with the answer
	dropped   int      // how many more there was no room for
	usedTools atomic.Bool
	worked    atomic.Bool // it used a tool for more than making a note to itself
}

// observe takes what it needs from one of the turn's events.
func (r *report) observe(event runtime.Event) {
	switch e := event.(type) {
	case runtime.Notice:
		r.addNotes(string(e))
	case runtime.ToolCall:
		r.usedTools.Store(true)
		if e.Name != "memory" {
			r.worked.Store(true)
		}
	}
}

// addNotes adds those of the sentences that are new and not empty.
func (r *report) addNotes(sentences ...string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, sentence := range sentences {
		switch {
		case sentence == "" || slices.Contains(r.notes, sentence):
		case len(r.notes) == maxNotes:
			r.dropped++
		default:
			r.notes = append(r.notes, sentence)
		}
	}
}

func (r *report) allNotes() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	notes := slices.Clone(r.notes)
	if r.dropped > 0 {
		notes = append(notes, fmt.Sprintf("There were %d more such problems.", r.dropped))
	}
	return notes
}

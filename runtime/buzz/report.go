package buzz

import (
	"fmt"
	"slices"
	"sync"

	"buzz-hermes-acp/runtime"
)

const (
	// maxNotes keeps our own remarks from swamping an answer.
	maxNotes = 12
	// maxTools is how many of the latest tools a progress message names.
	maxTools = 5
)

// report collects what the answer and the progress message say about a turn. It is safe for concurrent use.
type report struct {
	mu      sync.Mutex
	notes   []string // sentences of ours that go out with the answer
	dropped int      // how many more there was no room for
	tools   []string // the names of the latest tools
}

// observe takes what it needs from one of the turn's events.
func (r *report) observe(event runtime.Event) {
	switch e := event.(type) {
	case runtime.Notice:
		r.addNotes(string(e))
	case runtime.ToolCall:
		r.mu.Lock()
		defer r.mu.Unlock()
		r.tools = append(slices.DeleteFunc(r.tools, func(name string) bool { return name == e.Name }), e.Name)
		r.tools = r.tools[max(0, len(r.tools)-maxTools):]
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

func (r *report) latestTools() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.tools)
}

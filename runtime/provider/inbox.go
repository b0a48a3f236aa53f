package provider

import (
	"strings"
	"sync"
)

// maxSteers bounds the texts that wait for one round. One that does not fit becomes a turn of its own.
const maxSteers = 1024

// inbox holds steering text for a run. Each text that put accepts comes out exactly once.
type inbox struct {
	mu     sync.Mutex
	texts  []string
	bytes  int // of texts
	closed bool
	// suspended is set while a call waits for approval. Text is then refused, so that the turn is paused and the call withdrawn.
	suspended bool
}

func (in *inbox) put(text string) (accepted bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	accepted = !in.closed && !in.suspended && len(in.texts) < maxSteers && in.bytes+len(text) <= budget
	if accepted {
		in.texts, in.bytes = append(in.texts, text), in.bytes+len(text)
	}
	return accepted
}

func (in *inbox) hasText() bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return len(in.texts) > 0
}

// suspend refuses text until resume is called. It reports false, and does nothing, if some has come already.
func (in *inbox) suspend() bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.suspended = len(in.texts) == 0
	return in.suspended
}

func (in *inbox) resume() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.suspended = false
}

// take returns what has arrived, as one message.
func (in *inbox) take() string {
	in.mu.Lock()
	defer in.mu.Unlock()
	text := strings.Join(in.texts, "\n\n")
	in.texts, in.bytes = nil, 0
	return text
}

// close refuses further text, and returns what was not taken.
func (in *inbox) close() string {
	in.mu.Lock()
	in.closed = true
	in.mu.Unlock()
	return in.take()
}

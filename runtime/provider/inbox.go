package provider

import (
	"strings"
	"sync"
)

// inbox holds steering text for a run. Each text that put accepts comes out exactly once.
type inbox struct {
	mu     sync.Mutex
	texts  []string
	closed bool
}

func (in *inbox) put(text string) (accepted bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if !in.closed {
		in.texts = append(in.texts, text)
	}
	return !in.closed
}

// take returns what has arrived, as one message.
func (in *inbox) take() string {
	in.mu.Lock()
	defer in.mu.Unlock()
	text := strings.Join(in.texts, "\n\n")
	in.texts = nil
	return text
}

// close refuses further text, and returns what was not taken.
func (in *inbox) close() string {
	in.mu.Lock()
	in.closed = true
	in.mu.Unlock()
	return in.take()
}

package acp

import (
	"context"
	"sync"
)

const (
	// maxPrompts and maxPromptBytes bound the unfinished prompts of one connection, in all its sessions.
	maxPrompts     = 2048
	maxPromptBytes = 32 << 20
	// Slash commands may go this far past those limits, so that /stop reaches a connection that is full.
	commandReserve      = 64
	commandReserveBytes = 64 << 10
)

// promptLoad counts the unfinished prompts of a connection. The zero value has none.
type promptLoad struct {
	mu             sync.Mutex
	prompts, bytes int
}

// admit counts a prompt of size bytes until its ticket's work is over, or refuses it.
func (l *promptLoad) admit(t *ticket, size int) error {
	prompts, bytes := maxPrompts, maxPromptBytes
	if t.command {
		prompts, bytes = prompts+commandReserve, bytes+commandReserveBytes
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.prompts >= prompts || l.bytes+size > bytes {
		return rpcError(codeInvalidRequest, "A connection's unfinished prompts have a limit of %d, and of %d bytes together. Wait for one to end.",
			maxPrompts, maxPromptBytes)
	}
	l.prompts, l.bytes = l.prompts+1, l.bytes+size
	context.AfterFunc(t.ctx, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.prompts, l.bytes = l.prompts-1, l.bytes-size
	})
	return nil
}

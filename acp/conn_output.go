package acp

import (
	"bytes"
	"context"
	"io"
	"sync"
)

// maxBacklog is how much may wait for a client that is not reading before its requests wait too.
// Turns never get near it, since they add a frame only when the last has been written.
const maxBacklog = 16 << 20

// output is the one writer to the client. Frames queue here, so that a client which has stopped
// reading can still be heard when it cancels.
type output struct {
	// open ends when a write has failed or close was called. Later frames are dropped.
	open context.Context
	end  context.CancelFunc

	mu      sync.Mutex
	changed sync.Cond
	frames  [][]byte // the first is being written
	backlog int      // their bytes
	written int      // how many frames have been written
}

func newOutput(w io.Writer, wire *wireLog) *output {
	o := &output{}
	o.changed.L = &o.mu
	o.open, o.end = context.WithCancel(context.Background())
	go func() {
		defer o.close()
		for frame := o.first(); frame != nil; frame = o.first() {
			wire.sent(frame)
			if _, err := w.Write(frame); err != nil {
				return
			}
			o.pop()
		}
	}()
	return o
}

// waitUntil reports whether ready came true while the output was open. The caller holds mu.
func (o *output) waitUntil(ready func() bool) bool {
	for o.open.Err() == nil && !ready() {
		o.changed.Wait()
	}
	return o.open.Err() == nil
}

// Write queues one whole frame.
func (o *output) Write(frame []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.waitUntil(func() bool { return o.backlog < maxBacklog }) {
		return 0, io.ErrClosedPipe
	}
	o.frames, o.backlog = append(o.frames, bytes.Clone(frame)), o.backlog+len(frame)
	o.changed.Broadcast()
	return len(frame), nil
}

// flush waits until the frames queued so far are written, or never will be.
func (o *output) flush() {
	o.mu.Lock()
	defer o.mu.Unlock()
	target := o.written + len(o.frames)
	o.waitUntil(func() bool { return o.written >= target })
}

func (o *output) first() []byte {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.waitUntil(func() bool { return len(o.frames) > 0 }) {
		return nil
	}
	return o.frames[0]
}

func (o *output) pop() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.backlog -= len(o.frames[0])
	o.frames[0] = nil
	o.frames, o.written = o.frames[1:], o.written+1
	o.changed.Broadcast()
}

// close drops the frames that are not written yet. It may be called more than once.
func (o *output) close() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.end()
	o.changed.Broadcast()
}

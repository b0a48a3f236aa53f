package acp

import (
	"sync"

	"buzz-hermes-acp/acp/update"
	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/panics"
)

// maxWaiting bounds the memory of a turn whose client has stopped reading.
const maxWaiting = 32 << 20

const overflowNotice = runtime.Notice("Some of the output is missing here, because the client was not reading it.")

// updateQueue stands between a turn and its [updateWriter]. Adding to it never blocks. Text that
// arrives while the client is being written to is merged, and nothing ever waits for more.
type updateQueue struct {
	done chan struct{}

	mu       sync.Mutex
	changed  sync.Cond
	entries  []*queueEntry
	waiting  int  // about how many bytes the queue holds
	dropping bool // since the overflow notice, nothing has fitted
	closed   bool
}

// queueEntry is an event, or a function to run on the writer. For a Text or a Thought, event only
// gives the type, and the words are in text so that more can be appended.
type queueEntry struct {
	event runtime.Event
	text  []byte
	do    func(*updateWriter)
	size  int
}

func newUpdateQueue(w *updateWriter) *updateQueue {
	q := &updateQueue{done: make(chan struct{})}
	q.changed.L = &q.mu
	go func() {
		defer close(q.done)
		for e := q.take(); e != nil; e = q.take() {
			e.writeTo(w)
		}
	}()
	return q
}

// writeTo logs a panic, so that later entries are still written.
func (e *queueEntry) writeTo(w *updateWriter) {
	defer panics.Recover(func(err error) { w.session.server.options().Log.Error("sending an update", "err", err) })
	switch e.event.(type) {
	case nil:
		e.do(w)
	case runtime.Text:
		w.Write(runtime.Text(e.text))
	case runtime.Thought:
		w.Write(runtime.Thought(e.text))
	default:
		w.Write(e.event)
	}
}

// emit is a [runtime.Front]'s Emit.
func (q *updateQueue) emit(event runtime.Event) {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch e := event.(type) {
	case runtime.Text:
		q.appendText(runtime.Text(""), string(e))
	case runtime.Thought:
		q.appendText(runtime.Thought(""), string(e))
	case runtime.ToolCall:
		size := len(e.Args) + len(e.Output)
		if e.Diff != nil {
			size += len(e.Diff.Old) + len(e.Diff.New)
		}
		if !q.fits() { // the call must still be closed
			e.Args, e.Output, e.Diff, size = nil, "", nil, 0
		}
		q.push(&queueEntry{event: e, size: size})
	case runtime.Alive:
		if len(q.entries) == 0 {
			q.push(&queueEntry{event: e})
		}
	default:
		q.push(&queueEntry{event: e})
	}
}

func (q *updateQueue) appendText(like runtime.Event, text string) {
	if text == "" || !q.fits() {
		return
	}
	if count := len(q.entries); count == 0 || q.entries[count-1].event != like || q.entries[count-1].size >= maxFrameText {
		q.push(&queueEntry{event: like})
	}
	last := q.entries[len(q.entries)-1]
	last.text, last.size, q.waiting = append(last.text, text...), last.size+len(text), q.waiting+len(text)
}

// fits reports whether there is room. When the queue first fills, it adds a notice of the gap.
func (q *updateQueue) fits() bool {
	full := q.waiting >= maxWaiting
	if full && !q.dropping {
		q.push(&queueEntry{event: overflowNotice})
	}
	q.dropping = full
	return !full
}

func (q *updateQueue) push(e *queueEntry) {
	q.entries, q.waiting = append(q.entries, e), q.waiting+e.size
	q.changed.Signal()
}

// do runs f on the writer after what is queued now.
func (q *updateQueue) do(f func(*updateWriter)) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.push(&queueEntry{do: f})
}

// send queues an update, which may be nil.
func (q *updateQueue) send(u update.Update) { q.do(func(w *updateWriter) { w.send(u) }) }

// flushed returns a channel that is closed when what is waiting now has been sent.
func (q *updateQueue) flushed() <-chan struct{} {
	sent := make(chan struct{})
	q.do(func(*updateWriter) { close(sent) })
	return sent
}

func (q *updateQueue) take() *queueEntry {
	q.mu.Lock()
	defer q.mu.Unlock()
	for len(q.entries) == 0 {
		if q.closed {
			return nil
		}
		q.changed.Wait()
	}
	e := q.entries[0]
	q.entries[0] = nil
	q.entries, q.waiting = q.entries[1:], q.waiting-e.size
	return e
}

// close returns when all that was queued has been sent, or never will be.
func (q *updateQueue) close() {
	q.do((*updateWriter).endCalls)
	q.mu.Lock()
	q.closed = true
	q.changed.Signal()
	q.mu.Unlock()
	<-q.done
}

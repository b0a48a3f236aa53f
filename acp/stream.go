package acp

import (
	"sync"

	"buzz-hermes-acp/runtime"
)

// maxWaiting bounds the memory of a turn whose client has stopped reading.
const maxWaiting = 32 << 20

const overflowNotice = runtime.Notice("Some of the output is missing here, because the client was not reading it.")

// stream is the queue between a turn and its narrator. Adding to it never blocks. Text that
// arrives while the client is being written to is merged, and nothing ever waits for more.
type stream struct {
	done chan struct{}

	mu       sync.Mutex
	changed  sync.Cond
	queue    []*entry
	waiting  int  // about how many bytes the queue holds
	dropping bool // since the overflow notice, nothing has fitted
	closed   bool
}

// entry is an event, or something for the narrator to do. A Text or a Thought only gives the
// type, and its words are in text.
type entry struct {
	event runtime.Event
	text  []byte
	do    func(*narrator)
	size  int
}

func newStream(n *narrator) *stream {
	s := &stream{done: make(chan struct{})}
	s.changed.L = &s.mu
	go func() {
		defer close(s.done)
		for e := s.take(); e != nil; e = s.take() {
			if _, err := guarded(func() (none, error) { e.play(n); return none{}, nil }); err != nil {
				n.session.server.options().Log.Error("sending an update", "err", err)
			}
		}
	}()
	return s
}

func (e *entry) play(n *narrator) {
	switch e.event.(type) {
	case nil:
		e.do(n)
	case runtime.Text:
		n.tell(runtime.Text(e.text))
	case runtime.Thought:
		n.tell(runtime.Thought(e.text))
	default:
		n.tell(e.event)
	}
}

// emit is a [runtime.Front]'s Emit.
func (s *stream) emit(event runtime.Event) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch e := event.(type) {
	case runtime.Text:
		s.write(runtime.Text(""), string(e))
	case runtime.Thought:
		s.write(runtime.Thought(""), string(e))
	case runtime.ToolCall:
		size := len(e.Args) + len(e.Output)
		if e.Diff != nil {
			size += len(e.Diff.Old) + len(e.Diff.New)
		}
		if !s.fits() { // the call must still be closed
			e.Args, e.Output, e.Diff, size = nil, "", nil, 0
		}
		s.push(&entry{event: e, size: size})
	case runtime.Alive:
		if len(s.queue) == 0 {
			s.push(&entry{event: e})
		}
	default:
		s.push(&entry{event: e})
	}
}

func (s *stream) write(as runtime.Event, text string) {
	if text == "" || !s.fits() {
		return
	}
	if n := len(s.queue); n == 0 || s.queue[n-1].event != as || s.queue[n-1].size >= maxFrameText {
		s.push(&entry{event: as})
	}
	last := s.queue[len(s.queue)-1]
	last.text, last.size, s.waiting = append(last.text, text...), last.size+len(text), s.waiting+len(text)
}

// fits reports whether there is room, and queues a notice when there has just ceased to be.
func (s *stream) fits() bool {
	full := s.waiting >= maxWaiting
	if full && !s.dropping {
		s.push(&entry{event: overflowNotice})
	}
	s.dropping = full
	return !full
}

func (s *stream) push(e *entry) {
	s.queue, s.waiting = append(s.queue, e), s.waiting+e.size
	s.changed.Signal()
}

// do has the narrator run f after what is waiting now.
func (s *stream) do(f func(*narrator)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.push(&entry{do: f})
}

// send queues an update, which may be nil.
func (s *stream) send(u update) { s.do(func(n *narrator) { n.send(u) }) }

// caughtUp returns a channel that is closed when what is waiting now has been sent.
func (s *stream) caughtUp() <-chan struct{} {
	sent := make(chan struct{})
	s.do(func(*narrator) { close(sent) })
	return sent
}

func (s *stream) take() *entry {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.queue) == 0 {
		if s.closed {
			return nil
		}
		s.changed.Wait()
	}
	e := s.queue[0]
	s.queue[0] = nil
	s.queue, s.waiting = s.queue[1:], s.waiting-e.size
	return e
}

// close returns when all that was queued has been sent, or never will be.
func (s *stream) close() {
	s.mu.Lock()
	s.closed = true
	s.changed.Signal()
	s.mu.Unlock()
	<-s.done
}

package runtime

import (
	"context"
	"encoding/json"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"buzz-hermes-acp/runtime/delivery"
	"buzz-hermes-acp/runtime/secret"
	"buzz-hermes-acp/runtime/store"
)

// observer stands between a backend and a front end for one turn. It has the lease record the run,
// hides secrets and encoded files, paces keepalives and closes the tool calls that the backend left open.
type observer struct {
	lease         *Lease
	opts          TurnOptions
	facts         *turnFacts
	secrets       secret.Set
	request       Request
	takeover      bool            // another process started the run
	stopRequested chan struct{}   // nudged when this process has stored a request to stop or pause
	paused        context.Context // ends when the turn has been asked to pause
	pause         context.CancelCauseFunc
	approving     atomic.Int32 // how many commands wait for approval

	mu            sync.Mutex // serialises Emit, and guards the rest
	run           RunID
	text, thought secret.Stream
	reasoning     reasoningFilter
	encoded       delivery.Elider // applied to text
	open          []ToolCall
	watch         func(ToolCall) (ToolCall, bool) // as [Loan.Watch]
	lastEvent     time.Time
	closed        bool
}

func newObserver(l *Lease, opts TurnOptions, run RunID) *observer {
	secrets := l.rt.opts.Secrets.With(opts.Secrets...)
	paused, pause := context.WithCancelCause(context.Background())
	return &observer{
		paused: paused, pause: pause, takeover: run != "",
		lease: l, facts: l.facts, opts: opts, secrets: secrets, stopRequested: make(chan struct{}, 1), run: run, lastEvent: time.Now(),
		text: secret.Stream{Set: secrets}, thought: secret.Stream{Set: secrets},
	}
}

func (o *observer) Submitting(checkpoint Checkpoint) error {
	if o.opts.Check != nil {
		if err := o.opts.Check(); err != nil {
			return err
		}
	}
	if o.opts.preface != nil {
		if event := o.opts.preface(); event != nil {
			o.Emit(event)
		}
	}
	return o.saveCheckpoint(checkpoint)
}

func (o *observer) saveCheckpoint(checkpoint Checkpoint) error {
	if !o.opts.Recoverable {
		return nil
	}
	o.request.Checkpoint = checkpoint
	return o.lease.recordSubmission(o.request)
}

func (o *observer) renewSession() (SessionID, error) {
	err := o.lease.rt.opts.Store.Write(func(tx *store.Tx) {
		o.request.Session = store.ConversationsIn(tx).Update(o.lease.id, func(c *store.Conversation) { c.Session = nextSession(*c) }).Session
	})
	return o.request.Session, err
}

func (o *observer) Started(run RunID) error {
	err := o.lease.recordStart(run, o.opts.Started)
	o.mu.Lock()
	defer o.mu.Unlock()
	o.run = run
	return err
}

func (o *observer) runID() RunID {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.run
}

func (o *observer) Emit(event Event) {
	o.mu.Lock()
	defer o.mu.Unlock()
	switch e := event.(type) {
	case Text:
		o.sendWords(o.reasoning.write(string(e)))
	case Thought:
		o.send(Thought(o.thought.Write(string(e))))
	case Alive:
		// Backends check at about this interval, so a little slack avoids skipping every other check.
		if time.Since(o.lastEvent) >= o.lease.rt.opts.Keepalive*9/10 {
			o.send(e)
		}
	case ToolCall:
		o.sendCall(e)
	default:
		o.send(mask(o.secrets, e))
	}
}

func (o *observer) sendCall(call ToolCall) {
	if o.watch != nil {
		shown, show := o.watch(call)
		if !show {
			return
		}
		call = shown
	}
	o.facts.addCall(call)
	o.open = slices.DeleteFunc(o.open, func(c ToolCall) bool { return c.ID == call.ID })
	if call.Status < Done {
		o.sendWords(o.reasoning.flush()) // the message before it is over, and the next may begin with reasoning again
		o.open = append(o.open, call)
	}
	o.send(mask(o.secrets, call))
}

func (o *observer) sendWords(thought, text string) {
	if thought != "" {
		o.send(Thought(o.thought.Write(thought)))
	}
	o.send(Text(o.encoded.Write(o.text.Write(text))))
}

func (o *observer) send(e Event) {
	if o.closed || o.opts.Emit == nil || e == Event(Text("")) || e == Event(Thought("")) {
		return
	}
	o.lastEvent = time.Now()
	o.opts.Emit(e)
}

func (o *observer) close() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.sendWords(o.reasoning.flush())
	o.send(Thought(o.thought.Flush()))
	o.send(Text(o.encoded.Write(o.text.Flush()) + o.encoded.Flush()))
	for _, call := range o.open {
		call.Status = Failed
		o.send(mask(o.secrets, call))
	}
	o.closed = true
}

// masked returns a [Result.LastDetails] whose events have no secrets.
func (o *observer) masked(fetch func(context.Context) []Event) func(context.Context) []Event {
	if fetch == nil {
		return nil
	}
	return func(ctx context.Context) (events []Event) {
		for _, e := range fetch(ctx) {
			events = append(events, mask(o.secrets, e))
		}
		return events
	}
}

// mask hides secrets and encoded files in an event that is whole.
func mask(s secret.Set, event Event) Event {
	switch e := event.(type) {
	case Text:
		return Text(delivery.Elide(s.Mask(string(e))))
	case Thought:
		return Thought(s.Mask(string(e)))
	case UserText:
		return UserText(s.Mask(string(e)))
	case Notice:
		return Notice(s.Mask(string(e)))
	case Plan:
		e = slices.Clone(e)
		for i := range e {
			e[i].Content = s.Mask(e[i].Content)
		}
		return e
	case ToolCall:
		e.Title, e.Subject, e.Output, e.Diff = s.Mask(e.Title), s.Mask(e.Subject), s.Mask(e.Output), maskDiff(s, e.Diff)
		e.Args = json.RawMessage(s.Mask(string(e.Args)))
		if !json.Valid(e.Args) {
			e.Args = nil
		}
		return e
	default:
		return event
	}
}

func maskDiff(s secret.Set, d *Diff) *Diff {
	if d == nil {
		return nil
	}
	return &Diff{Path: d.Path, Old: s.Mask(d.Old), New: s.Mask(d.New), Created: d.Created}
}

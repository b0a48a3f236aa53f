package runtime

import (
	"log/slog"
	"sync"
	"time"

	"buzz-hermes-acp/runtime/secret"
	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/skills"
)

// Options configure a [Runtime]. All are required but Choice and Secrets.
type Options struct {
	Backend Backend
	Store   *store.Store
	Skills  *skills.Library
	// Choice applies where a conversation has made none.
	Choice Choice
	// Keepalive is the silence after which a turn that is still going emits [Alive].
	Keepalive time.Duration
	// Secrets are masked in all that goes to the backend or comes from it.
	Secrets secret.Set
	Log     *slog.Logger
}

// Runtime runs turns on one backend, with one store. It is safe for concurrent use.
type Runtime struct {
	opts    Options
	catalog catalogCache

	mu   sync.Mutex
	live map[ConversationID]*observer // the turns that this process is running
}

// New returns a runtime. It does no I/O.
func New(opts Options) *Runtime {
	return &Runtime{opts: opts, live: map[ConversationID]*observer{}}
}

// Store returns the state, so that a front end can write its own rows with a turn's.
func (rt *Runtime) Store() *store.Store { return rt.opts.Store }

// Mask hides our secrets in text.
func (rt *Runtime) Mask(text string) string { return rt.opts.Secrets.Mask(text) }

func (rt *Runtime) running(id ConversationID) *observer {
	rt.mu.Lock()
	defer rt.mu.Unlock()
	return rt.live[id]
}

func (rt *Runtime) setRunning(id ConversationID, o *observer) {
	rt.mu.Lock()
	defer rt.mu.Unlock()
	if o == nil {
		delete(rt.live, id)
	} else {
		rt.live[id] = o
	}
}

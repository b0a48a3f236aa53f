package acp

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"sync"
	"sync/atomic"

	sdk "github.com/coder/acp-go-sdk"
	lru "github.com/hashicorp/golang-lru/v2"

	"buzz-hermes-acp/acp/update"
	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/tools/project"
)

// maxIdempotencyKeys is how many keys a session remembers; retries are of recent prompts.
const maxIdempotencyKeys = 1024

// sessionRef is how messages name a session.
type sessionRef struct {
	SessionID runtime.ConversationID `json:"sessionId"`
}

// session is a runtime session as one connection holds it.
type session struct {
	server  *server
	dialect dialect
	queue   promptQueue
	harness harnessSession
	// promptIDs maps the hash of an idempotency key to the id of the prompt that first had it.
	promptIDs *lru.Cache[[sha256.Size]byte, string]

	shown      shownStatus
	watched    atomic.Bool // a prompt has had its status watched
	refreshing sync.Mutex  // keeps the updates of the status in order

	mu      sync.Mutex
	current sessionConfig
	active  *prompt // the prompt that can be steered, if one is running
}

// sessionConfig is what session/new gave a session, and session/resume may replace.
type sessionConfig struct {
	inner *runtime.Session
	// rt is the runtime that inner belongs to. After a reload it may not be the server's current one.
	rt      *runtime.Runtime
	cwd     string // the latest working directory that the client has named, or else the stored one
	tools   runtime.Toolbox
	project *project.Project // nil if the client has none open
	stopMCP func()           // nil if the session has no MCP servers
	// takeHints returns, the first time only, what the user should know before a first answer.
	takeHints func() []string
	// sendCommands sends the list of slash commands, the first time only.
	sendCommands func()
}

func (s *session) config() sessionConfig {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.current
}

func (s *session) id() runtime.ConversationID { return s.config().inner.ID() }

func (s *session) ref() sessionRef { return sessionRef{s.id()} }

// send queues a session/update, unless u is nil.
func (s *session) send(u update.Update) { s.sendAs(sdk.ClientMethodSessionUpdate, u) }

func (s *session) sendAs(method string, u update.Update) {
	if u != nil {
		s.server.conn.notify(method, struct {
			sessionRef
			Update update.Update `json:"update"`
		}{s.ref(), u})
	}
}

// save stores a session that has had no prompt, so that it can be resumed. Any other is stored already.
func (s *session) save() error {
	inner := s.config().inner
	if s.dialect.storesSessions() && inner.Title() == "" {
		return inner.Save()
	}
	return nil
}

func (s *session) stopMCP() {
	if stop := s.config().stopMCP; stop != nil {
		stop()
	}
}

// moveTo lets an idle session use a new key, since an editor repeats the prompt that needed a login
// in the same session. A session that rt does not know has its memory on another server, and stays there.
func (s *session) moveTo(rt *runtime.Runtime) {
	if s.queue.busy() {
		return
	}
	if err := s.save(); err != nil {
		return
	}
	moved, err := rt.Sessions.Stored(s.id())
	if err != nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.current.inner, s.current.rt = moved, rt
}

// replay sends a session's history, after any prompt that is running and before any that follows.
func (s *session) replay(r *request) error {
	ticket, err := s.queue.add(r.ctx, false)
	if err != nil {
		return err
	}
	r.afterReply(ticket.leave)
	defer ticket.cancel()
	r.releaseSoon()
	ticket.wait()
	config := s.config()
	history, err := config.rt.Transcript(ticket.ctx, config.inner.ID())
	if err != nil {
		return err
	}
	w := newUpdateWriter(s, rand.Text())
	for _, event := range history {
		w.Write(config.project.Replayed(event))
	}
	s.writeResults(ticket.ctx, w, true)
	s.send(s.dialect.replayEnd())
	s.shown.forget()
	return nil
}

// writeResults sends what the session's follow-ups have reported while it was closed.
func (s *session) writeResults(ctx context.Context, w *updateWriter, replay bool) {
	results, _ := s.config().inner.Results(ctx, replay) // the next prompt looks again, and reports a store that fails
	for _, result := range results {
		w.Write(runtime.Notice(result))
	}
}

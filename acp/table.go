package acp

import (
	"strings"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"

	"buzz-hermes-acp/runtime"
)

const (
	// maxSessions bounds the table, since the harness abandons sessions without closing them.
	maxSessions = 1024
	// maxEvicted is how many evicted sessions are remembered, in case their client returns to one.
	maxEvicted = 16 * maxSessions
	// maxPersonas allows for a persona that differs from channel to channel.
	maxPersonas = 256
)

// table holds a connection's sessions.
type table struct {
	open *lru.Cache[runtime.ConversationID, *session]
	// evicted holds nil for an editor's session, which is in the store. The harness's are kept
	// whole: it sends a persona and a model only once, and answers an error by trying again.
	evicted  *lru.Cache[runtime.ConversationID, *session]
	personas *lru.Cache[string, string]
}

func newTable() *table {
	return &table{
		open: newCache[runtime.ConversationID, *session](maxSessions), evicted: newCache[runtime.ConversationID, *session](maxEvicted),
		personas: newCache[string, string](maxPersonas),
	}
}

func (t *table) knows(id runtime.ConversationID) bool {
	return t.open.Contains(id) || t.evicted.Contains(id)
}

// share returns the one copy of a persona that all sessions with it hold.
func (t *table) share(persona string) string {
	shared, ok := t.personas.Get(persona)
	if !ok {
		shared = strings.Clone(persona) // it may be a small part of a long prompt
		t.personas.Add(shared, shared)
	}
	return shared
}

func newCache[K comparable, V any](size int) *lru.Cache[K, V] {
	cache, _ := lru.New[K, V](size) // fails only for a size below one
	return cache
}

// find returns an open session, reopening one that was evicted.
func (s *server) find(r *request, id runtime.ConversationID) (*session, error) {
	if open, ok := s.sessions.open.Get(id); ok {
		return open, nil
	}
	if id == "" {
		return nil, errNoSessionID()
	}
	kept, evicted := s.sessions.evicted.Get(id)
	if !evicted {
		return nil, refuse(codeNotFound, "There is no open session %.130q.", id)
	}
	if kept == nil {
		rt := s.options().Runtime
		stored, err := rt.OpenSession(id)
		if err != nil {
			return nil, err
		}
		return s.install(r, setup{Session: stored, rt: rt}, sessionParams{})
	}
	if err := s.makeRoom(r); err != nil {
		return nil, err
	}
	s.sessions.evicted.Remove(id)
	s.sessions.open.Add(id, kept)
	return kept, nil
}

// makeRoom evicts the idle session that has gone unused the longest, if the table is full.
func (s *server) makeRoom(r *request) error {
	if s.sessions.open.Len() < maxSessions {
		return nil
	}
	for _, old := range s.sessions.open.Values() {
		if id := old.ref().SessionID; !old.busy() {
			s.sessions.open.Remove(id)
			if old.client.harness { // it has no MCP servers to reap
				s.sessions.evicted.Add(id, old)
				return nil
			}
			s.sessions.evicted.Add(id, nil)
			r.then(old.reap)
			return old.keep()
		}
	}
	return refuse(codeInvalidRequest, "All %d sessions are busy.", maxSessions)
}

// keep stores an editor's session that no prompt has stored, so that it can be resumed.
func (s *session) keep() error {
	if now := s.current(); !s.client.harness && now.Title() == "" {
		return now.Save()
	}
	return nil
}

func (s *session) reap() {
	if reap := s.current().reap; reap != nil {
		reap()
	}
}

// retireAll ends the sessions that are open when the connection ends.
func (s *server) retireAll() {
	var reaping sync.WaitGroup
	defer reaping.Wait()
	for _, open := range s.sessions.open.Values() {
		reaping.Go(open.reap)
		if err := open.keep(); err != nil {
			s.options().Log.Warn("the session cannot be resumed", "session", open.ref().SessionID, "err", err)
		}
	}
}

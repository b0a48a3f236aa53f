package acp

import (
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"

	"buzz-hermes-acp/runtime"
)

const (
	// maxSessions bounds the table, since the harness abandons sessions without closing them.
	maxSessions = 1024
	// maxEvicted is how many evicted sessions are remembered, in case their client returns to one.
	maxEvicted = 16 * maxSessions
)

// sessionTable holds a connection's sessions.
type sessionTable struct {
	open *lru.Cache[runtime.ConversationID, *session]
	// evicted holds nil for a session that is in the store. Any other is kept whole, since its
	// client sent the persona and the model only once.
	evicted *lru.Cache[runtime.ConversationID, *session]
}

func newSessionTable() *sessionTable {
	return &sessionTable{
		open:    newCache[runtime.ConversationID, *session](maxSessions),
		evicted: newCache[runtime.ConversationID, *session](maxEvicted),
	}
}

func (t *sessionTable) knows(id runtime.ConversationID) bool {
	return t.open.Contains(id) || t.evicted.Contains(id)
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
		return nil, rpcError(codeNotFound, "There is no open session %.130q.", id)
	}
	if kept == nil {
		rt := s.options().Runtime
		stored, err := rt.Sessions.Stored(id)
		if err != nil {
			return nil, err
		}
		return s.install(r, sessionConfig{inner: stored, rt: rt}, sessionParams{Cwd: stored.Cwd()})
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
		if old.queue.busy() {
			continue
		}
		s.sessions.open.Remove(old.id())
		if !old.dialect.storesSessions() { // such a session has no MCP servers to stop
			s.sessions.evicted.Add(old.id(), old)
			return nil
		}
		s.sessions.evicted.Add(old.id(), nil)
		r.afterReply(old.stopMCP)
		return old.save()
	}
	return rpcError(codeInvalidRequest, "All %d sessions are busy.", maxSessions)
}

// closeSessions ends the sessions that are open when the connection ends.
func (s *server) closeSessions() {
	var stopping sync.WaitGroup
	defer stopping.Wait()
	for _, open := range s.sessions.open.Values() {
		stopping.Go(open.stopMCP)
		if err := open.save(); err != nil {
			s.options().Log.Warn("the session cannot be resumed", "session", open.id(), "err", err)
		}
	}
}

package acp

import (
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"

	"buzz-hermes-acp/runtime"
)

const (
	// maxSessions bounds the table, since the harness abandons sessions without closing them.
	maxSessions = 1024
	// maxEvicted is how many ids of evicted sessions are kept, in case their client returns to one.
	maxEvicted = 16 * maxSessions
)

// table holds a connection's sessions.
type table struct {
	open    *lru.Cache[runtime.ConversationID, *session]
	evicted *lru.Cache[runtime.ConversationID, none]
}

func newTable() *table {
	return &table{newCache[runtime.ConversationID, *session](maxSessions), newCache[runtime.ConversationID, none](maxEvicted)}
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
	if !s.sessions.evicted.Contains(id) {
		return nil, refuse(codeNotFound, "There is no open session %.130q.", id)
	}
	if s.client.harness {
		// It would retry in the same session for ever, so an answer without the persona is better.
		s.Log.Warn("the harness returned to a session that was evicted; its persona is lost", "session", id)
		return s.install(r, s.Runtime.NewSession(runtime.SessionOptions{ID: id}), sessionParams{})
	}
	stored, err := s.Runtime.OpenSession(id)
	if err != nil {
		return nil, err
	}
	return s.install(r, stored, sessionParams{})
}

// makeRoom evicts the idle session that has gone unused the longest, if the table is full.
func (s *server) makeRoom(r *request) error {
	if s.sessions.open.Len() < maxSessions {
		return nil
	}
	for _, old := range s.sessions.open.Values() {
		if id := old.ref().SessionID; !old.busy() {
			s.sessions.open.Remove(id)
			s.sessions.evicted.Add(id, none{})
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
			s.Log.Warn("the session cannot be resumed", "session", open.ref().SessionID, "err", err)
		}
	}
}

package acp

import (
	"log/slog"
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

// sessionTable holds a connection's sessions, and evicts idle ones when it is full.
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

// get returns an open session, and counts that as a use of it.
func (t *sessionTable) get(id runtime.ConversationID) (*session, bool) { return t.open.Get(id) }

// peek returns an open session, without putting off its eviction.
func (t *sessionTable) peek(id runtime.ConversationID) (*session, bool) { return t.open.Peek(id) }

// all returns the open sessions.
func (t *sessionTable) all() []*session { return t.open.Values() }

// add opens a session. If it is not open yet, call makeRoom first.
func (t *sessionTable) add(id runtime.ConversationID, s *session) {
	t.open.Add(id, s)
	t.evicted.Remove(id)
}

func (t *sessionTable) forgetEvicted(id runtime.ConversationID) { t.evicted.Remove(id) }

// find returns an open session, or reopens one that was evicted and kept whole. For one that was
// evicted to the store it only reports inStore.
func (t *sessionTable) find(r *request, id runtime.ConversationID) (_ *session, inStore bool, _ error) {
	if open, ok := t.open.Get(id); ok {
		return open, false, nil
	}
	if id == "" {
		return nil, false, errNoSessionID()
	}
	kept, evicted := t.evicted.Get(id)
	if !evicted {
		return nil, false, rpcError(codeNotFound, "There is no open session %.130q.", id)
	}
	if kept == nil {
		return nil, true, nil
	}
	if err := t.makeRoom(r); err != nil {
		return nil, false, err
	}
	t.add(id, kept)
	return kept, false, nil
}

// makeRoom evicts the idle session that has gone unused the longest, if the table is full.
func (t *sessionTable) makeRoom(r *request) error {
	if t.open.Len() < maxSessions {
		return nil
	}
	for _, old := range t.open.Values() {
		if old.queue.busy() {
			continue
		}
		t.open.Remove(old.id())
		if !old.dialect.storesSessions() { // such a session has no MCP servers to stop
			t.evicted.Add(old.id(), old)
			return nil
		}
		t.evicted.Add(old.id(), nil)
		r.afterReply(old.stopMCP)
		return old.save()
	}
	return rpcError(codeInvalidRequest, "All %d sessions are busy.", maxSessions)
}

// remove takes a session out of the table, and returns when its prompts have been answered.
func (t *sessionTable) remove(r *request, open *session) {
	t.open.Remove(open.id())
	cancelled := open.queue.unfinished()
	open.queue.cancel(cancelled)
	r.releaseSoon()
	for _, ticket := range cancelled {
		<-ticket.left
	}
	r.afterReply(open.stopMCP)
}

// closeAll ends the sessions that are open when the connection ends.
func (t *sessionTable) closeAll(log *slog.Logger) {
	var stopping sync.WaitGroup
	defer stopping.Wait()
	for _, open := range t.open.Values() {
		stopping.Go(open.stopMCP)
		if err := open.save(); err != nil {
			log.Warn("the session cannot be resumed", "session", open.id(), "err", err)
		}
	}
}

func newCache[K comparable, V any](size int) *lru.Cache[K, V] {
	cache, _ := lru.New[K, V](size) // fails only for a size below one
	return cache
}

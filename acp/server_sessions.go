package acp

import (
	"cmp"
	"crypto/rand"
	"time"

	sdk "github.com/coder/acp-go-sdk"

	"buzz-hermes-acp/runtime"
)

// sessionResult is the result of session/new, session/load and session/resume.
type sessionResult struct {
	SessionID runtime.ConversationID `json:"sessionId,omitempty"`
	choices
}

// find returns an open session, reopening one that was evicted.
func (s *server) find(r *request, id runtime.ConversationID) (*session, error) {
	open, inStore, err := s.sessions.find(r, id)
	if !inStore {
		return open, err
	}
	rt := s.options().Runtime
	stored, err := rt.Sessions.Stored(id)
	if err != nil {
		return nil, err
	}
	return s.install(r, sessionConfig{inner: stored, rt: rt}, sessionParams{Cwd: stored.Cwd()})
}

// newSession neither opens the store nor creates anything on the backend.
func (s *server) newSession(r *request, p sessionParams) (sessionResult, error) {
	instructions, err := p.instructions(s.dialect)
	err = cmp.Or(err, p.checkServers(), checkChosenID(p.Meta.SessionID))
	if err != nil {
		return sessionResult{}, err
	}
	if _, isOpen := s.sessions.peek(p.Meta.SessionID); isOpen {
		return sessionResult{}, rpcError(codeInvalidParams, "The session %q is already open.", p.Meta.SessionID)
	}
	if err := s.authenticate(r.ctx); err != nil {
		return sessionResult{}, err
	}
	rt := s.options().Runtime
	inner := rt.Sessions.New(runtime.SessionOptions{ID: p.Meta.SessionID, Cwd: p.Cwd, Instructions: instructions, Listed: s.dialect.storesSessions()})
	open, err := s.install(r, sessionConfig{inner: inner, rt: rt}, p)
	if err != nil {
		return sessionResult{}, err
	}
	open.sendCommandsSoon(r)
	if p.Meta.SessionID == "" { // no later request can know the new id yet, so none need wait
		r.releaseSoon()
	}
	return sessionResult{inner.ID(), open.choices(r.ctx)}, nil
}

// resumeSession also serves session/load, which is a resume with a replay.
func (s *server) resumeSession(r *request, p sessionParams) (sessionResult, error) {
	if p.ReplayFrom != nil && p.ReplayFrom.Type != "start" {
		return sessionResult{}, rpcError(codeInvalidParams, "A session can be replayed only from its start.")
	}
	if err := s.authenticate(r.ctx); err != nil {
		return sessionResult{}, err
	}
	config, err := s.reopen(r, p)
	if err != nil {
		return sessionResult{}, err
	}
	open, err := s.install(r, config, p)
	if err != nil {
		return sessionResult{}, err
	}
	state := stateIdle
	if p.ReplayFrom != nil || r.method == sdk.AgentMethodSessionLoad {
		if err := open.replay(r); err != nil {
			return sessionResult{}, err
		}
	} else if open.queue.busy() {
		state = stateRunning
	} else {
		open.writeResults(r.ctx, newUpdateWriter(open, rand.Text()), false)
	}
	open.sendTitle()
	open.send(open.dialect.state(sessionState{State: state}))
	open.sendCommandsSoon(r)
	return sessionResult{choices: open.choices(r.ctx)}, nil
}

// reopen returns an open or a stored session, which keeps its system prompt unless p has another.
func (s *server) reopen(r *request, p sessionParams) (sessionConfig, error) {
	instructions, err := p.instructions(s.dialect)
	err = cmp.Or(err, p.checkServers())
	if err != nil {
		return sessionConfig{}, err
	}
	found := sessionConfig{rt: s.options().Runtime}
	if s.sessions.knows(p.SessionID) {
		open, err := s.find(r, p.SessionID)
		if err != nil {
			return sessionConfig{}, err
		}
		current := open.config()
		found.inner, found.rt = current.inner, current.rt
	} else if found.inner, err = s.openStored(r, p); err != nil {
		return sessionConfig{}, err
	}
	if instructions == "" || instructions == found.inner.Instructions() {
		return found, nil
	}
	if err := found.inner.Save(); err != nil {
		return sessionConfig{}, err
	}
	found.inner = found.rt.Sessions.New(runtime.SessionOptions{
		ID: p.SessionID, Cwd: found.inner.Cwd(), Instructions: instructions, Listed: s.dialect.storesSessions(),
	})
	return found, found.inner.Save()
}

// openStored opens a session that this connection does not have. The harness's are never on another machine.
func (s *server) openStored(r *request, p sessionParams) (*runtime.Session, error) {
	if !s.dialect.storesSessions() {
		return s.options().Runtime.Sessions.Stored(p.SessionID)
	}
	return s.options().Runtime.Sessions.Open(r.ctx, p.SessionID, p.Cwd)
}

func (s *server) listSessions(r *request, p struct{ Cwd, Cursor string }) (sdk.ListSessionsResponse, error) {
	s.reload()
	r.releaseSoon()
	page, next, err := s.options().Runtime.Sessions.List(r.ctx, p.Cwd, p.Cursor)
	list := sdk.ListSessionsResponse{Sessions: make([]sdk.SessionInfo, len(page))}
	for i, info := range page {
		list.Sessions[i] = sdk.SessionInfo{
			SessionId: sdk.SessionId(info.ID), Title: &info.Title, UpdatedAt: new(info.UpdatedAt.UTC().Format(time.RFC3339)),
			Cwd: cmp.Or(info.Cwd, p.Cwd, "/"), // it must be an absolute path, even if the session was given none
		}
	}
	if next != "" {
		list.NextCursor = &next
	}
	return list, err
}

func (s *server) closeSession(r *request, p sessionRef) (empty, error) {
	open, err := s.find(r, p.SessionID)
	if err != nil {
		return empty{}, err
	}
	err = open.save()
	s.sessions.remove(r, open)
	return empty{}, err
}

func (s *server) deleteSession(r *request, p sessionRef) (empty, error) {
	if p.SessionID == "" {
		return empty{}, errNoSessionID()
	}
	s.sessions.forgetEvicted(p.SessionID)
	rt := s.options().Runtime
	if open, ok := s.sessions.peek(p.SessionID); ok {
		rt = open.config().rt
		s.sessions.remove(r, open)
	}
	r.releaseSoon()
	if !s.dialect.storesSessions() {
		return empty{}, rt.Sessions.DeleteStored(r.ctx, p.SessionID)
	}
	return empty{}, rt.Sessions.Delete(r.ctx, p.SessionID)
}

func errNoSessionID() error { return rpcError(codeInvalidParams, "params.sessionId is missing.") }

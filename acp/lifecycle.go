package acp

import (
	"cmp"
	"crypto/rand"
	"time"

	sdk "github.com/coder/acp-go-sdk"

	"buzz-hermes-acp/runtime"
)

// opened is the result of session/new, session/load and session/resume.
type opened struct {
	SessionID runtime.ConversationID `json:"sessionId,omitempty"`
	choices
}

// newSession neither opens the store nor creates anything on the backend.
func (s *server) newSession(r *request, p sessionParams) (opened, error) {
	instructions, err := s.instructions(p)
	if err = cmp.Or(err, checkChosenID(p.Meta.SessionID)); err != nil {
		return opened{}, err
	}
	if s.sessions.open.Contains(p.Meta.SessionID) {
		return opened{}, refuse(codeInvalidParams, "The session %q is already open.", p.Meta.SessionID)
	}
	if err := s.checkLogin(r.ctx); err != nil {
		return opened{}, err
	}
	rt := s.options().Runtime
	inner := rt.NewSession(runtime.SessionOptions{ID: p.Meta.SessionID, Cwd: p.Cwd, Instructions: instructions, Listed: !s.client.harness})
	open, err := s.install(r, setup{Session: inner, rt: rt}, p)
	if err != nil {
		return opened{}, err
	}
	open.advertiseSoon(r)
	if p.Meta.SessionID == "" { // nothing behind this request can be about its session
		r.yield()
	}
	return opened{inner.ID(), open.choices(r.ctx)}, nil
}

// resumeSession also serves session/load, which is a resume with a replay.
func (s *server) resumeSession(r *request, p sessionParams) (opened, error) {
	if p.ReplayFrom != nil && p.ReplayFrom.Type != "start" {
		return opened{}, refuse(codeInvalidParams, "A session can be replayed only from its start.")
	}
	if err := s.checkLogin(r.ctx); err != nil {
		return opened{}, err
	}
	inner, err := s.reopen(r, p)
	if err != nil {
		return opened{}, err
	}
	open, err := s.install(r, inner, p)
	if err != nil {
		return opened{}, err
	}
	state := stateIdle
	if p.ReplayFrom != nil || r.method == sdk.AgentMethodSessionLoad {
		if err := open.replay(r); err != nil {
			return opened{}, err
		}
	} else if open.busy() {
		state = stateRunning
	}
	open.send(open.client.state(sessionState{State: state}))
	open.advertiseSoon(r)
	return opened{choices: open.choices(r.ctx)}, nil
}

// reopen returns an open or a stored session, which keeps its system prompt unless p has another.
func (s *server) reopen(r *request, p sessionParams) (setup, error) {
	instructions, err := s.instructions(p)
	if err != nil {
		return setup{}, err
	}
	found := setup{rt: s.options().Runtime}
	if s.sessions.knows(p.SessionID) {
		open, err := s.find(r, p.SessionID)
		if err != nil {
			return setup{}, err
		}
		now := open.current()
		found.Session, found.rt = now.Session, now.rt
	} else if found.Session, err = found.rt.OpenSession(p.SessionID); err != nil {
		return setup{}, err
	}
	if instructions == "" || instructions == found.Instructions() {
		return found, nil
	}
	if err := found.Save(); err != nil {
		return setup{}, err
	}
	found.Session = found.rt.NewSession(runtime.SessionOptions{ID: p.SessionID, Instructions: instructions})
	return found, found.Save()
}

// replay sends a session's history, after any turn that is running and before any that follows.
func (s *session) replay(r *request) error {
	j, err := s.enqueue(r.ctx, false)
	if err != nil {
		return err
	}
	r.then(j.leave)
	defer j.cancel()
	r.yield()
	j.wait()
	inner := s.current()
	history, err := inner.rt.Transcript(j.ctx, inner.ID())
	if err != nil {
		return err
	}
	n := newNarrator(s, rand.Text())
	for _, event := range history {
		n.tell(event)
	}
	s.send(s.client.replayed())
	s.send(titled(inner.Title(), ""))
	return nil
}

// titled reports a title, or is nil if that has not changed.
func titled(title, before string) update {
	if title == before {
		return nil
	}
	return sessionInfo{kind: kind{"session_info_update"}, Title: title}
}

func (s *server) listSessions(_ *request, p struct{ Cwd, Cursor string }) (sdk.ListSessionsResponse, error) {
	s.reload()
	page, next, err := s.options().Runtime.Sessions(p.Cwd, p.Cursor)
	list := sdk.ListSessionsResponse{Sessions: make([]sdk.SessionInfo, len(page))}
	for i, info := range page {
		list.Sessions[i] = sdk.SessionInfo{
			SessionId: sdk.SessionId(info.ID), Title: &info.Title, UpdatedAt: new(info.UpdatedAt.UTC().Format(time.RFC3339)),
			Cwd: cmp.Or(info.Cwd, "/"), // it must be an absolute path, even if the session was given none
		}
	}
	if next != "" {
		list.NextCursor = &next
	}
	return list, err
}

func (s *server) closeSession(r *request, p sessionRef) (none, error) {
	open, err := s.find(r, p.SessionID)
	if err != nil {
		return none{}, err
	}
	err = open.keep()
	s.remove(r, open)
	return none{}, err
}

func (s *server) deleteSession(r *request, p sessionRef) (none, error) {
	if p.SessionID == "" {
		return none{}, errNoSessionID()
	}
	s.sessions.evicted.Remove(p.SessionID)
	rt := s.options().Runtime
	if open, ok := s.sessions.open.Peek(p.SessionID); ok {
		rt = open.current().rt
		s.remove(r, open)
	}
	r.yield()
	return none{}, rt.DeleteSession(r.ctx, p.SessionID)
}

// remove takes a session out of the table, and returns when its prompts have been answered.
func (s *server) remove(r *request, open *session) {
	s.sessions.open.Remove(open.ref().SessionID)
	cancelled := open.unfinished()
	open.cancel(cancelled)
	r.yield()
	for _, j := range cancelled {
		<-j.left
	}
	r.then(open.reap)
}

func errNoSessionID() error { return refuse(codeInvalidParams, "params.sessionId is missing.") }

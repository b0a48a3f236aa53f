package runtime

import (
	"context"
	"sync"

	"buzz-hermes-acp/runtime/store"
)

// SessionState is what a [SessionHost] has recorded of a session so far.
type SessionState struct {
	Title string
	// Calls counts the calls of the model, and Tokens all that they have read and written.
	Calls, Tokens int
	// Window is how many tokens the model's context holds, or 0 if that is not known.
	Window int
}

// ContextFill says how full the model's context was at the end of its latest call, in tokens.
type ContextFill struct{ Used, Size int }

// callMeter works out the size of one call of the model. A host gives only running totals, so
// the size is known when two readings are one call apart.
type callMeter struct {
	mu      sync.Mutex // held during a reading, which keeps the readings in order
	session SessionID
	last    SessionState
	used    int // by the call with which last ends; 0 if that is not known
}

func (m *callMeter) add(session SessionID, state SessionState) {
	if session != m.session {
		m.session, m.last, m.used = session, SessionState{}, 0
	}
	switch state.Calls - m.last.Calls {
	case 0:
	case 1:
		m.used = max(state.Tokens-m.last.Tokens, 0)
	default:
		m.used = 0
	}
	m.last = state
}

// SessionStatus is what [Session.Refresh] has learnt.
type SessionStatus struct {
	Titled bool        // the host has a title for the session, which [Session.Title] now returns
	Fill   ContextFill // the zero value if it is not known
}

// Refresh asks a [SessionHost] about the session. To learn the context's fill, a caller refreshes the session
// between any two calls of the model: when a tool starts, and after a prompt. It may be called while a prompt runs.
func (s *Session) Refresh(ctx context.Context) (status SessionStatus, err error) {
	host, ok := s.rt.opts.Backend.(SessionHost)
	if !ok {
		return status, nil
	}
	s.meter.mu.Lock()
	defer s.meter.mu.Unlock()
	conv, stored, err := s.rt.conversation(s.opts.ID)
	if err != nil || !stored {
		return status, err
	}
	ctx, cancel := context.WithTimeout(ctx, briefWait)
	defer cancel()
	state, err := host.SessionState(ctx, conv.Session, s.Choice().Model)
	if err != nil {
		return status, err
	}
	s.meter.add(conv.Session, state)
	if state.Window > 0 && (s.meter.used > 0 || state.Calls == 0) {
		status.Fill = ContextFill{s.meter.used, state.Window}
	}
	title := s.rt.Sessions.asTitle(state.Title)
	status.Titled = title != ""
	if !status.Titled || title == s.Title() {
		return status, nil
	}
	return status, s.rt.opts.Store.Write(func(tx *store.Tx) {
		store.ConversationsIn(tx).SetTitle(s.opts.ID, title)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.title = title
	})
}

package runtime

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"buzz-hermes-acp/runtime/store"
)

// briefWait is how long the backend may be silent before work goes on with what this machine knows.
const briefWait = 3 * time.Second

// SessionHost is a [Backend] that keeps sessions where other machines can reach them too.
type SessionHost interface {
	// EachSession calls visit for the sessions that the API's clients have made, the most recently
	// used first, until visit returns false. A server that lists none has none.
	EachSession(ctx context.Context, visit func(HostedSession) bool) error
	// MarkCleared records that a user has left a session's memory behind. An unknown session is a success.
	MarkCleared(ctx context.Context, session SessionID) error
	// SessionState describes one session, whose turns use the given model. An unknown one has had no calls.
	SessionState(ctx context.Context, session SessionID, model string) (SessionState, error)
}

// HostedSession is one session on a [SessionHost].
type HostedSession struct {
	Session SessionID
	Title   string // as the host made it or a user set it there; often empty
	Preview string // the start of its first input, on one line
	UsedAt  time.Time
	Cleared bool // it has not been used since [SessionHost.MarkCleared]
}

// eachHosted is [SessionHost.EachSession], for any backend. With brief, it gives up on one that is silent for [briefWait].
func (rt *Runtime) eachHosted(ctx context.Context, brief bool, visit func(HostedSession) bool) error {
	host, ok := rt.opts.Backend.(SessionHost)
	if !ok {
		return nil
	} else if !brief {
		return host.EachSession(ctx, visit)
	}
	ctx, giveUp := context.WithCancel(ctx)
	defer giveUp()
	silence := time.AfterFunc(briefWait, giveUp)
	defer silence.Stop()
	return host.EachSession(ctx, func(h HostedSession) bool {
		silence.Reset(briefWait)
		return visit(h)
	})
}

// holds reports whether h is a memory of the listed session with this id. Beside the names that hold the
// id, that is the one which the store derives from it. The id of a Buzz conversation, which has slashes, never matches so.
func (h HostedSession) holds(id ConversationID) bool {
	if name, ok := parseListedName(h.Session); ok {
		return name.id == id
	}
	return !strings.Contains(string(id), "/") && h.Session == store.SessionNamedAfter(id)
}

// replaces reports whether h is a later memory of its session than the one that this machine has.
func (h HostedSession) replaces(local SessionID) bool {
	theirs, _ := parseListedName(h.Session)
	ours, named := parseListedName(local)
	return h.Session != local && (theirs.generation > ours.generation || named && ours.generation == 0)
}

// hostedTitle returns the host's title for a session, or else the start of the user's first words.
func (rt *Runtime) hostedTitle(h HostedSession) string {
	words, _, _ := strings.Cut(h.Preview, "  [") // a note begins so, once its line breaks are spaces
	return cmp.Or(rt.asTitle(h.Title), rt.asTitle(words), "Untitled")
}

// locate brings this machine's state of a listed session up to date with the backend, where another machine
// may have begun the session, or used /new in it. It stores nothing if the backend does not have it.
func (rt *Runtime) locate(ctx context.Context, id ConversationID, brief bool) error {
	local, stored, err := rt.conversation(id)
	if err != nil || id == "" || stored && !local.Listed {
		return err
	}
	var latest HostedSession
	used := local.Title != ""
	err = rt.eachHosted(ctx, brief || used, func(h HostedSession) bool {
		if h.holds(id) || stored && h.Session == local.Session {
			latest = h
		}
		return latest.Session == ""
	})
	if err != nil && used {
		rt.opts.Log.Warn("cannot see whether another machine has changed the session", "session", id, "err", err)
		return nil
	} else if err != nil || latest.Session == "" {
		return err
	}
	return rt.opts.Store.Write(func(tx *store.Tx) { rt.adoptHosted(tx, id, latest) })
}

func (rt *Runtime) adoptHosted(tx *store.Tx, id ConversationID, h HostedSession) {
	c, stored := tx.Conversation(id)
	moved := !stored || h.replaces(c.Session)
	switch {
	case !moved && h.Session != c.Session: // this machine has used /new since
	case moved || h.Cleared || c.Title == "":
		tx.UpdateConversation(id, func(c *store.Conversation) {
			c.Listed, c.Session, c.Title = true, h.Session, rt.hostedTitle(h)
			if h.Cleared {
				c.Session = nextSession(*c)
			}
		})
	default:
		tx.SetTitle(id, cmp.Or(rt.asTitle(h.Title), c.Title))
	}
}

// markCleared lets other machines know of a /new before the next prompt shows it.
func (rt *Runtime) markCleared(ctx context.Context, left store.Conversation) {
	host, ok := rt.opts.Backend.(SessionHost)
	if !ok || !left.Listed || left.Title == "" {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, briefWait)
	defer cancel()
	if err := host.MarkCleared(ctx, left.Session); err != nil {
		rt.opts.Log.Warn("other machines will not see this /new before the next prompt", "session", left.ID, "err", err)
	}
}

// OpenSession returns a session that this machine or the backend has, or an error that wraps [ErrNoSession].
// One that has been used here opens while the backend is down. Cwd, unless it is empty, is the client's
// working directory from now on.
func (rt *Runtime) OpenSession(ctx context.Context, id ConversationID, cwd string) (*Session, error) {
	_, stored, err := rt.conversation(id)
	if err != nil {
		return nil, err
	}
	unreached := rt.locate(ctx, id, stored)
	if unreached != nil && !stored {
		return nil, unreached
	}
	s, err := rt.StoredSession(id)
	if err != nil {
		return nil, err
	}
	s.located.Store(unreached == nil)
	if cwd == "" || cwd == s.opts.Cwd {
		return s, nil
	}
	s.opts.Cwd = cwd
	return s, s.Save()
}

// StoredSession returns a session as this machine has it, or an error that wraps [ErrNoSession].
func (rt *Runtime) StoredSession(id ConversationID) (*Session, error) {
	c, stored, err := rt.conversation(id)
	if err != nil {
		return nil, err
	} else if !stored {
		return nil, fmt.Errorf("%w: %.100q", ErrNoSession, id)
	}
	s := rt.NewSession(SessionOptions{ID: id, Cwd: c.Cwd, Instructions: c.Instructions, Listed: c.Listed})
	s.adopt(c)
	return s, nil
}

// locateOnce finds the memory of a session whose id the client chose, before its first prompt in this process.
func (s *Session) locateOnce(ctx context.Context, brief bool) error {
	if !s.opts.Listed || s.isNew || s.located.Load() {
		return nil
	}
	err := s.rt.locate(ctx, s.opts.ID, brief)
	s.located.Store(err == nil)
	return err
}

func (rt *Runtime) conversation(id ConversationID) (c store.Conversation, stored bool, err error) {
	err = rt.opts.Store.Read(func(tx *store.Tx) { c, stored = tx.Conversation(id) })
	return c, stored, err
}

package runtime

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"buzz-hermes-acp/runtime/store"
)

// recentSessions is how many of the backend's sessions are searched for an id that it seems not to know.
const recentSessions = 100

// errNotASession means that an id is that of a conversation which no editor or terminal may open.
var errNotASession = fmt.Errorf("%w, since the id belongs to Buzz or to a job", ErrNoSession)

// search says how hard [Sessions.locate] looks.
type search struct {
	brief bool // it gives up on a backend that is silent for [briefWait]
	// mayBeNew is for an id that somebody chose. Hermes cannot search its list, so all of that is
	// read only if the session's first memory is there.
	mayBeNew bool
}

// locate brings this machine's state of a listed session up to date with the backend, where another machine
// may have begun the session, or used /new in it. It stores nothing if the backend does not have it.
func (ss *Sessions) locate(ctx context.Context, id ConversationID, how search) error {
	local, stored, err := ss.rt.conversation(id)
	switch {
	case err != nil:
		return err
	case isForeign(local, stored):
		return fmt.Errorf("%w: %.200q", errNotASession, id)
	case id == "" || stored && !local.Listed:
		return nil
	}
	used := local.Title != ""
	latest, err := ss.latestMemory(ctx, local, search{how.brief || used, how.mayBeNew && !used})
	if err != nil && used {
		ss.rt.opts.Log.Warn("cannot see whether another machine has changed the session", "session", id, "err", err)
		return nil
	} else if err != nil || latest.Session == "" {
		return err
	}
	// After a /new, each machine names the next memory for itself. The one that is used first counts.
	ours, _ := parseListedName(local.Session)
	usedElsewhereFirst := ours.generation > 0 && latest.Session != local.Session && latest.ClearedAt.IsZero() &&
		!latest.BeganAt.Before(time.UnixMilli(ours.generation)) && ss.hostLacks(ctx, local.Session)
	return ss.rt.opts.Store.Write(func(tx *store.Tx) { ss.adoptHosted(tx, id, latest, usedElsewhereFirst) })
}

// latestMemory returns the memory in which a session goes on, or the zero value. That is the one which was
// used last, unless a /new has replaced it: an editor that was open elsewhere goes on in the old one.
func (ss *Sessions) latestMemory(ctx context.Context, local store.Conversation, how search) (latest HostedSession, err error) {
	seen := 0
	err = ss.eachHosted(ctx, how.brief, func(h HostedSession) bool {
		if (h.holds(local.ID) || local.Listed && h.Session == local.Session) && (latest.Session == "" || h.replaces(latest.Session)) {
			latest = h
		}
		if latest.Session != "" {
			return !latest.ClearedAt.IsZero() && h.UsedAt.After(latest.ClearedAt)
		}
		seen++
		return !how.mayBeNew || seen != recentSessions || !ss.neverBegun(ctx, local.ID)
	})
	return latest, err
}

func (ss *Sessions) adoptHosted(tx *store.Tx, id ConversationID, h HostedSession, usedElsewhereFirst bool) {
	c, stored := store.ConversationsIn(tx).Get(id)
	moved := !stored || usedElsewhereFirst || h.replaces(c.Session)
	switch {
	case !moved && h.Session != c.Session: // this machine has used /new since
	case moved || h.isCleared() || c.Title == "":
		store.ConversationsIn(tx).Update(id, func(c *store.Conversation) {
			c.Listed, c.Session, c.Title = true, h.Session, ss.hostedTitle(h)
			if h.isCleared() {
				c.Session = nextSession(*c)
			}
		})
	default:
		store.ConversationsIn(tx).SetTitle(id, cmp.Or(ss.asTitle(h.Title), c.Title))
	}
}

// Open returns a session that this machine or the backend has, or an error that wraps [ErrNoSession].
// One that has been used here opens while the backend is down. Cwd, unless it is empty, is the client's
// working directory from now on.
func (ss *Sessions) Open(ctx context.Context, id ConversationID, cwd string) (*Session, error) {
	return ss.open(ctx, id, cwd, false)
}

// Named is [Sessions.Open] for an id that a user chose. It starts a listed session if the id is new or empty.
func (ss *Sessions) Named(ctx context.Context, id ConversationID, cwd string) (s *Session, isNew bool, err error) {
	s, err = ss.open(ctx, id, cwd, true)
	if !errors.Is(err, ErrNoSession) || errors.Is(err, errNotASession) {
		return s, false, err
	}
	s = ss.New(SessionOptions{ID: id, Cwd: cwd, Listed: true})
	s.located.Store(true)
	return s, true, nil
}

func (ss *Sessions) open(ctx context.Context, id ConversationID, cwd string, mayBeNew bool) (*Session, error) {
	_, stored, err := ss.rt.conversation(id)
	if err != nil {
		return nil, err
	}
	locateErr := ss.locate(ctx, id, search{brief: stored, mayBeNew: mayBeNew})
	if locateErr != nil && !stored || errors.Is(locateErr, errNotASession) {
		return nil, locateErr
	}
	s, err := ss.Stored(id)
	if err != nil {
		return nil, err
	}
	s.located.Store(locateErr == nil)
	if cwd == "" || cwd == s.opts.Cwd {
		return s, nil
	}
	s.opts.Cwd = cwd
	return s, s.Save()
}

// Stored returns a session as this machine has it, or an error that wraps [ErrNoSession].
func (ss *Sessions) Stored(id ConversationID) (*Session, error) {
	c, stored, err := ss.rt.conversation(id)
	if err != nil {
		return nil, err
	} else if !stored || isBuzzConversation(id) {
		return nil, fmt.Errorf("%w: %.100q", ErrNoSession, id)
	}
	s := ss.New(SessionOptions{ID: id, Cwd: c.Cwd, Instructions: c.Instructions, Listed: c.Listed})
	s.adopt(c)
	return s, nil
}

// locateOnce finds the memory of a session whose id the client chose, before its first prompt in this process.
func (s *Session) locateOnce(ctx context.Context, brief bool) error {
	if !s.opts.Listed || s.isNew || s.located.Load() {
		return nil
	}
	err := s.rt.Sessions.locate(ctx, s.opts.ID, search{brief: brief, mayBeNew: true})
	s.located.Store(err == nil)
	return err
}

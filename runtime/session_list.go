package runtime

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"buzz-hermes-acp/runtime/record"
	"buzz-hermes-acp/runtime/store"
)

const sessionsPerPage = 100

// ErrNoSession means that no session has the given id.
var ErrNoSession = errors.New("no such session")

// SessionInfo is one entry of [Sessions.List].
type SessionInfo struct {
	ID         ConversationID
	Title, Cwd string
	UpdatedAt  time.Time
	// Elsewhere says that only the backend has the session, so it has no Cwd on this machine.
	Elsewhere bool
}

// compareSessions puts the newest session first.
func compareSessions(a, b SessionInfo) int {
	return cmp.Or(b.UpdatedAt.Compare(a.UpdatedAt), cmp.Compare(b.ID, a.ID))
}

// List returns a page of the listed sessions that have had a prompt, newest first, and the cursor of
// the next page or "". An empty cwd matches all; an empty cursor is the first page. Sessions that only the
// backend has are included if it answers soon. They have no directory on this machine, and so match any.
func (ss *Sessions) List(ctx context.Context, cwd, cursor string) (page []SessionInfo, next string, err error) {
	millis, afterID, _ := strings.Cut(cursor, ":")
	after, err := strconv.ParseInt(millis, 10, 64)
	if err != nil && cursor != "" {
		return nil, "", Failf(ErrUnknownChoice, "The cursor %.100q did not come from this list.", cursor)
	}
	wanted := func(s SessionInfo) bool {
		isLater := cursor == "" || compareSessions(s, SessionInfo{ID: ConversationID(afterID), UpdatedAt: time.UnixMilli(after)}) > 0
		return isLater && (cwd == "" || s.Cwd == cwd || s.Elsewhere)
	}
	// The first page reads only as much of the backend's list as it needs. The second reads it all, for the rest.
	var sessions sessionSet
	if kept := ss.laterPages.Swap(nil); kept != nil && cursor != "" {
		sessions = *kept
	} else {
		found, oldest := 0, time.Time{}
		sessions, err = ss.allSessions(ctx, func(s SessionInfo) bool {
			if found <= sessionsPerPage && wanted(s) {
				found++
				if found == 1 || s.UpdatedAt.Before(oldest) {
					oldest = s.UpdatedAt
				}
			}
			return cursor != "" || found <= sessionsPerPage || !s.UpdatedAt.Before(oldest) // some may share a millisecond
		})
	}
	for _, s := range sessions {
		if wanted(s) {
			page = append(page, s)
		}
	}
	slices.SortFunc(page, compareSessions)
	if len(page) > sessionsPerPage {
		page = page[:sessionsPerPage]
		last := page[len(page)-1]
		next = fmt.Sprintf("%d:%s", last.UpdatedAt.UnixMilli(), last.ID)
		if cursor != "" {
			ss.laterPages.Store(&sessions)
		}
	}
	return page, next, err
}

// Newest returns the session that was last used on this machine in cwd, or with "" in any directory.
// Its ID is empty if there is none.
func (ss *Sessions) Newest(cwd string) (newest SessionInfo, err error) {
	err = ss.rt.opts.Store.Read(func(tx *store.Tx) {
		for _, c := range store.ConversationsIn(tx).Listed() {
			if s := localInfo(c); (cwd == "" || s.Cwd == cwd) && compareSessions(s, newest) < 0 {
				newest = s
			}
		}
	})
	return newest, err
}

func localInfo(c store.Conversation) SessionInfo {
	return SessionInfo{ID: c.ID, Title: c.Title, Cwd: c.Cwd, UpdatedAt: c.UpdatedAt.Time()}
}

type sessionSet map[ConversationID]SessionInfo

// allSessions joins this machine's sessions with the backend's, which it reads, newest first, until more returns false.
func (ss *Sessions) allSessions(ctx context.Context, more func(SessionInfo) bool) (sessionSet, error) {
	var local []store.Conversation
	if err := ss.rt.opts.Store.Read(func(tx *store.Tx) { local = store.ConversationsIn(tx).Listed() }); err != nil {
		return nil, err
	}
	sessions, owners := sessionSet{}, map[SessionID]ConversationID{}
	memories := map[ConversationID]SessionID{}
	for _, c := range local {
		sessions[c.ID], owners[c.Session], memories[c.ID] = localInfo(c), c.ID, c.Session
	}
	seen := map[ConversationID]bool{}
	err := ss.eachHosted(ctx, true, func(h HostedSession) bool {
		name, _ := parseListedName(h.Session)
		id := cmp.Or(name.id, owners[h.Session])
		if id == "" || seen[id] {
			return true
		}
		seen[id] = true
		info, known := sessions[id]
		switch {
		case !known:
			info = SessionInfo{ID: id, Title: ss.hostedTitle(h), Elsewhere: true}
		case h.replaces(memories[id]):
			info.Title = ss.hostedTitle(h)
		case h.Session == memories[id]:
			info.Title = cmp.Or(ss.asTitle(h.Title), info.Title)
		}
		if h.UsedAt.After(info.UpdatedAt) {
			info.UpdatedAt = h.UsedAt.Truncate(time.Millisecond) // as a cursor has it
		}
		sessions[id] = info
		return more(info)
	})
	if err != nil {
		ss.rt.opts.Log.Warn("sessions from other machines may be missing from the list", "err", causeOf(err))
	}
	return sessions, nil
}

// Delete stops a session's work, and deletes it here and on the backend, with what /new has left
// behind. Deleting an unknown session succeeds, and the id of a Buzz conversation or a job counts as unknown.
// A [Session] of that id must not be used afterwards.
func (ss *Sessions) Delete(ctx context.Context, id ConversationID) error {
	if conv, stored, err := ss.rt.conversation(id); err != nil || isForeign(conv, stored) {
		return err
	}
	ss.laterPages.Store(nil)
	if err := ss.DeleteStored(ctx, id); err != nil {
		return err
	}
	var memories []SessionID
	err := ss.eachHosted(ctx, false, func(h HostedSession) bool {
		if h.holds(id) {
			memories = append(memories, h.Session)
		}
		return true
	})
	for i := 0; err == nil && i < len(memories); i++ {
		err = ss.rt.opts.Backend.Forget(ctx, memories[i])
	}
	return err
}

// DeleteStored deletes what this machine has of a session, and the memory that it knows on the backend.
func (ss *Sessions) DeleteStored(ctx context.Context, id ConversationID) error {
	conv, stored, err := ss.rt.conversation(id)
	if err != nil || !stored || isBuzzConversation(id) {
		return err
	}
	if _, err := ss.rt.Stop(ctx, store.StopCommand, WholeTurns(id)); err != nil {
		return err
	}
	lease, err := ss.rt.acquire(ctx, id, nil)
	if err != nil {
		return err
	}
	defer lease.Release()
	// The journal goes first: a server that needs one cannot be asked to forget.
	if err := ss.rt.opts.Store.Write(func(tx *store.Tx) { store.SessionsIn(tx).Delete(conv.Session) }); err != nil {
		return err
	}
	if err := ss.rt.opts.Backend.Forget(ctx, conv.Session); err != nil {
		return err
	}
	return ss.rt.opts.Store.Write(func(tx *store.Tx) {
		lease.Record(tx, record.Interrupted, record.SourceOf(tx, id))
		lease.Close(tx, false)
		store.ConversationsIn(tx).Delete(id)
	})
}

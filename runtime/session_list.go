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

// SessionInfo is one entry of [Runtime.Sessions].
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

// Sessions returns a page of the listed sessions that have had a prompt, newest first, and the cursor of
// the next page or "". An empty cwd matches all; an empty cursor is the first page. Sessions that only the
// backend has are included if it answers soon. They have no directory on this machine, and so match any.
func (rt *Runtime) Sessions(ctx context.Context, cwd, cursor string) (page []SessionInfo, next string, err error) {
	millis, afterID, _ := strings.Cut(cursor, ":")
	after, err := strconv.ParseInt(millis, 10, 64)
	if err != nil && cursor != "" {
		return nil, "", Failf(ErrUnknownChoice, "The cursor %.100q did not come from this list.", cursor)
	}
	sessions, err := rt.allSessions(ctx)
	for _, s := range sessions {
		isLater := cursor == "" || compareSessions(s, SessionInfo{ID: ConversationID(afterID), UpdatedAt: time.UnixMilli(after)}) > 0
		if isLater && (cwd == "" || s.Cwd == cwd || s.Elsewhere) {
			page = append(page, s)
		}
	}
	slices.SortFunc(page, compareSessions)
	if len(page) > sessionsPerPage {
		page = page[:sessionsPerPage]
		last := page[len(page)-1]
		next = fmt.Sprintf("%d:%s", last.UpdatedAt.UnixMilli(), last.ID)
	}
	return page, next, err
}

// allSessions joins this machine's sessions with the backend's.
func (rt *Runtime) allSessions(ctx context.Context) (map[ConversationID]SessionInfo, error) {
	var local []store.Conversation
	if err := rt.opts.Store.Read(func(tx *store.Tx) { local = tx.Listed() }); err != nil {
		return nil, err
	}
	sessions, owners := map[ConversationID]SessionInfo{}, map[SessionID]ConversationID{}
	memories := map[ConversationID]SessionID{}
	for _, c := range local {
		sessions[c.ID], owners[c.Session], memories[c.ID] = SessionInfo{c.ID, c.Title, c.Cwd, c.UpdatedAt.Time(), false}, c.ID, c.Session
	}
	seen := map[ConversationID]bool{}
	err := rt.eachHosted(ctx, true, func(h HostedSession) bool {
		name, _ := parseListedName(h.Session)
		id := cmp.Or(name.id, owners[h.Session])
		if id == "" || seen[id] {
			return true
		}
		seen[id] = true
		info, known := sessions[id]
		switch {
		case !known:
			info = SessionInfo{ID: id, Title: rt.hostedTitle(h), Elsewhere: true}
		case h.replaces(memories[id]):
			info.Title = rt.hostedTitle(h)
		case h.Session == memories[id]:
			info.Title = cmp.Or(rt.asTitle(h.Title), info.Title)
		}
		if h.UsedAt.After(info.UpdatedAt) {
			info.UpdatedAt = h.UsedAt
		}
		sessions[id] = info
		return true
	})
	if err != nil {
		rt.opts.Log.Warn("sessions from other machines may be missing from the list", "err", err)
	}
	return sessions, nil
}

// DeleteSession stops a session's work, and deletes it here and on the backend, with what /new has left
// behind. Deleting an unknown session succeeds. A [Session] of that id must not be used afterwards.
func (rt *Runtime) DeleteSession(ctx context.Context, id ConversationID) error {
	if err := rt.deleteStored(ctx, id); err != nil {
		return err
	}
	var memories []SessionID
	err := rt.eachHosted(ctx, false, func(h HostedSession) bool {
		if h.holds(id) {
			memories = append(memories, h.Session)
		}
		return true
	})
	for i := 0; err == nil && i < len(memories); i++ {
		err = rt.opts.Backend.Forget(ctx, memories[i])
	}
	return err
}

// deleteStored deletes what this machine has of a session, and the memory that it knows on the backend.
func (rt *Runtime) deleteStored(ctx context.Context, id ConversationID) error {
	conv, stored, err := rt.conversation(id)
	if err != nil || !stored {
		return err
	}
	if _, err := rt.Stop(ctx, store.StopCommand, WholeTurns(id)); err != nil {
		return err
	}
	lease, err := rt.acquire(ctx, id, nil)
	if err != nil {
		return err
	}
	defer lease.Release()
	// The journal goes first: a server that needs one cannot be asked to forget.
	if err := rt.opts.Store.Write(func(tx *store.Tx) { tx.DeleteHistory(conv.Session) }); err != nil {
		return err
	}
	if err := rt.opts.Backend.Forget(ctx, conv.Session); err != nil {
		return err
	}
	return rt.opts.Store.Write(func(tx *store.Tx) {
		lease.Record(tx, record.Interrupted, record.SourceOf(tx, id))
		lease.Close(tx, false)
		tx.DeleteConversation(id)
	})
}

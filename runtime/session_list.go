package runtime

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"buzz-hermes-acp/runtime/record"
	"buzz-hermes-acp/runtime/store"
)

const sessionsPerPage = 100

// ErrNoSession means that no session has the given id.
var ErrNoSession = errors.New("no such session")

// OpenSession returns a session that exists, or an error that wraps [ErrNoSession]. Cwd, unless it is
// empty, is the client's working directory from now on.
func (rt *Runtime) OpenSession(_ context.Context, id ConversationID, cwd string) (*Session, error) {
	s, err := rt.StoredSession(id)
	if err == nil && cwd != "" {
		s.opts.Cwd = cwd
	}
	return s, err
}

// StoredSession returns a session as this machine's state has it, or an error that wraps [ErrNoSession].
func (rt *Runtime) StoredSession(id ConversationID) (*Session, error) {
	var c store.Conversation
	var found bool
	if err := rt.opts.Store.Read(func(tx *store.Tx) { c, found = tx.Conversation(id) }); err != nil {
		return nil, err
	}
	if !found {
		return nil, fmt.Errorf("%w: %.100q", ErrNoSession, id)
	}
	s := rt.NewSession(SessionOptions{ID: id, Cwd: c.Cwd, Instructions: c.Instructions, Listed: c.Listed})
	s.adopt(c)
	return s, nil
}

// SessionInfo is one entry of [Runtime.Sessions].
type SessionInfo struct {
	ID         ConversationID
	Title, Cwd string
	UpdatedAt  time.Time
}

// Sessions returns a page of the listed sessions that have had a prompt, newest first, and the
// cursor of the next page or "". An empty cwd matches all; an empty cursor is the first page.
func (rt *Runtime) Sessions(_ context.Context, cwd, cursor string) (page []SessionInfo, next string, err error) {
	before, beforeID := int64(math.MaxInt64), ""
	if cursor != "" {
		var millis string
		millis, beforeID, _ = strings.Cut(cursor, ":")
		before, err = strconv.ParseInt(millis, 10, 64)
		if err != nil {
			return nil, "", Failf(ErrUnknownChoice, "The cursor %.100q did not come from this list.", cursor)
		}
	}
	var rows []store.Conversation
	err = rt.opts.Store.Read(func(tx *store.Tx) {
		rows = tx.Listed(cwd, store.Millis(before), ConversationID(beforeID), sessionsPerPage+1)
	})
	if len(rows) > sessionsPerPage {
		rows = rows[:sessionsPerPage]
		last := rows[len(rows)-1]
		next = fmt.Sprintf("%d:%s", last.UpdatedAt, last.ID)
	}
	for _, c := range rows {
		page = append(page, SessionInfo{c.ID, c.Title, c.Cwd, c.UpdatedAt.Time()})
	}
	return page, next, err
}

// DeleteSession stops a session's work, and deletes it here and on the backend. Deleting an
// unknown session succeeds. A [Session] of that id must not be used afterwards.
func (rt *Runtime) DeleteSession(ctx context.Context, id ConversationID) error {
	var conv store.Conversation
	var found bool
	if err := rt.opts.Store.Read(func(tx *store.Tx) { conv, found = tx.Conversation(id) }); err != nil || !found {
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

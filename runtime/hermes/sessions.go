package hermes

import (
	"cmp"
	"context"
	"fmt"
	"net/http"

	"buzz-hermes-acp/runtime"
)

const (
	// sessionsPage is the most sessions that Hermes lists at once.
	sessionsPage = 200
	// sessionsOverlap is how many sessions each page repeats, since deleting one shifts the later pages.
	sessionsOverlap = 10
	// maxSessionPages ends the list of a server that ignores the offset.
	maxSessionPages = 1000
	// endedByNew is the reason with which Hermes's own terminal ends a session on /new.
	endedByNew = "new_session"
)

// sessionHost reads Hermes's records of sessions: their list and titles, what they have used, and with which model.
type sessionHost struct {
	conn            *connection
	configuredModel func() string // as [Options.DefaultModel]
	contextLength   func() int    // as [Options.ContextLength]
}

var _ runtime.SessionHost = (*Backend)(nil)

// EachSession implements [runtime.SessionHost]. A session may be visited twice.
func (h sessionHost) EachSession(ctx context.Context, visit func(runtime.HostedSession) bool) error {
	for page := range maxSessionPages {
		path := fmt.Sprintf("../api/sessions?source=api_server&limit=%d&offset=%d", sessionsPage, page*(sessionsPage-sessionsOverlap))
		reply, err := unlessQueued(ctx, h.conn, false, func(ctx context.Context) (sessionsReply, error) {
			return callSessions[sessionsReply](ctx, h.conn.client, http.MethodGet, path)
		})
		if isMissingRoute(err) {
			return nil
		} else if err != nil {
			return h.conn.endpoint.Explain(err)
		}
		for _, r := range reply.Sessions {
			if !visit(r.hosted()) {
				return nil
			}
		}
		if len(reply.Sessions) < sessionsPage {
			break
		}
	}
	return nil
}

func (s sessionRecord) hosted() runtime.HostedSession {
	h := runtime.HostedSession{
		Session: s.firstID(), Title: s.Title, Preview: s.Preview,
		BeganAt: timeAt(s.StartedAt), UsedAt: timeAt(max(s.LastActive, s.StartedAt)),
	}
	if s.EndReason == endedByNew {
		h.ClearedAt = timeAt(s.EndedAt)
	}
	return h
}

// LacksSession implements [runtime.SessionHost].
func (h sessionHost) LacksSession(ctx context.Context, session runtime.SessionID) bool {
	_, err := get[sessionReply](ctx, h.conn.client, sessionPath(session))
	return isNotFound(err)
}

// MarkCleared implements [runtime.SessionHost].
func (h sessionHost) MarkCleared(ctx context.Context, session runtime.SessionID) error {
	current, err := h.conn.client.currentID(ctx, session)
	if err == nil {
		err = h.conn.client.send(ctx, http.MethodPatch, sessionPath(current), encode(endRequest{endedByNew}))
	}
	if isNotFound(err) || isMissingRoute(err) {
		return nil
	}
	return err
}

// SessionState implements [runtime.SessionHost]. Hermes tells nobody the size of a model's
// context, so that is known only for its default model, from [Options.ContextLength].
func (h sessionHost) SessionState(ctx context.Context, session runtime.SessionID, model string) (state runtime.SessionState, err error) {
	records, err := h.conn.client.sessionRecords(ctx, session)
	if err != nil {
		return state, err
	}
	used := sumUsage(records)
	state.Tokens = used.Input + used.Output
	for _, r := range records {
		state.Title, state.Calls = cmp.Or(state.Title, r.Title), state.Calls+r.Calls
	}
	if caps := h.conn.cachedCaps.Load(); h.contextLength != nil && (model == "" || model == h.conn.profile || caps != nil && model == caps.defaultModel) {
		state.Window = h.contextLength()
	}
	return state, nil
}

// sessionRecords returns the records of a session and of those that continue it, newest first. It is called
// after every turn, so it looks for a chain, which takes a read of the transcript, only if the session has ended.
func (c *client) sessionRecords(ctx context.Context, session runtime.SessionID) ([]sessionRecord, error) {
	reply, err := get[sessionReply](ctx, c, sessionPath(session))
	switch {
	case isNotFound(err) || isMissingRoute(err):
		return nil, nil
	case err != nil:
		return nil, err
	case reply.Session.EndReason != "":
		return c.sessionChain(ctx, session)
	default:
		return []sessionRecord{reply.Session}, nil
	}
}

package runtime

import (
	"cmp"
	"context"
	"slices"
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
	// LacksSession reports whether the host says that it has no such session. A failure gives false.
	LacksSession(ctx context.Context, session SessionID) bool
	// SessionState describes one session, whose turns use the given model. An unknown one has had no calls.
	SessionState(ctx context.Context, session SessionID, model string) (SessionState, error)
}

// HostedSession is one session on a [SessionHost].
type HostedSession struct {
	Session SessionID
	Title   string // as the host made it or a user set it there; often empty
	Preview string // the start of its first input, on one line

	BeganAt, UsedAt time.Time
	ClearedAt       time.Time // of the first [SessionHost.MarkCleared], or zero
}

// isCleared reports whether a user has left the memory behind, and nobody has used it since.
func (h HostedSession) isCleared() bool { return !h.ClearedAt.IsZero() && !h.UsedAt.After(h.ClearedAt) }

// eachHosted is [SessionHost.EachSession], for any backend. With brief, it gives up on one that is silent for [briefWait].
func (ss *Sessions) eachHosted(ctx context.Context, brief bool, visit func(HostedSession) bool) error {
	host, ok := ss.rt.opts.Backend.(SessionHost)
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
// id, that is the one which the store derives from it. The id of a Buzz conversation never matches so.
func (h HostedSession) holds(id ConversationID) bool {
	if name, ok := parseListedName(h.Session); ok {
		return name.id == id
	}
	return !isBuzzConversation(id) && h.Session == store.SessionNamedAfter(id)
}

// replaces reports whether h is a later memory of its session than the one that this machine has.
func (h HostedSession) replaces(local SessionID) bool {
	theirs, _ := parseListedName(h.Session)
	ours, named := parseListedName(local)
	return h.Session != local && (theirs.generation > ours.generation || named && ours.generation == 0)
}

// hostedTitle returns the host's title for a session, or else the start of the user's first words.
func (ss *Sessions) hostedTitle(h HostedSession) string {
	words, _, _ := strings.Cut(h.Preview, "  [") // a note begins so, once its line breaks are spaces
	return cmp.Or(ss.asTitle(h.Title), ss.asTitle(words), "Untitled")
}

// hostLacks reports whether the backend says soon that it has none of these sessions.
func (ss *Sessions) hostLacks(ctx context.Context, sessions ...SessionID) bool {
	host, ok := ss.rt.opts.Backend.(SessionHost)
	ctx, cancel := context.WithTimeout(ctx, briefWait)
	defer cancel()
	return ok && !slices.ContainsFunc(sessions, func(s SessionID) bool { return !host.LacksSession(ctx, s) })
}

// neverBegun reports whether the backend has neither of the memories with which a listed session can begin.
// It then has no later one either, unless somebody has deleted the first by hand.
func (ss *Sessions) neverBegun(ctx context.Context, id ConversationID) bool {
	first, _ := listedName{id: id}.session()
	return ss.hostLacks(ctx, first, store.SessionNamedAfter(id))
}

// markCleared lets other machines know of a /new before the next prompt shows it.
func (ss *Sessions) markCleared(ctx context.Context, left store.Conversation) {
	host, ok := ss.rt.opts.Backend.(SessionHost)
	if !ok || !left.Listed || left.Title == "" {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, briefWait)
	defer cancel()
	if err := host.MarkCleared(ctx, left.Session); err != nil {
		ss.rt.opts.Log.Warn("other machines will not see this /new before the next prompt", "session", left.ID, "err", err)
	}
}

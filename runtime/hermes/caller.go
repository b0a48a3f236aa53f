package hermes

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// Caller is who is making a call of one of our MCP tools. The call itself does not say, but Hermes
// writes each call to its session's transcript before it makes it.
type Caller int

// The callers.
const (
	// NoCaller means that no session shows such a call, so it comes from a script, or that the server lists no sessions.
	NoCaller Caller = iota
	// JobCaller is a firing of a scheduled job.
	JobCaller
	// TurnCaller is a conversation with a person.
	TurnCaller
)

// callerWindow is how long after a session's last row a call of it may still be on its way.
const callerWindow = time.Hour

// FindCaller returns who waits for the result of a call of tool. A job counts only if one of its
// call's arguments is text, so that nobody can pass for a job that happens to be running.
func (i Inspector) FindCaller(ctx context.Context, tool, text string) (Caller, error) {
	isTool := func(name string) bool { return strings.HasSuffix(name, tool) }
	callsTool := func(c *recordedCall) bool {
		return isTool(c.name) || c.name == bridgeTool && holdsString(gjson.Parse(c.args), isTool)
	}
	byJob, err := i.conn.client.isPending(ctx, "source=cron&limit=200",
		func(s sessionRecord) bool { return s.Source == "cron" && s.EndedAt == 0 },
		func(c *recordedCall) bool {
			return callsTool(c) && holdsString(gjson.Parse(c.args), func(s string) bool { return s == text })
		})
	if isMissingRoute(err) {
		return NoCaller, nil
	} else if err != nil {
		return NoCaller, i.conn.endpoint.Explain(err)
	} else if byJob {
		return JobCaller, nil
	}
	since := float64(time.Now().Add(-callerWindow).Unix())
	byTurn, err := i.conn.client.isPending(ctx, "include_children=true&limit=50", func(s sessionRecord) bool { return s.LastActive > since }, callsTool)
	if byTurn {
		return TurnCaller, nil
	}
	return NoCaller, i.conn.endpoint.Explain(err)
}

// isPending reports whether one of the sessions that a query lists and among accepts has a matching call with no result yet.
func (c *client) isPending(ctx context.Context, query string, among func(sessionRecord) bool, matches func(*recordedCall) bool) (bool, error) {
	reply, err := get[sessionsReply](ctx, c, "../api/sessions?"+query)
	if err != nil {
		return false, err
	}
	for _, session := range reply.Sessions {
		if !among(session) {
			continue
		}
		latest, err := c.transcript(ctx, session.ID, func(r row) bool { return r.Role == roleAssistant })
		if err != nil {
			return false, err
		}
		var index callIndex
		for _, r := range latest.rows {
			index.add(r)
		}
		if slices.ContainsFunc(index.latestRound(), func(call *recordedCall) bool { return !call.answered && matches(call) }) {
			return true, nil
		}
	}
	return false, nil
}

// holdsString searches JSON at any depth, and also JSON inside a string, as which a model may pass a wrapped call's arguments.
func holdsString(value gjson.Result, matches func(string) bool) (found bool) {
	if value.Type == gjson.String {
		return matches(value.Str) || gjson.Valid(value.Str) && holdsString(gjson.Parse(value.Str), matches)
	}
	if value.Type == gjson.JSON {
		value.ForEach(func(_, member gjson.Result) bool {
			found = holdsString(member, matches)
			return !found
		})
	}
	return found
}

package hermes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/llmapi"
	"buzz-hermes-acp/runtime/retry"
)

const (
	// fullPage is the most rows that a server with paging gives at once.
	fullPage = 500
	// shortPage usually holds all that a turn has added since we last looked.
	shortPage = 32
	// maxRotations is as far as Hermes itself follows a chain of rotated sessions.
	maxRotations = 32
	// maxReads is how often a transcript is read that compression rewrites meanwhile.
	maxReads = 3
)

// errRewritten means that the rows of one page were gone when the next was read.
var errRewritten = runtime.Failf(nil, "Hermes kept rewriting the conversation while I read it.")

type transcript struct {
	session runtime.SessionID // where Hermes keeps it now
	rows    []row             // oldest first
}

// transcript returns a session's rows. If enough is not nil, it may leave out those before the latest
// row that satisfies it. An unknown session is empty.
func (c *client) transcript(ctx context.Context, session runtime.SessionID, enough func(row) bool) (transcript, error) {
	for reads := 1; ; reads++ {
		past, err := c.readPages(ctx, session, enough)
		if !errors.Is(err, errRewritten) || reads == maxReads {
			return past, err
		}
	}
}

// readPages reads a transcript from its end. Hermes counts a page's offset from there too, so rows that
// arrive meanwhile shift the pages. Each page therefore overlaps the one before by a row, and only
// what precedes the oldest row so far is taken from it.
func (c *client) readPages(ctx context.Context, session runtime.SessionID, enough func(row) bool) (transcript, error) {
	limit := fullPage
	if enough != nil {
		limit = shortPage
	}
	var pages [][]row
	var oldest llmapi.Text
	for offset := 0; ; offset, limit = offset+limit-1, fullPage {
		path := fmt.Sprintf("%s/messages?inline_images=false&order=latest&limit=%d&offset=%d", sessionPath(session), limit, offset)
		reply, err := callSessions[messagesReply](ctx, c, http.MethodGet, path)
		if isNotFound(err) {
			break
		} else if err != nil {
			return transcript{}, err
		}
		if reply.Rows == nil {
			return transcript{}, llmapi.ErrNotAPI
		}
		session = cmp.Or(reply.Session, session)
		page := *reply.Rows
		isLast := len(page) != limit
		if offset > 0 {
			overlap := lastIndex(page, func(r row) bool { return r.ID == oldest })
			if overlap < 0 && (isLast || reply.Paging == nil) {
				return transcript{}, errRewritten
			}
			// A server without paging ignores the query, and gives the same rows again.
			isLast = isLast || overlap == 0 && reply.Paging == nil
			page = page[:max(overlap, 0)]
		}
		if len(page) > 0 {
			pages, oldest = append(pages, page), page[0].ID
		}
		if isLast || enough != nil && slices.ContainsFunc(page, enough) {
			break
		}
	}
	slices.Reverse(pages)
	return transcript{session, slices.Concat(pages...)}, nil
}

// currentID returns the id under which Hermes now keeps a session. Only a page of its transcript tells that.
func (c *client) currentID(ctx context.Context, session runtime.SessionID) (runtime.SessionID, error) {
	latest, err := c.transcript(ctx, session, func(row) bool { return true })
	return latest.session, err
}

// Transcript implements [runtime.Backend]. A server without the route has none.
func (b *Backend) Transcript(ctx context.Context, session runtime.SessionID) ([]runtime.Event, error) {
	read := func(ctx context.Context) (transcript, error) { return b.client.transcript(ctx, session, nil) }
	past, err := retry.Do(ctx, retryIdempotent, func() (transcript, error) { return unlessQueued(ctx, b.connection, false, read) })
	if isMissingRoute(err) {
		return nil, nil
	} else if err != nil {
		return nil, b.endpoint.Explain(err)
	}
	var events []runtime.Event
	calls := indexCalls(past.rows)
	for _, r := range past.rows {
		if reasoning := r.reasoning(); reasoning != "" {
			events = append(events, runtime.Thought(reasoning))
		}
		switch {
		case r.text() == "" || r.hidden():
		case strings.HasPrefix(r.text(), compactionOpening): // Hermes gives its summary either role
			events = append(events, runtime.Thought(r.text()))
		case r.Role == roleUser:
			events = append(events, r.userEvents()...)
		case r.Role == roleAssistant && r.text() != noAnswerNote:
			events = append(events, runtime.Text(withoutSummary(r.text())))
		}
		for i, c := range calls[:len(r.Calls)] {
			events = append(events, c.finalEvent(fmt.Sprintf("past_%s_%d", r.ID, i)))
			if plan, ok := c.plan(); ok {
				events = append(events, plan)
			}
		}
		calls = calls[len(r.Calls):]
	}
	return events, nil
}

// userEvents returns what a replay shows of a user row, which Hermes may have written itself.
func (r row) userEvents() []runtime.Event {
	switch text := r.text(); {
	case strings.HasPrefix(text, steerOpening):
		_, words, _ := strings.Cut(text, "\n")
		return []runtime.Event{runtime.UserText(strings.TrimSuffix(strings.TrimSpace(words), steerClosing))}
	case r.isRequest(), r.DisplayKind == "" && r.onlyResemblesPrompt():
		return []runtime.Event{runtime.UserText(text)}
	default:
		return nil
	}
}

// onlyResemblesPrompt reports whether a user's words begin as Hermes's "[System: …]" does, and go on after it.
func (r row) onlyResemblesPrompt() bool {
	words := strings.TrimSpace(withoutNotes(r.text()))
	return strings.HasPrefix(words, systemOpening) && !strings.HasSuffix(words, "]")
}

// Forget deletes the session, and those to which it has rotated.
func (b *Backend) Forget(ctx context.Context, session runtime.SessionID) error {
	findCurrent := func(ctx context.Context) (runtime.SessionID, error) { return b.client.currentID(ctx, session) }
	for range maxRotations {
		current, err := unlessQueued(ctx, b.connection, false, findCurrent)
		if err == nil {
			_, err = retry.Do(ctx, retryIdempotent, func() (ignoredReply, error) {
				return callSessions[ignoredReply](ctx, b.client, http.MethodDelete, sessionPath(current))
			})
		}
		if isMissingRoute(err) {
			return runtime.Failf(err, "Hermes's /api/sessions cannot be reached, so it still holds the session.")
		} else if err != nil && !isNotFound(err) {
			return b.endpoint.Explain(err)
		}
		if current == session {
			return nil
		}
	}
	return runtime.Failf(nil, "Hermes still holds a part of the session. Delete it again.")
}

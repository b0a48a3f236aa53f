package hermes

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/provider"
)

const (
	// fullPage is the most rows that a server with paging gives at once.
	fullPage = 500
	// shortPage usually holds all that a turn has added since we last looked.
	shortPage = 32
	// maxRotations is as far as Hermes itself follows a chain of rotated sessions.
	maxRotations = 32
)

type transcript struct {
	session runtime.SessionID // where Hermes keeps it now
	rows    []row             // oldest first
}

type row struct {
	id, role, content, reasoning string
	calls                        []invocation // of an assistant row
	answers                      string       // the call id of a tool row
	at                           float64      // by Hermes's clock
	hidden                       bool         // Hermes wrote its content, for the model alone
}

type invocation struct{ id, name, args string }

func readRow(fields gjson.Result) (r row) {
	for name, value := range fields.ForEach {
		switch name.Str {
		case "id":
			r.id = strings.Trim(value.Raw, `"`)
		case "role":
			r.role = value.Str
		case "content":
			r.content = flatten(value)
		case "reasoning", "reasoning_content":
			r.reasoning = cmp.Or(r.reasoning, strings.TrimSpace(value.Str))
		case "tool_call_id":
			r.answers = value.Str
		case "display_kind":
			r.hidden = value.Str == "hidden"
		case "timestamp":
			r.at = value.Num
		case "tool_calls":
			for _, c := range value.Array() {
				r.calls = append(r.calls, invocation{c.Get("id").Str, c.Get("function.name").Str, c.Get("function.arguments").String()})
			}
		}
	}
	return r
}

// flatten reads content that is a string or a list of parts.
func flatten(content gjson.Result) string {
	if !content.IsArray() {
		return content.Str
	}
	var texts []string
	for _, part := range content.Array() {
		texts = append(texts, cmp.Or(part.Get("text").Str, "[image]"))
	}
	return strings.Join(texts, "\n")
}

// read returns a session's rows. If enough is not nil, it may leave out those before the latest
// row that satisfies it. An unknown session is empty.
func (b *Backend) read(ctx context.Context, session runtime.SessionID, enough func(row) bool) (transcript, error) {
	limit := fullPage
	if enough != nil {
		limit = shortPage
	}
	var pages [][]row
	seen := map[string]bool{}
	for offset := 0; ; offset, limit = offset+limit, fullPage {
		reply, err := b.get(ctx, fmt.Sprintf("%s/messages?inline_images=false&order=latest&limit=%d&offset=%d", sessionPath(session), limit, offset))
		if unknown(err) {
			break
		} else if err != nil {
			return transcript{}, err
		}
		data := reply.Get("data")
		if !data.IsArray() {
			return transcript{}, provider.ErrNotAPI
		}
		session = cmp.Or(runtime.SessionID(reply.Get("session_id").Str), session)
		var page []row
		for _, fields := range data.ForEach {
			page = append(page, readRow(fields))
		}
		// A server without paging ignores the query, and rows that arrive meanwhile shift the pages.
		full := len(page) == limit
		if offset > 0 {
			if i := slices.IndexFunc(page, func(r row) bool { return seen[r.id] }); i >= 0 {
				page = page[:i]
			}
		}
		pages = append(pages, page)
		if !full || len(page) == 0 || enough != nil && slices.ContainsFunc(page, enough) {
			break
		}
		for _, r := range page {
			seen[r.id] = true
		}
	}
	slices.Reverse(pages)
	return transcript{session, slices.Concat(pages...)}, nil
}

// Transcript implements [runtime.Backend]. A server without the route has none.
func (b *Backend) Transcript(ctx context.Context, session runtime.SessionID) ([]runtime.Event, error) {
	past, err := persist(ctx, repeatable, func() (transcript, error) { return b.read(ctx, session, nil) })
	if lacksRoute(err) {
		return nil, nil
	} else if err != nil {
		return nil, b.endpoint.Explain(err)
	}
	var calls ledger
	for _, r := range past.rows {
		calls.enter(r)
	}
	var events []runtime.Event
	records := calls.records
	for _, r := range past.rows {
		if r.reasoning != "" {
			events = append(events, runtime.Thought(r.reasoning))
		}
		switch {
		case r.content == "" || r.hidden:
		case r.role == "user":
			events = append(events, runtime.UserText(r.content))
		case r.role == "assistant":
			events = append(events, runtime.Text(r.content))
		}
		for i, rec := range records[:len(r.calls)] {
			events = append(events, rec.describe(runtime.ToolCall{ID: fmt.Sprintf("past_%s_%d", r.id, i), Status: rec.fate()}))
			if plan, ok := rec.plan(); ok {
				events = append(events, plan)
			}
		}
		records = records[len(r.calls):]
	}
	return events, nil
}

// Forget deletes the session, and those to which it has rotated.
func (b *Backend) Forget(ctx context.Context, session runtime.SessionID) error {
	for range maxRotations {
		latest, err := b.read(ctx, session, func(row) bool { return true })
		if err == nil {
			_, err = b.call(ctx, http.MethodDelete, sessionPath(latest.session), nil)
		}
		if lacksRoute(err) {
			return runtime.Failf(err, "Hermes's /api/sessions cannot be reached, so it still holds the session.")
		} else if err != nil && !unknown(err) {
			return b.endpoint.Explain(err)
		}
		if latest.session == session {
			return nil
		}
	}
	return runtime.Failf(nil, "Hermes still holds a part of the session. Delete it again.")
}

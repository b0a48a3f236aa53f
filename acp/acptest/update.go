package acptest

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// Update is one session/update.
type Update struct {
	Kind, Session  string
	Text           string // of a chunk
	ToolID, Status string // of a tool call
	Raw            json.RawMessage
}

func readUpdate(params json.RawMessage) Update {
	u := gjson.GetBytes(params, "update")
	return Update{
		Kind: u.Get("sessionUpdate").Str, Session: gjson.GetBytes(params, "sessionId").Str,
		Text: u.Get("content.text").Str, ToolID: u.Get("toolCallId").Str, Status: u.Get("status").Str, Raw: json.RawMessage(u.Raw),
	}
}

// Updates returns every update so far.
func (c *Client) Updates() []Update {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.updates)
}

// AwaitUpdate returns the first update that matches, whether it has come already or not.
func (c *Client) AwaitUpdate(ctx context.Context, match func(Update) bool) (Update, error) {
	for seen, last := 0, false; ; {
		c.mu.Lock()
		fresh, updated := c.updates[seen:], c.updated
		c.mu.Unlock()
		if i := slices.IndexFunc(fresh, match); i >= 0 {
			return fresh[i], nil
		} else if last {
			return Update{}, ErrGone
		}
		seen += len(fresh)
		select {
		case <-updated:
		case <-c.gone:
			last = true
		case <-ctx.Done():
			return Update{}, ctx.Err()
		}
	}
}

// Text returns all that the agent has said in a session, without its thoughts.
func (c *Client) Text(session string) string { return c.chunks(session, "agent_message_chunk") }

// Thoughts returns all that the agent has streamed as thoughts in a session.
func (c *Client) Thoughts(session string) string { return c.chunks(session, "agent_thought_chunk") }

func (c *Client) chunks(session, kind string) string {
	var text strings.Builder
	for _, u := range c.Updates() {
		if u.Session == session && u.Kind == kind {
			text.WriteString(u.Text)
		}
	}
	return text.String()
}

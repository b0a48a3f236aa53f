package acp

import (
	"crypto/sha256"
	"encoding/json"
	"path"
	"strings"

	sdk "github.com/coder/acp-go-sdk"
	"github.com/tidwall/gjson"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/markdown"
)

// v2 is the preview of version 2, as @agentclientprotocol/sdk 2.14.0 speaks it.
type v2 struct{}

func (v2) greeting(o offer) any {
	type capabilities struct {
		Prompt       map[string]none `json:"prompt"`
		MCP          map[string]none `json:"mcp,omitempty"`
		Delete       none            `json:"delete"`
		SystemPrompt none            `json:"systemPrompt"`
	}
	session := capabilities{Prompt: map[string]none{"image": {}, "embeddedContext": {}}}
	if o.startsMCP {
		session.MCP = map[string]none{"stdio": {}}
	}
	// To offer a login is to promise a logout, which we can keep only while there is no key.
	var logins []login
	for _, l := range o.logins {
		if l.ID, l.MethodID = "", l.ID; l.Type == "" {
			l.Type = "agent"
		}
		if o.missingKey {
			logins = append(logins, l)
		}
	}
	return struct {
		Version      int                     `json:"protocolVersion"`
		Info         sdk.Implementation      `json:"info"`
		Capabilities map[string]capabilities `json:"capabilities"`
		Logins       []login                 `json:"authMethods,omitempty"`
		Meta         sdk.Meta                `json:"_meta"`
	}{2, o.agent, map[string]capabilities{"session": session}, logins, steeringMeta()}
}

type accepted struct {
	MessageID string `json:"messageId"`
}

// answer accepts the prompt at once, and reports the end of its turn as an idle state.
func (d v2) answer(t *turn) (any, error) {
	if key := t.params.IdempotencyKey; key != "" {
		if earlier, repeated, _ := t.session.submissions.PeekOrAdd(sha256.Sum256([]byte(key)), t.id); repeated {
			t.leave()
			return accepted{earlier}, nil
		}
	}
	t.request.then(func() {
		defer t.leave()
		t.session.send(struct {
			kind
			MessageID string          `json:"messageId"`
			Content   json.RawMessage `json:"content"`
		}{kind{"user_message"}, t.id, json.RawMessage(gjson.GetBytes(t.request.params, "prompt").Raw)})
		end, err := t.run()
		idle := sessionState{State: stateIdle, ending: end}
		if err != nil {
			idle.StopReason, idle.Error = "error", t.session.server.explain(t.request.method, err)
		}
		if !t.aside {
			t.session.send(d.state(idle))
		}
	})
	return accepted{t.id}, nil
}

func (v2) state(s sessionState) update {
	s.Kind = "state_update"
	return s
}

func (v2) replayed() update { return kind{"replay_complete"} }

func (v2) keepalive() update { return v1{}.keepalive() }

func (v2) chunk(c chunk) update { return c }

// toolCall shows a change as text, since a patch would need line numbers that we do not have.
func (v2) toolCall(call runtime.ToolCall, _ bool) update {
	return describeCall(call, func(d runtime.Diff) []toolContent {
		content := []toolContent{textContent(markdown.Fence(markLines("-", d.Old)+markLines("+", d.New), "diff"))}
		if !path.IsAbs(d.Path) {
			return content
		}
		change := fileChange{"modify", d.Path}
		if d.Old == "" {
			change.Operation = "add"
		}
		return append(content, toolContent{Type: "diff", Changes: []fileChange{change}})
	})
}

func markLines(mark, text string) string {
	var marked strings.Builder
	for line := range strings.Lines(text) {
		marked.WriteString(mark + strings.TrimSuffix(line, "\n") + "\n")
	}
	return marked.String()
}

func (v2) plan(entries []sdk.PlanEntry) update {
	type items struct {
		Type    string          `json:"type"`
		ID      string          `json:"planId"`
		Entries []sdk.PlanEntry `json:"entries"`
	}
	return struct {
		kind
		Plan items `json:"plan"`
	}{kind{"plan_update"}, items{"items", "todo", entries}}
}

func (v2) permission(p permission) any {
	type subject struct {
		Type string   `json:"type"`
		Call toolCall `json:"toolCall"`
	}
	return struct {
		sessionRef
		Title   string                 `json:"title"`
		Subject subject                `json:"subject"`
		Options []sdk.PermissionOption `json:"options"`
	}{p.sessionRef, p.Call.Title, subject{"tool_call", p.Call}, p.Options}
}

func (v2) option(o configOption) configOption {
	o.ID, o.ConfigID = "", o.ID
	return o
}

func (v2) command(c command) command {
	if c.Type = "command"; c.Input.Hint != "" {
		c.Input.Type = "text"
	}
	return c
}

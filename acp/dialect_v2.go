package acp

import (
	"crypto/sha256"
	"encoding/json"

	sdk "github.com/coder/acp-go-sdk"
	"github.com/tidwall/gjson"

	"buzz-hermes-acp/acp/update"
	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/markdown"
)

// v2 is the preview of version 2, as @agentclientprotocol/sdk 2.14.0 speaks it. The Go SDK has no
// types for it.
type v2 struct{}

func (v2) initializeResult(info agentInfo) any {
	type capabilities struct {
		Prompt       map[string]empty `json:"prompt"`
		MCP          map[string]empty `json:"mcp,omitempty"`
		Delete       empty            `json:"delete"`
		SystemPrompt empty            `json:"systemPrompt"`
	}
	session := capabilities{Prompt: map[string]empty{"image": {}, "embeddedContext": {}}}
	if info.startsMCP {
		session.MCP = map[string]empty{"stdio": {}}
	}
	// To offer a login is to promise a logout, which is possible only while there is no key.
	var methods []v2AuthMethod
	if info.missingKey {
		methods = v2AuthMethods(info.authMethods)
	}
	return struct {
		Version      int                     `json:"protocolVersion"`
		Info         sdk.Implementation      `json:"info"`
		Capabilities map[string]capabilities `json:"capabilities"`
		AuthMethods  []v2AuthMethod          `json:"authMethods,omitempty"`
		Meta         sdk.Meta                `json:"_meta"`
	}{2, info.implementation, map[string]capabilities{"session": session}, methods, steeringMeta()}
}

type v2AuthMethod struct {
	ID          sdk.AuthMethodId `json:"methodId"`
	Type        string           `json:"type"`
	Name        string           `json:"name"`
	Description *string          `json:"description"`
	Args        []string         `json:"args,omitempty"`
}

func v2AuthMethods(methods []sdk.AuthMethod) []v2AuthMethod {
	converted := make([]v2AuthMethod, len(methods))
	for i, m := range methods {
		if t := m.Terminal; t != nil {
			converted[i] = v2AuthMethod{t.Id, "terminal", t.Name, t.Description, t.Args}
		} else {
			converted[i] = v2AuthMethod{m.Agent.Id, "agent", m.Agent.Name, m.Agent.Description, nil}
		}
	}
	return converted
}

type v2PromptResult struct {
	MessageID string `json:"messageId"`
}

// runPrompt replies at once, and reports the end of the turn as an idle state.
func (v v2) runPrompt(p *prompt) (any, error) {
	s := p.session
	if p.idempotencyKey != "" {
		earlier, repeated, _ := s.promptIDs.PeekOrAdd(sha256.Sum256([]byte(p.idempotencyKey)), p.id)
		if repeated {
			p.ticket.leave()
			return v2PromptResult{earlier}, nil
		}
	}
	p.request.afterReply(func() {
		defer p.ticket.leave()
		s.send(struct {
			update.Header
			MessageID string          `json:"messageId"`
			Content   json.RawMessage `json:"content"`
		}{update.Named("user_message"), p.id, json.RawMessage(gjson.GetBytes(p.request.params, "prompt").Raw)})
		end, err := p.run()
		idle := sessionState{State: stateIdle, StopReason: end.StopReason, Meta: end.Meta}
		if err != nil {
			idle.StopReason, idle.Error = "error", s.server.toRPCError(p.request.method, err)
		}
		if !p.concurrent() {
			s.send(v.state(idle))
		}
	})
	return v2PromptResult{p.id}, nil
}

func (v2) state(s sessionState) update.Update {
	s.Kind = "state_update"
	return s
}

func (v2) replayEnd() update.Update { return update.Named("replay_complete") }

func (v2) Keepalive() update.Update { return v1{}.Keepalive() }

func (v2) Chunk(c update.Chunk) update.Update { return c }

// ToolCall shows a change as text, and names its file.
func (v2) ToolCall(call runtime.ToolCall, _ bool, maxText int) update.Update {
	return update.DescribeCall(call, maxText, func(d runtime.Diff) []update.ToolContent {
		change := update.FileChange{Operation: "modify", Path: d.Path}
		if d.Created {
			change.Operation = "add"
		}
		return []update.ToolContent{update.TextContent(markdown.Fence(d.Unified(), "diff")), {Type: "diff", Changes: []update.FileChange{change}}}
	})
}

func (v2) Plan(entries []sdk.PlanEntry) update.Update {
	type items struct {
		Type    string          `json:"type"`
		ID      string          `json:"planId"`
		Entries []sdk.PlanEntry `json:"entries"`
	}
	return struct {
		update.Header
		Plan items `json:"plan"`
	}{update.Named("plan_update"), items{"items", "todo", entries}}
}

func (v2) permissionParams(p permissionParams) any {
	type subject struct {
		Type string          `json:"type"`
		Call update.ToolCall `json:"toolCall"`
	}
	return struct {
		sessionRef
		Title   string                 `json:"title"`
		Subject subject                `json:"subject"`
		Options []sdk.PermissionOption `json:"options"`
	}{p.sessionRef, p.Call.Title, subject{"tool_call", p.Call}, p.Options}
}

func (v2) hasModes() bool { return false }

func (v2) option(o configOption) configOption {
	o.ID, o.ConfigID = "", o.ID
	return o
}

func (v2) commands(commands []sdk.AvailableCommand) update.Update {
	type input struct {
		Type string `json:"type"`
		Hint string `json:"hint"`
	}
	type command struct {
		Type        string `json:"type"`
		Name        string `json:"name"`
		Description string `json:"description"`
		Input       input  `json:"input,omitzero"`
	}
	converted := make([]command, len(commands))
	for i, c := range commands {
		converted[i] = command{Type: "command", Name: c.Name, Description: c.Description}
		if c.Input != nil {
			converted[i].Input = input{"text", c.Input.Unstructured.Hint}
		}
	}
	return struct {
		update.Header
		Commands []command `json:"availableCommands"`
	}{update.Named("available_commands_update"), converted}
}

package acp

import (
	sdk "github.com/coder/acp-go-sdk"

	"buzz-hermes-acp/runtime"
)

// dialect is all that differs between [v1], [hybrid] and [v2]. A nil update is not sent.
type dialect interface {
	// greeting is the result of initialize.
	greeting(offer) any
	// answer runs a turn and returns the result of its session/prompt.
	answer(*turn) (any, error)
	// state reports what a session is doing.
	state(sessionState) update
	// replayed ends the replay of a session's history.
	replayed() update
	keepalive() update
	chunk(chunk) update
	// toolCall reports a call; known says that the client has heard of it before.
	toolCall(call runtime.ToolCall, known bool) update
	plan([]sdk.PlanEntry) update
	permission(permission) any
	option(configOption) configOption
	command(command) command
}

// offer is what we tell every client about ourselves.
type offer struct {
	agent                 sdk.Implementation
	logins                []login
	missingKey, startsMCP bool
}

// steeringMeta declares _session/steering.
func steeringMeta() sdk.Meta { return sdk.Meta{"steering": []byte(`{"supported":true}`)} }

// v1 is version 1 as published.
type v1 struct{}

type v1Greeting struct {
	Version      int                   `json:"protocolVersion"`
	Info         sdk.Implementation    `json:"agentInfo"`
	Capabilities sdk.AgentCapabilities `json:"agentCapabilities"`
	Logins       []login               `json:"authMethods"`
	Meta         sdk.Meta              `json:"_meta"`
}

func (v1) greeting(o offer) any { return greetAs(1, o) }

func greetAs(version int, o offer) v1Greeting {
	return v1Greeting{Version: version, Info: o.agent, Logins: o.logins, Meta: steeringMeta(), Capabilities: sdk.AgentCapabilities{
		LoadSession:        true,
		PromptCapabilities: sdk.PromptCapabilities{Image: true, EmbeddedContext: true},
		SessionCapabilities: sdk.SessionCapabilities{
			List: &sdk.SessionListCapabilities{}, Resume: &sdk.SessionResumeCapabilities{},
			Close: &sdk.SessionCloseCapabilities{}, Delete: &sdk.SessionDeleteCapabilities{},
			SystemPrompt: &sdk.SessionSystemPromptCapabilities{},
		},
	}}
}

func (v1) answer(t *turn) (any, error) {
	t.request.then(t.leave)
	return t.run()
}

func (v1) state(sessionState) update { return nil }

func (v1) replayed() update { return nil }

func (v1) keepalive() update { return kind{"session_info_update"} }

func (v1) chunk(c chunk) update {
	c.MessageID = ""
	return c
}

func (v1) toolCall(call runtime.ToolCall, known bool) update {
	u := describeCall(call, func(d runtime.Diff) []toolContent {
		content := toolContent{Type: "diff", Path: d.Path, New: &d.New}
		if d.Old != "" {
			content.Old = &d.Old
		}
		return []toolContent{content}
	})
	if !known {
		u.Kind = "tool_call"
	}
	return u
}

func (v1) plan(entries []sdk.PlanEntry) update {
	return struct {
		kind
		Entries []sdk.PlanEntry `json:"entries"`
	}{kind{"plan"}, entries}
}

func (v1) permission(p permission) any { return p }

func (v1) option(o configOption) configOption { return o }

func (v1) command(c command) command { return c }

// hybrid is the harness's dialect, which calls itself version 2 and is version 1 in all else.
type hybrid struct{ v1 }

func (hybrid) greeting(o offer) any { return greetAs(2, o) }

func (hybrid) keepalive() update { return kind{"keepalive"} }

func (hybrid) option(o configOption) configOption {
	for i := range o.Options {
		o.Options[i].DisplayName = o.Options[i].Name
	}
	return o
}

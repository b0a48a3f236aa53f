package acp

import (
	sdk "github.com/coder/acp-go-sdk"

	"buzz-hermes-acp/acp/update"
)

// steeringMeta declares _session/steering.
func steeringMeta() sdk.Meta { return sdk.Meta{"steering": []byte(`{"supported":true}`)} }

// v1 is version 1 as published.
type v1 struct{ update.V1 }

func (v1) initializeResult(info agentInfo) any { return v1InitializeResult(1, info) }

func v1InitializeResult(version sdk.ProtocolVersion, info agentInfo) sdk.InitializeResponse {
	capabilities := sdk.AgentCapabilities{
		LoadSession:        true,
		PromptCapabilities: sdk.PromptCapabilities{Image: true, EmbeddedContext: true},
		SessionCapabilities: sdk.SessionCapabilities{
			List: &sdk.SessionListCapabilities{}, Resume: &sdk.SessionResumeCapabilities{},
			Close: &sdk.SessionCloseCapabilities{}, Delete: &sdk.SessionDeleteCapabilities{},
			SystemPrompt: &sdk.SessionSystemPromptCapabilities{},
		},
	}
	return sdk.InitializeResponse{
		ProtocolVersion: version, AgentInfo: &info.implementation, AgentCapabilities: capabilities,
		AuthMethods: info.authMethods, Meta: steeringMeta(),
	}
}

// runPrompt replies when the turn has ended.
func (v1) runPrompt(p *prompt) (any, error) {
	p.request.afterReply(p.ticket.leave)
	return p.run()
}

func (v1) state(sessionState) update.Update { return nil }

func (v1) replayEnd() update.Update { return nil }

func (v1) commands(commands []sdk.AvailableCommand) update.Update {
	return update.FromSDK(sdk.SessionUpdate{AvailableCommandsUpdate: &sdk.SessionAvailableCommandsUpdate{AvailableCommands: commands}})
}

func (v1) permissionParams(p permissionParams) any { return p }

func (v1) option(o configOption) configOption { return o }

func (v1) hasModes() bool { return true }

// hybrid is the protocol of buzz-acp, which calls itself version 2 but uses version 1's messages.
type hybrid struct{ v1 }

func (hybrid) initializeResult(info agentInfo) any { return v1InitializeResult(2, info) }

func (hybrid) Keepalive() update.Update { return update.Named("keepalive") }

func (hybrid) option(o configOption) configOption {
	for i := range o.Options {
		o.Options[i].DisplayName = o.Options[i].Name
	}
	return o
}

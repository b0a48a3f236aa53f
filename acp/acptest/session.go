package acptest

import (
	"context"
	"encoding/json"
	"os"

	acp "github.com/coder/acp-go-sdk"
)

// InitHarness initialises as buzz-acp does.
func (c *Client) InitHarness(ctx context.Context) error {
	return c.Call(ctx, acp.AgentMethodInitialize, json.RawMessage(`{"protocolVersion":2,"clientInfo":{"name":"buzz-acp","version":"0"},
		"clientCapabilities":{"auth":{"terminal":true},"_meta":{"goose":{"customNotifications":true},"terminal-auth":true}}}`), nil)
}

// InitEditor initialises as a version 1 editor with no capabilities.
func (c *Client) InitEditor(ctx context.Context) error {
	return c.Call(ctx, acp.AgentMethodInitialize, json.RawMessage(`{"protocolVersion":1,"clientInfo":{"name":"acptest","version":"0"},"clientCapabilities":{}}`), nil)
}

// NewSession opens a session. A system prompt is sent as the harness sends it, unless it is empty.
func (c *Client) NewSession(ctx context.Context, systemPrompt string) (id string, err error) {
	var result struct{ SessionID string }
	err = c.Call(ctx, acp.AgentMethodSessionNew, struct {
		Cwd          string          `json:"cwd"`
		MCPServers   []acp.McpServer `json:"mcpServers"`
		SystemPrompt string          `json:"systemPrompt,omitempty"`
	}{os.TempDir(), []acp.McpServer{}, systemPrompt}, &result)
	return result.SessionID, err
}

func textPrompt(id string, blocks []string) acp.PromptRequest {
	p := acp.PromptRequest{SessionId: acp.SessionId(id), Prompt: []acp.ContentBlock{}}
	for _, text := range blocks {
		p.Prompt = append(p.Prompt, acp.TextBlock(text))
	}
	return p
}

// StartPrompt sends a prompt of text blocks.
func (c *Client) StartPrompt(id string, blocks ...string) *Pending {
	return c.Start(acp.AgentMethodSessionPrompt, textPrompt(id, blocks))
}

// StopReason waits for the end of a prompt.
func (p *Pending) StopReason(ctx context.Context) (string, error) {
	var result struct{ StopReason string }
	err := p.Wait(ctx, &result)
	return result.StopReason, err
}

// Prompt is [Client.StartPrompt] and [Pending.StopReason].
func (c *Client) Prompt(ctx context.Context, id string, blocks ...string) (stopReason string, err error) {
	return c.StartPrompt(id, blocks...).StopReason(ctx)
}

// Steer offers text blocks to the running prompt. It returns nil if they were taken.
func (c *Client) Steer(ctx context.Context, id string, blocks ...string) error {
	return c.Call(ctx, "_session/steering", textPrompt(id, blocks), nil)
}

// Cancel sends session/cancel.
func (c *Client) Cancel(id string) error {
	return c.Notify(acp.AgentMethodSessionCancel, acp.CancelNotification{SessionId: acp.SessionId(id)})
}

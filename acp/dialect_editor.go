package acp

import (
	"context"

	sdk "github.com/coder/acp-go-sdk"

	"buzz-hermes-acp/acp/update"
	"buzz-hermes-acp/runtime"
)

// editorRole is the role of an editor or a script. Its prompts are answered to it and nowhere else.
type editorRole struct{}

func (editorRole) restrict(opts Options) Options { return opts }

func (editorRole) connected(*Options) {}

// checkAuth fails only if there is no key and the backend does not answer without one.
func (editorRole) checkAuth(ctx context.Context, opts *Options) error {
	if !opts.MissingKey {
		return nil
	}
	if _, err := opts.Runtime.Models.Catalog(ctx); err != nil {
		return rpcError(codeLoginNeeded, "No API key is set. Run `%s init`, or start the agent with BUZZ_HERMES_API_KEY.", agentName)
	}
	return nil
}

func (editorRole) instructions(systemPrompt string) string { return systemPrompt }

func (editorRole) storesSessions() bool { return true }

func (editorRole) interactive() bool { return true }

func (editorRole) parsePrompt(blocks []sdk.ContentBlock) (promptBody, error) {
	return parseMessage(blocks)
}

func (editorRole) steer(ctx context.Context, s *session, blocks []sdk.ContentBlock) error {
	return s.steerWithMessage(ctx, blocks)
}

func (editorRole) activeRun(string) update.Update { return nil }

// reportUsage says how full the model's context is, if the backend has told us.
func (editorRole) reportUsage(p *prompt, used runtime.Usage) {
	if used.ContextSize > 0 {
		p.updates.send(usageUpdate(runtime.ContextFill{Used: used.ContextUsed, Size: used.ContextSize}))
	}
}

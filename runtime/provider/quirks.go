package provider

import (
	"errors"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/llmapi"
	"buzz-hermes-acp/runtime/textutil"
)

// quirks are what a model's refusals have taught this process. Learning them, instead of going by
// the model's name, also covers later models and those behind a gateway.
type quirks struct {
	noReasoning bool // it takes tools only with a reasoning_effort of "none", as OpenAI's do from gpt-5.6 on
	noTools     bool
}

var (
	toolsNeedNoReasoning = textutil.Pattern(`(?i)tools with reasoning_effort`)
	// toolsUnsupported has the words of Ollama, OpenRouter, vLLM and llama.cpp.
	toolsUnsupported = textutil.Pattern(`(?i)does not support tools|no endpoints found that support tool use|--enable-auto-tool-choice|requires --jinja`)
)

func (b *Backend) quirksOf(model string) quirks {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.quirks[model]
}

// adapt changes the next request as a refusal asks, and reports whether there was something to change.
func (r *run) adapt(err error) bool {
	refusal, ok := errors.AsType[*llmapi.StatusError](err)
	switch {
	case !ok:
		return false
	case !r.requests.quirks.noReasoning && toolsNeedNoReasoning().MatchString(refusal.Message):
		r.requests.quirks.noReasoning = true
	case !r.requests.quirks.noTools && toolsUnsupported().MatchString(refusal.Message):
		r.requests.quirks.noTools = true
		r.obs.Emit(runtime.Notice("This model takes no tools, so it answers without them (" + refusal.Error() + ")."))
	default:
		return false
	}
	r.backend.mu.Lock()
	defer r.backend.mu.Unlock()
	r.backend.quirks[r.requests.model] = r.requests.quirks
	return true
}

package provider

import (
	"context"
	"slices"
	"strings"

	"github.com/openai/openai-go/v3/option"
)

// ollamaDefault is the context that Ollama gives a model on most machines.
const ollamaDefault = 4096

// isOllama recognises Ollama at any address, by the owner that it gives to the models of its library.
func (b *Backend) isOllama(list []listedModel) bool {
	return b.opts.Name == "ollama" || slices.ContainsFunc(list, func(m listedModel) bool { return m.OwnedBy == "library" })
}

// ollamaName adds the tag that Ollama assumes.
func ollamaName(model string) string {
	if strings.Contains(model, ":") {
		return model
	}
	return model + ":latest"
}

// ollamaWindow returns the context with which Ollama runs a model, which is far less than the model
// could take. Ollama tells it only for a loaded model, and only in its own API, next to /v1.
func (b *Backend) ollamaWindow(ctx context.Context, model string) window {
	if strings.HasSuffix(model, "cloud") || strings.HasPrefix(b.opts.BaseURL, "https://ollama.com/") { // these have their whole context
		return window{}
	}
	ctx, cancel := context.WithTimeout(ctx, b.opts.Timeout)
	defer cancel()
	type loadedModel struct {
		Name          string `json:"name"`
		ContextLength int    `json:"context_length"`
	}
	var loaded struct {
		Models []loadedModel `json:"models"`
	}
	// With no prompt, this only loads the model. If it fails, so will the turn, with a better message.
	_ = b.client.Post(ctx, "../api/generate", struct{}{}, nil, option.WithJSONSet("model", model))
	if err := getJSON(ctx, b.client, "../api/ps", &loaded); err != nil {
		b.opts.Log.Debug("Ollama did not tell its context size", "err", err)
	}
	for _, m := range loaded.Models {
		if strings.EqualFold(ollamaName(m.Name), ollamaName(model)) && m.ContextLength > 0 {
			return window{tokens: m.ContextLength, cutsSilently: true}
		}
	}
	return window{tokens: ollamaDefault, assumed: true}
}

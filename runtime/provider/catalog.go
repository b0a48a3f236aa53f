package provider

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/openai/openai-go/v3/option"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/jsonlimit"
	"buzz-hermes-acp/runtime/llmapi"
)

const (
	// listTimeout bounds a caller that sets no deadline of its own.
	listTimeout = 5 * time.Second
	// maxModels is many times the longest list that a provider sends.
	maxModels = 10_000
)

var listLimits = jsonlimit.Limits{Bytes: 8 << 20, Entries: maxModels, Values: 100 * maxModels}

// listedModel is an entry of GET /models. Providers differ in what they call the context size.
type listedModel struct {
	ID             string `json:"id"`
	ContextLength  int    `json:"context_length"`
	ContextWindow  int    `json:"context_window"`
	MaxInputTokens int    `json:"max_input_tokens"`
}

// Catalog implements [runtime.Backend]: the configured model, then those that the provider lists.
// A provider without a list is not an error. A list that times out is, so that the caller does not
// conclude that the user's model is gone. The configured model is returned even with an error.
func (b *Backend) Catalog(ctx context.Context) (runtime.Catalog, error) {
	catalog := runtime.Catalog{Models: []runtime.Model{{ID: b.opts.Model}}}
	list, err := b.listModels(ctx)
	if err != nil {
		// A key may be allowed to chat and not to list, hence 403.
		absent := []int{http.StatusBadRequest, http.StatusForbidden, http.StatusNotFound, http.StatusMethodNotAllowed, http.StatusNotImplemented}
		if slices.Contains(absent, llmapi.Status(err)) {
			return catalog, nil
		}
		return catalog, b.endpoint.Explain(err)
	}
	windows := map[string]int{}
	for _, model := range list {
		id := model.ID
		if _, repeated := windows[id]; repeated || id == "" {
			continue
		}
		windows[id] = cmp.Or(model.ContextLength, model.ContextWindow, model.MaxInputTokens)
		if id != b.opts.Model {
			catalog.Models = append(catalog.Models, runtime.Model{ID: id})
		}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.windows = windows
	return catalog, nil
}

func (b *Backend) listModels(ctx context.Context) ([]listedModel, error) {
	ctx, cancel := context.WithTimeout(ctx, min(listTimeout, b.opts.Timeout))
	defer cancel()
	var request []option.RequestOption
	if b.opts.Name == "anthropic" { // its list belongs to its own API, and has 20 to a page unless told
		request = append(request, option.WithHeader("X-Api-Key", b.opts.Key), option.WithHeader("Anthropic-Version", "2023-06-01"),
			option.WithHeaderDel("Authorization"), option.WithQuery("limit", "1000"))
	}
	var res *http.Response
	if err := b.client.Get(ctx, "models", nil, &res, request...); err != nil {
		return nil, err
	}
	defer res.Body.Close()
	body, err := io.ReadAll(listLimits.Reader(res.Body))
	if err != nil {
		return nil, err
	}
	if !json.Valid(body) {
		return nil, llmapi.ErrNotAPI
	}
	var list struct {
		Data []listedModel `json:"data"`
	}
	if !llmapi.Decode(string(body), &list) { // some providers send the bare list
		llmapi.Decode(string(body), &list.Data)
	}
	return list.Data, nil
}

// window returns a model's context size, or 0 if no list has told it.
func (b *Backend) window(model string) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.windows[model]
}

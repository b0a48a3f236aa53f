package provider

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/openai/openai-go/v3/option"
	"github.com/tidwall/gjson"

	"buzz-hermes-acp/runtime"
)

const (
	// listTimeout bounds a caller that sets no deadline of its own.
	listTimeout = 5 * time.Second
	// maxList is many times the longest list that a provider sends.
	maxList = 8 << 20
)

// Catalog implements [runtime.Backend]: the configured model, then those that the provider lists.
// Having no list is no failure. A list that is late is one, so that it is not taken for a list
// without the user's model; the configured model is returned beside any error.
func (b *Backend) Catalog(ctx context.Context) (runtime.Catalog, error) {
	catalog := runtime.Catalog{Models: []runtime.Model{{ID: b.opts.Model}}}
	list, err := b.listModels(ctx)
	if err != nil {
		// A key may be allowed to chat and not to list, hence 403.
		absent := []int{http.StatusBadRequest, http.StatusForbidden, http.StatusNotFound, http.StatusMethodNotAllowed, http.StatusNotImplemented}
		if slices.Contains(absent, Status(err)) {
			return catalog, nil
		}
		return catalog, b.endpoint.Explain(err)
	}
	windows := map[string]int{}
	for _, model := range list {
		id := model.Get("id").Str
		if _, repeated := windows[id]; repeated || id == "" {
			continue
		}
		windows[id] = int(cmp.Or(model.Get("context_length").Int(), model.Get("context_window").Int(), model.Get("max_input_tokens").Int()))
		if id != b.opts.Model {
			catalog.Models = append(catalog.Models, runtime.Model{ID: id})
		}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.windows = windows
	return catalog, nil
}

func (b *Backend) listModels(ctx context.Context) ([]gjson.Result, error) {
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
	body, err := io.ReadAll(io.LimitReader(res.Body, maxList))
	if err != nil {
		return nil, err
	}
	if !gjson.ValidBytes(body) {
		return nil, ErrNotAPI
	}
	list := gjson.ParseBytes(body)
	if !list.IsArray() { // some providers send the list bare
		list = list.Get("data")
	}
	return list.Array(), nil
}

// window returns a model's context size, or 0 if no list has told it.
func (b *Backend) window(model string) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.windows[model]
}

package provider

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/tidwall/gjson"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/jsonlimit"
	"buzz-hermes-acp/runtime/llmapi"
	"buzz-hermes-acp/runtime/textutil"
)

const (
	// listTimeout bounds a caller that sets no deadline of its own.
	listTimeout = 5 * time.Second
	// listLife is how long turns rely on a list. A local server may be restarted with another model or context.
	listLife = 5 * time.Minute
	// maxModels is many times the longest list that a provider sends.
	maxModels = 10_000
	// maxChoices is how many characters of models' names a message has.
	maxChoices = 600
)

var listLimits = jsonlimit.Limits{Bytes: 8 << 20, Entries: maxModels, Values: 100 * maxModels}

// listedModel is an entry of GET /models. Providers differ in what they call the context size.
type listedModel struct {
	ID               string `json:"id"`
	OwnedBy          string `json:"owned_by"`
	ContextLength    int    `json:"context_length"`     // OpenRouter, Together
	ContextWindow    int    `json:"context_window"`     // Groq
	MaxInputTokens   int    `json:"max_input_tokens"`   // Anthropic
	MaxModelLen      int    `json:"max_model_len"`      // vLLM
	MaxContextLength int    `json:"max_context_length"` // Mistral
	Meta             struct {
		Context int `json:"n_ctx"` // llama.cpp
	} `json:"meta"`
}

func (m listedModel) window() window {
	return window{tokens: max(cmp.Or(m.Meta.Context, m.MaxModelLen, m.ContextLength, m.ContextWindow, m.MaxInputTokens, m.MaxContextLength), 0)}
}

// listing is the provider's last list of models.
type listing struct {
	models []listedModel
	asked  time.Time
}

// Catalog implements [runtime.Backend]: the configured model or the server's only one, then the others.
// A provider without a list is not an error. A list that times out is, so that the caller does not
// conclude that the user's model is gone. The configured model is returned even with an error.
func (b *Backend) Catalog(ctx context.Context) (runtime.Catalog, error) {
	list, err := b.listModels(ctx)
	return b.catalogOf(list), err
}

func (b *Backend) catalogOf(list []listedModel) runtime.Catalog {
	catalog := runtime.Catalog{NoDefault: b.opts.Model == "" && len(list) != 1}
	if b.opts.Model != "" {
		catalog.Models = []runtime.Model{{ID: b.opts.Model}}
	}
	for _, model := range list {
		if model.ID != b.opts.Model {
			catalog.Models = append(catalog.Models, runtime.Model{ID: model.ID})
		}
	}
	return catalog
}

// DefaultModel returns the model of a turn that chooses none, from a [Backend]'s catalog.
// If there is no such model, the error names the choices.
func DefaultModel(catalog runtime.Catalog) (string, error) {
	if model := catalog.DefaultModel(); model != "" {
		return model, nil
	}
	if len(catalog.Models) == 0 {
		return "", runtime.Failf(nil, "No model is chosen, and the provider lists none. Set %s.", modelVariable)
	}
	var names []string
	for _, model := range catalog.Models {
		names = append(names, model.ID)
	}
	return "", runtime.Failf(nil, "No model is chosen. Set %s to one of: %s.", modelVariable, textutil.OneLine(strings.Join(names, ", "), maxChoices))
}

// chooseModel returns the model of a turn, which may have chosen one, and that model's context.
func (b *Backend) chooseModel(ctx context.Context, chosen string) (string, window, error) {
	model := cmp.Or(chosen, b.opts.Model)
	b.mu.Lock()
	list, fresh := b.listing.models, time.Since(b.listing.asked) < listLife
	b.mu.Unlock()
	var err error
	if !fresh || model == "" && len(list) != 1 {
		list, err = b.listModels(ctx) // a model that is named needs no list
	}
	if model == "" {
		if err == nil {
			model, err = DefaultModel(b.catalogOf(list))
		}
		if err != nil {
			return "", window{}, err
		}
	}
	if b.isOllama(list) {
		return model, b.ollamaWindow(ctx, model), nil
	}
	for _, listed := range list {
		if listed.ID == model || len(list) == 1 && listed.OwnedBy == "llamacpp" { // it answers to any name
			return model, listed.window(), nil
		}
	}
	return model, window{}, nil
}

// listModels asks for the list, and keeps it for later turns. With an error it returns the last one.
func (b *Backend) listModels(ctx context.Context) ([]listedModel, error) {
	list, err := b.fetchModels(ctx)
	// A key may be allowed to chat and not to list, hence 403.
	absent := []int{http.StatusBadRequest, http.StatusForbidden, http.StatusNotFound, http.StatusMethodNotAllowed, http.StatusNotImplemented}
	if slices.Contains(absent, llmapi.Status(err)) {
		err = nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if err == nil {
		b.listing.models = list
	}
	// A list that hangs must not delay every turn. Any other failure is quick, or was the caller's haste.
	if err == nil || errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		b.listing.asked = time.Now()
	}
	return b.listing.models, b.explain(err)
}

// expireListing makes the next turn ask for the list again.
func (b *Backend) expireListing() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.listing.asked = time.Time{}
}

func (b *Backend) fetchModels(ctx context.Context) ([]listedModel, error) {
	ctx, cancel := context.WithTimeout(ctx, min(listTimeout, b.opts.Timeout))
	defer cancel()
	var request []option.RequestOption
	if b.opts.Name == "anthropic" { // its list belongs to its own API, and has 20 to a page unless told
		request = append(request, option.WithHeader("X-Api-Key", b.opts.Key), option.WithHeader("Anthropic-Version", "2023-06-01"),
			option.WithHeaderDel("Authorization"), option.WithQuery("limit", "1000"))
	}
	var list modelList
	err := getJSON(ctx, b.client, "models", &list, request...)
	seen := map[string]bool{"": true}
	return slices.DeleteFunc(list, func(m listedModel) bool {
		repeated := seen[m.ID]
		seen[m.ID] = true
		return repeated
	}), err
}

// modelList is the reply to GET /models. Some providers send the bare list.
type modelList []listedModel

// DecodeField implements [llmapi.FieldDecoder].
func (l *modelList) DecodeField(value gjson.Result) {
	if value.IsObject() {
		value = value.Get("data")
	}
	llmapi.DecodeValue(value, (*[]listedModel)(l))
}

// getJSON fills what v points to from a reply, as [llmapi.Decode] does.
func getJSON[T any](ctx context.Context, client *openai.Client, path string, v *T, request ...option.RequestOption) error {
	var res *http.Response
	if err := client.Get(ctx, path, nil, &res, request...); err != nil {
		return err
	}
	defer res.Body.Close()
	body, err := io.ReadAll(listLimits.Reader(res.Body))
	if err != nil {
		return err
	}
	if !json.Valid(body) {
		return llmapi.ErrNotAPI
	}
	llmapi.Decode(string(body), v)
	return nil
}

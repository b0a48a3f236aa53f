package localhermes

import (
	"cmp"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// ContextLength returns how many tokens the context of the default model holds, or 0 if that is not known.
// It looks where Hermes does, in the same order, but never guesses from the model's name.
func (c *Config) ContextLength() int {
	if configured, err := strconv.Atoi(c.Text("model.context_length")); err == nil && configured > 0 {
		return configured
	}
	caches := contextLookup{
		home: c.home, model: c.DefaultModel(), provider: c.Text("model.provider"),
		url: strings.TrimRight(c.Text("model.base_url"), "/"),
	}
	if learnt := caches.learnt(); learnt > 0 {
		return learnt
	}
	return caches.catalogued()
}

// contextLookup finds one model's context length in the caches that Hermes keeps in its home.
// Its methods return 0 if the length is not there.
type contextLookup struct {
	home            home
	model, provider string
	url             string // of the model's server, with no slash at its end
}

// learnt returns what the model's server has told Hermes.
func (l contextLookup) learnt() int {
	var cache struct {
		Lengths map[string]int `yaml:"context_lengths"` // by MODEL@URL
	}
	node, err := l.home.readYAML(filepath.Join(l.home.dir, "context_length_cache.yaml"))
	if err != nil || node == nil || node.Decode(&cache) != nil {
		return 0
	}
	return cache.Lengths[l.model+"@"+l.url]
}

// catalogued returns what Hermes's copy of the catalogue of models.dev says.
func (l contextLookup) catalogued() int {
	provider := l.provider
	if l.url == "https://openrouter.ai/api/v1" && cmp.Or(provider, "auto") == "auto" {
		provider = "openrouter"
	} else if provider == "gemini" {
		provider = "google"
	}
	catalogue, _ := os.ReadFile(filepath.Join(l.home.root, l.home.dir, "models_dev_cache.json")) // Hermes has none until it has been online
	return max(int(gjson.GetBytes(catalogue, gjson.Escape(provider)+".models."+gjson.Escape(l.model)+".limit.context").Int()), 0)
}

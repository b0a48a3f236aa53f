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
	if learnt := c.learntContext(); learnt > 0 {
		return learnt
	}
	return c.cataloguedContext()
}

func (c *Config) besideConfig(name string) string {
	return filepath.Join(c.home.dir, name)
}

func (c *Config) modelURL() string { return strings.TrimRight(c.Text("model.base_url"), "/") }

// learntContext returns what the model's server has told Hermes.
func (c *Config) learntContext() int {
	var cache struct {
		Lengths map[string]int `yaml:"context_lengths"` // by MODEL@URL
	}
	node, err := c.home.readYAML(c.besideConfig("context_length_cache.yaml"))
	if err != nil || node == nil || node.Decode(&cache) != nil {
		return 0
	}
	return cache.Lengths[c.DefaultModel()+"@"+c.modelURL()]
}

// cataloguedContext returns what Hermes's copy of the catalogue of models.dev says.
func (c *Config) cataloguedContext() int {
	provider := c.Text("model.provider")
	if c.modelURL() == "https://openrouter.ai/api/v1" && cmp.Or(provider, "auto") == "auto" {
		provider = "openrouter"
	} else if provider == "gemini" {
		provider = "google"
	}
	catalogue, _ := os.ReadFile(filepath.Join(c.home.root, c.besideConfig("models_dev_cache.json"))) // Hermes has none until it has been online
	return max(int(gjson.GetBytes(catalogue, gjson.Escape(provider)+".models."+gjson.Escape(c.DefaultModel())+".limit.context").Int()), 0)
}

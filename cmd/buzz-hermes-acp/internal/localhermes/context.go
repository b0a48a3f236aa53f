package localhermes

import (
	"path/filepath"
	"strconv"
	"strings"
)

// ContextLength returns how many tokens the context of the default model holds, or 0 if that is not known.
// As for Hermes, the configuration wins over what Hermes has learnt from the model's server.
func (c *Config) ContextLength() int {
	if configured, err := strconv.Atoi(c.text("model.context_length")); err == nil && configured > 0 {
		return configured
	}
	var cache struct {
		Lengths map[string]int `yaml:"context_lengths"` // by MODEL@URL
	}
	node, err := readYAML(filepath.Join(c.root, filepath.Dir(c.Path), "context_length_cache.yaml"))
	if err != nil || node == nil || node.Decode(&cache) != nil {
		return 0
	}
	return max(cache.Lengths[c.DefaultModel()+"@"+strings.TrimRight(c.text("model.base_url"), "/")], 0)
}

package localhermes

import (
	"os"
	"path/filepath"
	"testing"

	"buzz-hermes-acp/runtime/check"
)

func TestContextLengthIsTheConfiguredOneOrTheOneThatHermesLearnt(t *testing.T) {
	const learnt = "context_lengths:\n  qwen@http://a/v1: 70000\n  qwen@http://b/v1: 80000\n"
	for config, want := range map[string]int{
		"model: {default: qwen, base_url: 'http://b/v1/', context_length: 90000}":             90000,
		"model: {default: qwen, base_url: 'http://b/v1/'}":                                    80000,
		"model: {default: other, base_url: 'http://b/v1', context_length: 256K}":              0,
		"model: {default: a/b-4.5, provider: auto, base_url: 'https://openrouter.ai/api/v1'}": 200000,
		"model: {default: a/b-4.5, provider: openrouter}":                                     200000,
		"model: {default: a/b-4.5, provider: custom, base_url: 'http://b/v1'}":                0,
		"model: {default: '*', provider: openrouter}":                                         0,
	} {
		dir := t.TempDir()
		check.NoError(t, os.WriteFile(filepath.Join(dir, "config.yaml"), []byte(config), 0o600))
		check.NoError(t, os.WriteFile(filepath.Join(dir, "context_length_cache.yaml"), []byte(learnt), 0o600))
		check.NoError(t, os.WriteFile(filepath.Join(dir, "models_dev_cache.json"), []byte(`{"openrouter":{"models":{"a/b-4.5":{"limit":{"context":200000}}}}}`), 0o600))
		check.Equal(t, config, readConfig(home{dir: dir}).ContextLength(), want)
	}
}

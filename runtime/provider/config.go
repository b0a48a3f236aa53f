package provider

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"buzz-hermes-acp/runtime/transport"
)

const (
	providerVariable = "BUZZ_AGENT_PROVIDER"
	modelVariable    = "BUZZ_AGENT_MODEL"
	urlVariable      = "BUZZ_AGENT_BASE_URL"
	keyVariable      = "BUZZ_AGENT_API_KEY"

	defaultProvider = "openrouter"
	// defaultModel is for the default provider alone. Any other is asked which models it has.
	defaultModel = "moonshotai/kimi-k3.1-pro"
	// customProvider names a server that is known only by its address.
	customProvider = "custom"
)

type preset struct {
	name, baseURL, keyVariable string
	keyOptional                bool
}

var presets = [...]preset{
	{"openrouter", "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY", false},
	{"openai", "https://api.openai.com/v1", "OPENAI_API_KEY", false},
	{"anthropic", "https://api.anthropic.com/v1", "ANTHROPIC_API_KEY", false},
	{"groq", "https://api.groq.com/openai/v1", "GROQ_API_KEY", false},
	{"together", "https://api.together.xyz/v1", "TOGETHER_API_KEY", false},
	{"ollama", "http://localhost:11434/v1", "OLLAMA_API_KEY", true},
}

// presetNamed returns a preset that needs no key for a provider that is not in the table.
func presetNamed(name string) preset {
	if i := slices.IndexFunc(presets[:], func(p preset) bool { return p.name == name }); i >= 0 {
		return presets[i]
	}
	return preset{name: name, keyOptional: true}
}

// providerAt names the provider that an address alone implies.
func providerAt(baseURL string) string {
	if baseURL == "" {
		return defaultProvider
	}
	if i := slices.IndexFunc(presets[:], func(p preset) bool { return p.baseURL == baseURL }); i >= 0 {
		return presets[i].name
	}
	return customProvider
}

// keySetting names the variables from which the provider's key may come.
func (p preset) keySetting() string {
	return strings.TrimPrefix(p.keyVariable+" or "+keyVariable, " or ")
}

// Config says which model to ask, and where. An empty Model means the server's only one.
type Config struct{ Name, BaseURL, Key, Model string }

// Resolve reads the configuration through lookup, which returns "" for a variable that is not set,
// and lists every problem. A provider's own key variable is read only if that provider was named,
// or the address is its own, so that a key in the environment is never sent to another server.
func Resolve(lookup func(name string) string) (Config, []error) {
	get := func(name string) string { return strings.TrimSpace(lookup(name)) }
	baseURL := strings.TrimRight(get(urlVariable), "/")
	p := presetNamed(cmp.Or(strings.ToLower(get(providerVariable)), providerAt(baseURL)))
	c := Config{Name: p.name, BaseURL: cmp.Or(baseURL, p.baseURL), Key: get(keyVariable), Model: get(modelVariable)}
	if p.name == defaultProvider {
		c.Model = cmp.Or(c.Model, defaultModel)
	}
	if c.Key == "" && p.keyVariable != "" {
		c.Key = get(p.keyVariable)
	}
	c.Model = strings.TrimPrefix(c.Model, p.name+"/")

	var problems []error
	if c.BaseURL == "" {
		var names []string
		for _, known := range presets {
			names = append(names, known.name)
		}
		problems = append(problems, fmt.Errorf("%s=%q is none of %s, so it needs %s", providerVariable, c.Name, strings.Join(names, ", "), urlVariable))
	} else if _, err := transport.ParseAddress(c.BaseURL); errors.Is(err, transport.ErrCredentials) {
		problems = append(problems, fmt.Errorf("%s: %w; the key goes in %s", urlVariable, err, keyVariable))
	} else if err != nil {
		problems = append(problems, fmt.Errorf("%s: %w", urlVariable, err))
	}
	if c.Key == "" && !p.keyOptional {
		problems = append(problems, fmt.Errorf("the provider %s needs a key: set %s", p.name, p.keySetting()))
	}
	if c.Model == "" && get(modelVariable) != "" {
		problems = append(problems, fmt.Errorf("%s=%q names no model", modelVariable, get(modelVariable)))
	}
	return c, problems
}

// KeyVariables lists every variable that may hold a provider's key.
func KeyVariables() []string {
	names := []string{keyVariable}
	for _, p := range presets {
		names = append(names, p.keyVariable)
	}
	return names
}

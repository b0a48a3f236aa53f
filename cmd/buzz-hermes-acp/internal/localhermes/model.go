package localhermes

import (
	"cmp"
	"errors"
	"net/url"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
)

// maxCopiedNodes bounds a copy, since an alias may lead back to itself.
const maxCopiedNodes = 100_000

// modelAccess is the part of a configuration without which Hermes cannot reach its model.
type modelAccess struct {
	sections  []*yaml.Node // top-level keys and their values, in turn
	variables []settings.Name
}

// modelAccess leaves out the providers that are not in use, and the fallbacks. A login in auth.json
// needs no copy, since a profile falls back on the gateway's.
func (c *Config) modelAccess() modelAccess {
	var a modelAccess
	provider := strings.ToLower(cmp.Or(c.Text("model.provider", "provider"), "auto"))
	address := c.Text("model.base_url", "base_url")
	// The last two can forbid providers that train on prompts, and a download.
	for _, key := range []string{"model", "provider", "base_url", "network", "bedrock", "vertex", "provider_routing", "model_catalog"} {
		a.add(key, c.node(key))
	}
	name := strings.TrimPrefix(provider, "custom:")
	inUse := func(key string, entry *yaml.Node) bool {
		own := &Config{layers: []*yaml.Node{entry}, env: c.env}
		return strings.EqualFold(key, name) || strings.EqualFold(strings.ReplaceAll(own.Text("name"), " ", "-"), name) ||
			address != "" && own.Text("base_url", "url", "api") == address
	}
	a.add("providers", keep(c.node("providers"), inUse))
	a.add("custom_providers", keep(c.node("custom_providers"), inUse))

	wanted := providerVariables(provider, address, c.Text("model.api_key") != "")
	for _, section := range a.sections {
		wanted = append(wanted, referredTo(expanded(section, new(maxCopiedNodes)))...)
	}
	slices.Sort(wanted)
	a.variables = slices.DeleteFunc(slices.Compact(wanted), func(name settings.Name) bool { return c.env[name] == "" })
	return a
}

func (a *modelAccess) add(key string, value *yaml.Node) {
	if value != nil {
		a.sections = append(a.sections, &yaml.Node{Kind: yaml.ScalarNode, Value: key}, value)
	}
}

// keep returns the entries of a mapping or a sequence that are wanted, or nil if none is.
func keep(all *yaml.Node, wanted func(key string, entry *yaml.Node) bool) *yaml.Node {
	if all == nil {
		return nil
	}
	kept, size := &yaml.Node{Kind: all.Kind}, 1
	if all.Kind == yaml.MappingNode {
		size = 2
	}
	for entry := range slices.Chunk(all.Content, size) {
		if wanted(entry[0].Value, entry[size-1]) {
			kept.Content = append(kept.Content, entry...)
		}
	}
	if kept.Content == nil {
		return nil
	}
	return kept
}

// providerVariables returns the variables in which Hermes looks for a provider's key and address. Most are
// named after the provider, or after the domain of a custom one.
func providerVariables(provider, address string, keyInConfig bool) (names []settings.Name) {
	firstWord, _, _ := strings.Cut(provider, "-")
	stems := map[string][]string{
		"auto": {"OPENROUTER", "OPENAI"}, "alibaba": {"DASHSCOPE"}, "arcee": {"ARCEEAI"}, "claude": {"ANTHROPIC"}, "gemini": {"GOOGLE"},
		"google": {"GEMINI"}, "grok": {"XAI"}, "huggingface": {"HF"}, "lmstudio": {"LM"}, "moonshot": {"KIMI"}, "tencent": {"TOKENHUB"},
		"zai": {"GLM", "Z_AI"},
	}[firstWord]
	stems = append(stems, provider, firstWord, strings.Replace(provider, "-coding", "", 1))
	if u, err := url.Parse(address); err == nil && !keyInConfig {
		if labels := strings.Split(u.Hostname(), "."); len(labels) > 1 {
			stems = append(stems, labels[len(labels)-2])
		}
	}
	for _, stem := range stems {
		stem = strings.ToUpper(strings.ReplaceAll(stem, "-", "_"))
		names = append(names, settings.Name(stem+"_API_KEY"), settings.Name(stem+"_BASE_URL"))
	}
	return append(names, map[string][]settings.Name{
		"anthropic": {"ANTHROPIC_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"}, "huggingface": {"HF_TOKEN"}, "copilot": {"COPILOT_GITHUB_TOKEN"},
	}[firstWord]...)
}

// referredTo returns the variables that a node names as ${NAME}, or as the value of a key such as key_env.
func referredTo(node *yaml.Node) (names []settings.Name) {
	if node == nil {
		return nil
	}
	expand(node.Value, func(inner string) string {
		names = append(names, settings.Name(strings.TrimPrefix(inner, "env:")))
		return ""
	})
	for i, child := range node.Content {
		if node.Kind == yaml.MappingNode && i%2 == 1 && strings.HasSuffix(node.Content[i-1].Value, "key_env") {
			names = append(names, settings.Name(child.Value))
		}
		names = append(names, referredTo(child)...)
	}
	return names
}

// expanded returns a copy with no aliases, and with no comments, which may hold old keys. It returns nil
// if that takes more nodes than are left.
func expanded(node *yaml.Node, left *int) *yaml.Node {
	if *left--; *left < 0 {
		return nil
	}
	node = resolve(node)
	copied := &yaml.Node{Kind: node.Kind, Style: node.Style, Tag: node.Tag, Value: node.Value}
	for _, child := range node.Content {
		if child = expanded(child, left); child == nil {
			return nil
		}
		copied.Content = append(copied.Content, child)
	}
	return copied
}

// render writes sections as YAML, and after them those of the configuration's that more names.
func (c *Config) render(sections []*yaml.Node, more []string) (string, error) {
	all := modelAccess{sections: slices.Clone(sections)}
	for _, key := range more {
		all.add(key, c.node(key))
	}
	if all.sections == nil {
		return "", nil
	}
	top := expanded(&yaml.Node{Kind: yaml.MappingNode, Content: all.sections}, new(maxCopiedNodes))
	if top == nil {
		return "", errors.New("an alias in it leads back to itself")
	}
	var text strings.Builder
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	err := errors.Join(encoder.Encode(top), encoder.Close())
	return text.String(), err
}

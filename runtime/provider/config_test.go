package provider

import (
	"slices"
	"strings"
	"testing"
)

// resolveWith has a key in every provider's own variable, unless settings empty it.
func resolveWith(settings string) (Config, []error) {
	env := map[string]string{}
	for _, p := range presets {
		env[p.keyVariable] = p.name + "-key"
	}
	for setting := range strings.SplitSeq(settings, ";") {
		name, value, _ := strings.Cut(setting, "=")
		env[name], env["BUZZ_AGENT_"+name] = value, value
	}
	return Resolve(func(name string) string { return env[name] })
}

func TestResolve(t *testing.T) {
	const openAI, own = "https://api.openai.com/v1", "https://llm.example/v1"
	for settings, want := range map[string]Config{
		"":                {"openrouter", "https://openrouter.ai/api/v1", "openrouter-key", "moonshotai/kimi-k3.1-pro"},
		"PROVIDER=openai": {"openai", openAI, "openai-key", ""},
		"BASE_URL=" + own: {"custom", own, "", ""},
		"BASE_URL=https://openrouter.ai.example/v1":            {"custom", "https://openrouter.ai.example/v1", "", ""},
		"PROVIDER= OpenAI ;MODEL=openai/gpt":                   {"openai", openAI, "openai-key", "gpt"},
		"PROVIDER=openai;MODEL=openai/openai/m":                {"openai", openAI, "openai-key", "openai/m"},
		"PROVIDER=groq;MODEL=openai/m;API_KEY=k":               {"groq", "https://api.groq.com/openai/v1", "k", "openai/m"},
		"PROVIDER=ollama;MODEL=m;OLLAMA_API_KEY=":              {"ollama", "http://localhost:11434/v1", "", "m"},
		"PROVIDER=openai;MODEL=m;BASE_URL=" + own + "//":       {"openai", own, "openai-key", "m"},
		"MODEL=m;BASE_URL=" + openAI + "/":                     {"openai", openAI, "openai-key", "m"},
		"MODEL=m;API_KEY=k;BASE_URL=" + own:                    {"custom", own, "k", "m"},
		"PROVIDER=acme;MODEL=acme/m;API_KEY=k;BASE_URL=" + own: {"acme", own, "k", "m"},
	} {
		if got, problems := resolveWith(settings); got != want || problems != nil {
			t.Errorf("%s: got %+v, %v", settings, got, problems)
		}
	}
}

func TestResolveListsEveryProblem(t *testing.T) {
	for settings, want := range map[string][]string{
		"PROVIDER=acme;MODEL=acme/":                  {"needs BUZZ_AGENT_BASE_URL", "names no model"},
		"PROVIDER=groq;GROQ_API_KEY=":                {"set GROQ_API_KEY or BUZZ_AGENT_API_KEY"},
		"BASE_URL=llm.example:80":                    {"expected an http or https URL"},
		"BASE_URL=https://me:hunter2@llm.example/v1": {"must hold no login"},
	} {
		got, problems := resolveWith(settings)
		if got.Key != "" || !slices.EqualFunc(problems, want, func(err error, part string) bool {
			return strings.Contains(err.Error(), part) && !strings.Contains(err.Error(), "hunter2")
		}) {
			t.Errorf("%s: key %q, problems %q", settings, got.Key, problems)
		}
	}
}

func TestKeyVariablesCoverAllThatResolveReadsAsAKey(t *testing.T) {
	for _, p := range presets {
		for _, variable := range []string{p.keyVariable, keyVariable} {
			c, _ := Resolve(func(name string) string { return map[string]string{providerVariable: p.name, variable: "k"}[name] })
			if c.Key != "k" || !slices.Contains(KeyVariables(), variable) {
				t.Errorf("%s with %s: key %q", p.name, variable, c.Key)
			}
		}
	}
}

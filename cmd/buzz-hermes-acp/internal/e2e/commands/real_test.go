//go:build e2e

package commands

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
)

const skill = "---\nname: Deploy Check\ndescription: Checks a deployment.\n---\nCount the canaries.\n"

// loadSkills is a model that loads the skill which it is told to, and says "pong".
func loadSkills(p hermestest.Prompt) hermestest.Reply {
	if _, rest, invoked := strings.Cut(p.Input, `your skill "`); invoked && p.Round == 0 {
		name, _, _ := strings.Cut(rest, `"`)
		return hermestest.Reply{Calls: []hermestest.Call{{Name: "skill_view", Args: map[string]any{"name": name}}}}
	}
	return hermestest.Say("pong")
}

func TestRealHermesServesCommandsInEveryFrontEnd(t *testing.T) {
	skills := t.TempDir()
	check.NoError(t, os.Mkdir(filepath.Join(skills, "deploy-check"), 0o700))
	check.NoError(t, os.WriteFile(filepath.Join(skills, "deploy-check", "SKILL.md"), []byte(skill), 0o600))
	// This replaces the section that StartReal writes.
	config := "skills: {creation_nudge_interval: 0, external_dirs: ['" + skills + "']}"
	hermes := testenv.StartRealHermes(t, hermestest.RealOptions{Script: loadSkills, ExtraConfig: config})
	for name, start := range frontEnds {
		t.Run(name, func(t *testing.T) {
			env := testenv.New(t, testenv.Options{})
			env.UseRealHermes(hermes)
			say := start(env)
			check.Contains(t, say("/status"), "The model is "+hermestest.DefaultModel)
			check.Matches(t, say("/reasoning"), "ignores a reasoning effort|Choose with")
			checkCommands(env, say)
			check.Contains(t, strings.Join(env.Model.LastPrompt().ToolResults, ""), "Count the canaries.")
		})
	}
}

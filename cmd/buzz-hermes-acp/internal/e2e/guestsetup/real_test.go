//go:build e2e && linux

package guestsetup

import (
	"path/filepath"
	"strings"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
)

// This Hermes has its API's settings only in its environment, which multiplexing hides from it.
func TestRealHermesGetsAGuestProfileWithNoShellAndNoMemory(t *testing.T) {
	env := testenv.New(t, testenv.Options{})
	hermes := testenv.StartRealHermes(t, hermestest.RealOptions{Script: testenv.Obey(nil)})
	env.UseRealHermes(hermes)
	private := []string{"door code 4711", "born in Ghent", "You are Marvin", "deploys to rack 9"}
	for i, name := range []string{"memories/MEMORY.md", "memories/USER.md", "SOUL.md", "../work/AGENTS.md"} {
		env.WriteFile(filepath.Join(hermes.Home(), name), private[i])
	}
	profile := hermes.URL() + "/p/guest"
	// ask runs a turn at a URL with none of the guests' checks, to show what Hermes itself does there.
	ask := func(url, text string) (answer string, prompt hermestest.Prompt) {
		env.Vars["BUZZ_HERMES_URL"] = url
		defer env.UseRealHermes(hermes)
		answer, prompts := env.MustRun("", "chat", text).Stdout, env.Model.Prompts()
		return answer, prompts[len(prompts)-1]
	}

	check.Contains(t, env.MustRun("", "init", "--guests").Stdout, "restart Hermes")
	check.Contains(t, diagnose(env), "fail: "+profile, "multiplexing is off")
	answer, _ := ask(profile, "run echo $((6*7))")
	check.Contains(t, answer, `"42"`)

	check.NoError(t, hermes.Restart())
	check.Contains(t, diagnose(env), "ok: "+profile)
	answer, prompt := ask(profile, "run echo $((6*7))")
	check.Contains(t, answer, "Tool 'terminal' does not exist")
	check.Equal(t, "the guest's tools", prompt.Tools, []string{"todo"})
	check.Lacks(t, hermes.Model().LastRequest(), private...)
	_, prompt = ask(hermes.URL(), "say hi")
	check.Contains(t, prompt.System, private...)

	// The API shows only todo for this list, and the model gets the shell.
	config := filepath.Join(hermes.Home(), "profiles", "guest", "config.yaml")
	env.WriteFile(config, strings.Replace(env.ReadFile(config), "[todo, no_mcp]", "[todo, all]", 1))
	check.Contains(t, diagnose(env), "fail: ", "lists the toolsets all")
}

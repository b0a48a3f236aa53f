package setup

import (
	"strings"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
)

func TestCompletionOffersUsefulValuesAndContactsNothing(t *testing.T) {
	// The last line of a reply tells the shell what to add by itself.
	const files, nothing, directories = ":0", ":4", ":16"
	env := testenv.New(t, testenv.Options{})
	for _, name := range []string{"env", "agent-scout.env", "agent-clerk.env", "agent-$(date).env", "identity.json"} {
		env.WriteFile("saved/"+name, "BUZZ_PRIVATE_KEY="+env.Agent.Nsec())
	}
	for line, want := range map[string]string{
		"--env-file saved/env doctor --agent ": "default clerk scout " + nothing,
		"--env-file saved/env --agent=":        "default clerk scout " + nothing,
		"doctor --agent ":                      nothing,
		"doc":                                  "doctor " + nothing,
		"doctor ":                              nothing,
		"completion ":                          "bash zsh fish powershell " + nothing,
		"history --by ":                        "person channel " + nothing,
		"relay --env-file ":                    files,
		"chat --file ":                         files,
		"send --channel ":                      nothing,
		"chat --project ":                      directories,
		"job ":                                 directories,
	} {
		out := env.MustRun("", append([]string{"__completeNoDesc"}, strings.Split(line, " ")...)...)
		check.Equal(t, line, strings.Join(strings.Fields(out.Stdout), " "), want)
	}
	check.Equal(t, "calls to Hermes", len(env.Hermes.Requests()), 0)
	check.Equal(t, "calls to the relay", env.Relay.Calls(), 0)
}

func TestCompletionPrintsAScriptForEachShell(t *testing.T) {
	env := newBareEnv(t)
	for shell, registration := range map[string]string{
		"bash": "complete -o default", "zsh": "#compdef buzz-hermes-acp", "fish": "complete -c buzz-hermes-acp", "powershell": "Register-ArgumentCompleter",
	} {
		check.Contains(t, env.MustRun("", "completion", shell).Stdout, registration)
	}
	check.Contains(t, env.WantExit(2, "", "completion").Stderr, "bash, zsh, fish or powershell")
	check.Lacks(t, env.WantExit(2, "", "completion", env.Owner.Nsec()).Stderr, env.Owner.Nsec()[:12])
	wantEmptyHome(env)
}

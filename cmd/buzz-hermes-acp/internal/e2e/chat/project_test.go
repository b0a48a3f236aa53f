//go:build linux || darwin

package chat

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/tidwall/gjson"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
)

// withProject returns an environment whose provider reads .env, edits a.txt and prints it, and the directory of those files.
func withProject(t *testing.T) (env *testenv.Env, dir string) {
	env = on(t, nil)
	env.UseProvider(func(p prompt) reply {
		calls := []hermestest.Call{
			{Name: "project_read", Args: map[string]any{"path": ".env"}},
			{Name: "project_edit", Args: map[string]any{"path": "a.txt", "old_text": "old", "new_text": "new"}},
			{Name: "project_run", Args: map[string]any{"command": "tr a-z A-Z < a.txt"}},
		}
		if p.Round < len(calls) {
			return reply{Calls: calls[p.Round : p.Round+1]}
		}
		return hermestest.Say("finished")
	})
	env.Vars["PATH"] = os.Getenv("PATH")
	env.WriteFile("app/.env", "KEY=1\n")
	return env, filepath.Dir(env.WriteFile("app/a.txt", "old line\n"))
}

func TestProjectIsChangedAfterItsDiffIsAllowed(t *testing.T) {
	env, dir := withProject(t)
	s := converse(env, "--project", "app")
	s.Press("fix it\r")
	s.shows("Read .env")
	s.ends("Allow it, for this turn? [y/N]")
	s.Press("n\r")
	s.shows("Change a.txt", "-old line", "+new line")
	s.ends("Make this change? [y/N]")
	check.Equal(t, "the file before the yes", env.ReadFile("app/a.txt"), "old line\n")
	s.Press("y\r")
	s.answer("tr a-z A-Z < a.txt", "y\r")
	s.shows("NEW LINE", "finished")
	check.Contains(t, env.MustRun("", "sessions").Stdout, dir)
}

func TestScriptCanAcceptEditsButNoCommand(t *testing.T) {
	env, _ := withProject(t)
	denied := func(flags ...string) string {
		return gjson.Get(env.MustRun("", append([]string{"chat", "--json", "--project", "app", "fix it"}, flags...)...).Stdout, "denied|@tostr").Str
	}
	check.Contains(t, denied(), "Read .env", "Change a.txt", "tr a-z")
	check.Equal(t, "the file", env.ReadFile("app/a.txt"), "old line\n")
	check.Contains(t, denied("--accept-edits"), "Read .env", "tr a-z")
	check.Equal(t, "the file", env.ReadFile("app/a.txt"), "new line\n")

	for want, flags := range map[string][]string{"not a directory": {"--project", "none"}, "whole disk": {"--project", "/"}, "needs --project": {"--accept-edits"}} {
		check.Contains(t, env.WantExit(2, "", append([]string{"chat", "hi"}, flags...)...).Stderr, want)
	}
	env.Run("", "chat", "hi")
	check.Equal(t, "tools without --project", env.Model.LastPrompt().Tools, []string{"list_skills", "read_skill"})
}

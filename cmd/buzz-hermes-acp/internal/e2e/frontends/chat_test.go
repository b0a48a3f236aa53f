package frontends

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
)

func TestOneShotPutsOnlyTheAnswerOnStdout(t *testing.T) {
	env := onHermes(t, func(p prompt) reply {
		if r := hermestest.Shell("echo 42"); p.Round == 0 {
			r.Text = []string{"Let me look."}
			return r
		}
		return echo(p)
	})
	out := env.Run("", "chat", "how", "many?")
	check.Equal(t, "exit code", out.Code, 0)
	check.Equal(t, "stdout", out.Stdout, "heard <how many?>\n")
	check.Matches(t, out.Stderr, `^· terminal: echo 42\nSession \w+\n$`)
	check.Equal(t, "calls to the relay", env.Relay.Calls(), 0)
}

func TestThePromptMayComeFromStdin(t *testing.T) {
	env := onHermes(t, echo)
	for _, stdin := range []string{"a\né", "\uFEFFa\r\né", "\xff\xfea\x00\n\x00\xe9\x00"} {
		check.Equal(t, fmt.Sprintf("the answer to %q", stdin), env.Run(stdin, "chat").Stdout, "heard <a\né>\n")
	}
}

func TestALineInAnotherEncodingDoesNotRefuseAPipedDiff(t *testing.T) {
	env := onHermes(t, echo)
	const diff = "+Zürich\n-Z\xfcrich\n"
	for _, args := range [][]string{{"chat", "review"}, {"chat"}} {
		out := env.Run(diff, args...)
		check.Contains(t, out.Stdout, "+Zürich\n-Z\uFFFDrich")
		check.Contains(t, out.Stderr, "stdin: line 2 is not UTF-8", "Windows-1252")
	}
}

func TestOneShotFailsWithACodeAndNothingOnStdout(t *testing.T) {
	env := onHermes(t, func(prompt) reply { return reply{Status: http.StatusBadRequest} })
	fails := func(code int, why, stdin string, args ...string) {
		t.Helper()
		out := env.Run(stdin, append([]string{"chat"}, args...)...)
		check.Equal(t, why, []any{out.Code, out.Stdout}, []any{code, ""})
		check.Contains(t, out.Stderr, why)
		check.Lacks(t, out.Stderr, env.Vars["BUZZ_HERMES_API_KEY"])
	}
	fails(2, "the prompt is empty", " \n")
	fails(2, "the prompt is empty", "unread", "")
	fails(2, "not text", "\x89PNG\x00")
	fails(2, "unknown flag", "", "--sesion-id=x", "hi")
	check.Equal(t, "runs", len(env.Hermes.Runs()), 0)
	fails(1, "scripted provider failure", "", "hi")
	env.Vars["BUZZ_HERMES_API_KEY"] = "not-the-key-0123456789"
	fails(1, "BUZZ_HERMES_API_KEY", "", "hi")
}

func TestAnUnfinishedAnswerIsAFailure(t *testing.T) {
	env := onProvider(t, func(prompt) reply { return toolCall("list_skills", nil) })
	env.Vars["BUZZ_AGENT_MAX_TOOL_ITERATIONS"] = "2"
	out := env.Run("", "chat", "go on for ever")
	check.Equal(t, "exit code and rounds", []int{out.Code, len(env.Model.Prompts())}, []int{1, 2})
	check.Contains(t, out.Stdout, "[stopped: ")
}

func TestASessionIDCarriesMemoryAcrossProcesses(t *testing.T) {
	for name, on := range backends {
		t.Run(name, func(t *testing.T) {
			env := on(t, func(p prompt) reply { return hermestest.Say(fmt.Sprint("after ", len(p.History))) })
			ask := func(args ...string) string { return env.Run("", append([]string{"chat"}, args...)...).Stdout }
			const id = "--session-id=../Zoë's notes"
			check.Equal(t, "the first turn", ask(id, "one"), "after 0\n")
			check.Equal(t, "another session", ask("--session-id=other", "x"), "after 0\n")
			check.Equal(t, "no session", ask("x")+ask("x"), "after 0\nafter 0\n")
			check.Equal(t, "the second turn", ask(id, "two"), "after 2\n")
			check.Equal(t, "its history", env.Model.LastPrompt().History, []hermestest.Message{{Role: "user", Content: "one"}, {Role: "assistant", Content: "after 0"}})
			ask(id, "/new")
			check.Equal(t, "after /new", ask(id, "three"), "after 0\n")
		})
	}
}

func TestWithNoTerminalApprovalsAreDenied(t *testing.T) {
	env := onHermes(t, runCommands)
	out := env.Run("y\nyes\n", "chat", "run rm -rf ./build")
	check.Equal(t, "stdout", out.Stdout, "finished\n")
	check.Contains(t, out.Stderr, "\n    rm -rf ./build\n", "denied, because there is no terminal")
	check.Equal(t, "choices", env.Hermes.Runs()[0].Choices, []string{"deny"})
	check.Equal(t, "commands run", env.Hermes.Executed(), nil)
}

func TestControlSequencesNeverReachTheTerminal(t *testing.T) {
	const controls = "\x1b]52;c;aGk=\a\x1b[2J\u009b1m\r\b"
	env := onHermes(t, func(p prompt) reply {
		if r := hermestest.Shell("rm -rf a" + controls + "\u202eb"); p.Round == 0 {
			return r
		}
		return hermestest.Say("one\ttwo\n👩‍💻", controls, deliveryBlock("a"+controls+".txt", controls))
	})
	out := env.Run("", "chat", "go")
	check.Lacks(t, out.Stdout+out.Stderr, "\x1b", "\a", "\u009b", "\r", "\b")
	check.Contains(t, out.Stdout, "one\ttwo\n👩‍💻")
	check.Contains(t, out.Stderr, `rm -rf a\x1b]52;c;aGk=\a\x1b[2J\u009b1m\r\b\u202eb`)
	check.Equal(t, "the file", env.ReadFile(filepath.Join("deliveries", env.ListDir("deliveries")[0])), controls)
}

func TestDeliveredFilesNeverOverwrite(t *testing.T) {
	env := onHermes(t, testenv.Says("Here.\n"+deliveryBlock("../../report.csv", csv)))
	env.WriteFile("out/report.csv", "mine")
	for _, name := range []string{"report-2.csv", "report-3.csv"} {
		out := env.Run("", "chat", "--files-dir", "out", "make it")
		check.Equal(t, "stdout", out.Stdout, "Here.\n")
		check.Contains(t, out.Stderr, string(filepath.Separator)+"out: "+name)
		check.Equal(t, name, env.ReadFile("out/"+name), csv)
	}
	check.Equal(t, "the file that was there", env.ReadFile("out/report.csv"), "mine")
}

func TestFilesThatCannotBeSavedStayInTheAnswer(t *testing.T) {
	env := onHermes(t, testenv.Says(deliveryBlock("a.txt", "precious")))
	env.WriteFile("deliveries", "a file in the way")
	out := env.Run("", "chat", "make it")
	check.Equal(t, "exit code", out.Code, 1)
	check.Equal(t, "stdout", strings.TrimSpace(out.Stdout), deliveryBlock("a.txt", "precious"))
}

func TestACommandThatIsNotCarriedOutIsAFailure(t *testing.T) {
	env := onHermes(t, echo)
	out := env.Run("", "chat", "/model nope")
	check.Equal(t, "exit code", out.Code, 1)
	check.Contains(t, out.Stdout, `no model "nope"`)
	check.Equal(t, "exit code for a known model", env.Run("", "chat", "/model fast").Code, 0)
}

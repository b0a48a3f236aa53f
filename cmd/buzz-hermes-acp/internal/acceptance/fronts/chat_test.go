package fronts

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"buzz-hermes-acp/runtime/hermes/hermestest"
)

func TestOneShotPutsOnlyTheAnswerOnStdout(t *testing.T) {
	s := onHermes(t, func(p prompt) reply {
		if r := hermestest.Shell("echo 42"); p.Round == 0 {
			r.Text = []string{"Let me look."}
			return r
		}
		return echo(p)
	})
	out := s.Run("", "chat", "how", "many?")
	s.is("exit code", out.Code, 0)
	s.is("stdout", out.Stdout, "heard <how many?>\n")
	s.is("stderr", out.Stderr, "· terminal: echo 42\n")
	s.is("calls to the relay", s.Relay.Calls(), 0)
}

func TestThePromptMayComeFromStdin(t *testing.T) {
	s := onHermes(t, echo)
	for _, stdin := range []string{"a\né", "\uFEFFa\r\né", "\xff\xfea\x00\n\x00\xe9\x00"} {
		s.is(fmt.Sprintf("the answer to %q", stdin), s.Run(stdin, "chat").Stdout, "heard <a\né>\n")
	}
}

func TestOneShotFailsWithACodeAndNothingOnStdout(t *testing.T) {
	s := onHermes(t, func(prompt) reply { return reply{Status: http.StatusBadRequest} })
	fails := func(code int, why, stdin string, args ...string) {
		t.Helper()
		out := s.Run(stdin, append([]string{"chat"}, args...)...)
		s.is(why, fmt.Sprint(out.Code, out.Stdout), code)
		s.has("stderr", out.Stderr, why)
		s.lacks("stderr", out.Stderr, s.Env["BUZZ_HERMES_API_KEY"])
	}
	fails(2, "the prompt is empty", " \n")
	fails(2, "the prompt is empty", "unread", "")
	fails(2, "not text", "\x89PNG\x00")
	fails(2, "unknown flag", "", "--sesion-id=x", "hi")
	s.is("runs", len(s.Hermes.Runs()), 0)
	fails(1, "scripted provider failure", "", "hi")
	s.Env["BUZZ_HERMES_API_KEY"] = "not-the-key-0123456789"
	fails(1, "BUZZ_HERMES_API_KEY", "", "hi")
}

func TestAnUnfinishedAnswerIsAFailure(t *testing.T) {
	s := onProvider(t, func(prompt) reply { return use("list_skills", nil) })
	s.Env["BUZZ_AGENT_MAX_TOOL_ITERATIONS"] = "2"
	out := s.Run("", "chat", "go on for ever")
	s.is("exit code and rounds", []int{out.Code, len(s.prompts())}, []int{1, 2})
	s.has("stdout", out.Stdout, "[stopped: ")
}

func TestASessionIDCarriesMemoryAcrossProcesses(t *testing.T) {
	for name, on := range backends {
		t.Run(name, func(t *testing.T) {
			s := on(t, func(p prompt) reply { return hermestest.Say(fmt.Sprint("after ", len(p.History))) })
			ask := func(args ...string) string { return s.Run("", append([]string{"chat"}, args...)...).Stdout }
			const id = "--session-id=../Zoë's notes"
			s.is("the first turn", ask(id, "one"), "after 0\n")
			s.is("another session", ask("--session-id=other", "x"), "after 0\n")
			s.is("no session", ask("x")+ask("x"), "after 0\nafter 0\n")
			s.is("the second turn", ask(id, "two"), "after 2\n")
			s.is("its history", s.lastPrompt().History, "[{user one} {assistant after 0}]")
			ask(id, "/new")
			s.is("after /new", ask(id, "three"), "after 0\n")
		})
	}
}

func TestWithNoTerminalApprovalsAreDenied(t *testing.T) {
	s := onHermes(t, obedient)
	out := s.Run("y\nyes\n", "chat", "run rm -rf ./build")
	s.is("stdout", out.Stdout, "finished\n")
	s.has("stderr", out.Stderr, "\n    rm -rf ./build\n", "denied, because there is no terminal")
	s.is("choices", s.Hermes.Runs()[0].Choices, "[deny]")
	s.is("commands run", s.Hermes.Executed(), "[]")
}

func TestControlSequencesNeverReachTheTerminal(t *testing.T) {
	const controls = "\x1b]52;c;aGk=\a\x1b[2J\u009b1m\r\b"
	s := onHermes(t, func(p prompt) reply {
		if r := hermestest.Shell("rm -rf a" + controls + "\u202eb"); p.Round == 0 {
			return r
		}
		return hermestest.Say("one\ttwo\n👩‍💻", controls, block("a"+controls+".txt", controls))
	})
	out := s.Run("", "chat", "go")
	s.lacks("the output", out.Stdout+out.Stderr, "\x1b", "\a", "\u009b", "\r", "\b")
	s.has("stdout", out.Stdout, "one\ttwo\n👩‍💻")
	s.has("the approval", out.Stderr, `rm -rf a\x1b]52;c;aGk=\a\x1b[2J\u009b1m\r\b\u202eb`)
	s.is("the file", s.read(filepath.Join("deliveries", s.list("deliveries")[0])), controls)
}

func TestDeliveredFilesNeverOverwrite(t *testing.T) {
	s := onHermes(t, says("Here.\n"+block("../../report.csv", csv)))
	s.write("out/report.csv", "mine")
	for _, name := range []string{"report-2.csv", "report-3.csv"} {
		out := s.Run("", "chat", "--files-dir", "out", "make it")
		s.is("stdout", out.Stdout, "Here.\n")
		s.has("stderr", out.Stderr, string(filepath.Separator)+"out: "+name)
		s.is(name, s.read("out/"+name), csv)
	}
	s.is("the file that was there", s.read("out/report.csv"), "mine")
}

func TestFilesThatCannotBeSavedStayInTheAnswer(t *testing.T) {
	s := onHermes(t, says(block("a.txt", "precious")))
	s.write("deliveries", "a file in the way")
	out := s.Run("", "chat", "make it")
	s.is("exit code", out.Code, 1)
	s.is("stdout", strings.TrimSpace(out.Stdout), block("a.txt", "precious"))
}

func TestACommandThatIsNotCarriedOutIsAFailure(t *testing.T) {
	s := onHermes(t, echo)
	out := s.Run("", "chat", "/model nope")
	s.is("exit code", out.Code, 1)
	s.has("stdout", out.Stdout, `no model "nope"`)
	s.is("exit code for a known model", s.Run("", "chat", "/model fast").Code, 0)
}

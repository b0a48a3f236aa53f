//go:build linux || darwin

package chat

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
)

func TestOnlyAYesAtTheQuestionApproves(t *testing.T) {
	env := on(t, obey)
	s := converse(env)
	s.Press("run rm -rf a, rm -rf b, rm -rf c, rm -rf d, rm -rf e\r")
	s.answer("rm -rf a", "\r")
	s.answer("rm -rf b", "Y\ry\r")
	s.answer("rm -rf c", "yes, but wait\r")
	s.answer("rm -rf d", up+"\r")
	s.answer("rm -rf e", "")
	s.turn(ctrlD, "finished")
	check.Equal(t, "choices", env.Hermes.Runs()[0].Choices, []string{"deny", "once", "deny", "deny", "deny"})
	check.Equal(t, "commands run", env.Hermes.Executed(), []string{"rm -rf b"})
}

func TestWhatIsTypedAheadApprovesNothingAndIsKept(t *testing.T) {
	typed := make(chan struct{})
	env := on(t, heldUntil(typed))
	s := converse(env)
	s.Press("run rm -rf a\r")
	s.shows(busy)
	s.Press("yes\ry")
	s.ends("you> y")
	close(typed)
	s.answer("rm -rf a", "\r")
	s.shows("finished", "heard <yes>")
	s.ends("\nyou> y")
	check.Equal(t, "choices", env.Hermes.Runs()[0].Choices, []string{"deny"})
}

func TestInAOneShotOnlyAYesAfterTheQuestionApproves(t *testing.T) {
	for _, term := range []string{"xterm", "dumb"} {
		t.Run(term, func(t *testing.T) {
			typed := make(chan struct{})
			env := on(t, heldUntil(typed))
			env.Vars["TERM"] = term
			s := startOn(env, env.Command("chat", "run rm -rf a, rm -rf b"), 80)
			s.Press("y\ry", "y\r\n")
			close(typed)
			s.answer("rm -rf a", "\r")
			s.answer("rm -rf b", "y\r")
			s.shows("finished")
			check.Equal(t, "commands run", env.Hermes.Executed(), []string{"rm -rf b"})
		})
	}
}

func TestALapsedQuestionGivesTheKeyboardBack(t *testing.T) {
	env := with(t, hermestest.Options{Script: obey})
	s := converse(env)
	s.Press("run rm -rf a\r")
	s.shows("    rm -rf a\n", question)
	env.Hermes.ExpireRequests()
	s.turn("", "lapsed", "finished")
	s.turn("y\r", "heard <y>")
	check.Equal(t, "commands run", env.Hermes.Executed(), nil)
}

func TestTheModelsQuestionIsAsked(t *testing.T) {
	env := with(t, hermestest.Options{Generation: hermestest.Durable, Script: func(p prompt) reply {
		if p.Round == 0 {
			return hermestest.Clarify("Which\x1b]0;title\a regions?", true, "eu", "us", "asia")
		}
		return hermestest.Say("got " + gjson.Get(p.ToolResults[0], "user_response").Raw)
	}})
	s := converse(env)
	s.Press("deploy\r")
	s.shows("regions?", "3. asia", "own words:")
	s.turn("3 1\r", `got ["asia","eu"]`)
	s.Press("again\r")
	s.shows("again", "own words:")
	s.turn(ctrlC, "[stopped]")
	check.Lacks(t, s.Screen.String(), "\x1b]0;")
}

func TestStoppingEndsTheTurnAndNotTheConversation(t *testing.T) {
	for name, keys := range map[string]string{"Ctrl-C": ctrlC, "command": "/stop\r"} {
		t.Run(name, func(t *testing.T) {
			env := on(t, obey)
			s := converse(env)
			s.Press("run sleep 600\r")
			s.shows("· terminal: sleep 600")
			s.Press("/retry\r")
			s.shows("[waits for this turn to end]")
			s.Press(keys)
			s.shows("is not sent", "[stopped]")
			s.Press("run rm -rf a\r")
			s.answer("rm -rf a", "")
			s.turn(keys, question, "[stopped]")
			s.turn("hello\r", "hello>")
			check.NoError(t, s.Cmd.Process.Signal(os.Interrupt))
			s.Press("/EXIT\r")
			check.Equal(t, "exit code", s.Wait(), 0)
			check.Equal(t, "the first run was stopped", env.Hermes.Runs()[0].Stopped, true)
			check.Equal(t, "commands run", env.Hermes.Executed(), []string{"sleep 600"})
		})
	}
}

func TestDuringATurnACommandIsAnsweredAndTextCorrectsIt(t *testing.T) {
	release := make(chan struct{})
	env := on(t, heldUntil(release))
	s := converse(env)
	s.Press("run echo one\r")
	s.shows("Thinking, ")
	check.Eventually(t, "the run", func() bool { return len(env.Model.Prompts()) > 0 })
	s.Press("/status\r")
	s.shows("running for")
	s.Press("use staging\r")
	s.shows("[added to the running turn]")
	close(release)
	s.turn("", "use staging>")
	check.Contains(t, env.Model.LastPrompt().Input, "use staging")
	check.Lacks(t, s.text(), "[waits")
}

func TestLeavingDuringATurnStopsItsRun(t *testing.T) {
	env := on(t, obey)
	s := converse(env)
	s.Press("run sleep 600\r")
	s.shows("· terminal: sleep 600")
	s.Press("/exit\r")
	check.Equal(t, "exit code", s.Wait(), 0)
	check.Eventually(t, "the stop", func() bool { return env.Hermes.Runs()[0].Stopped })
}

func TestASignalStopsAOneShotAndItsRun(t *testing.T) {
	env := on(t, obey)
	for i, signal := range []os.Signal{os.Interrupt, syscall.SIGTERM, syscall.SIGHUP} {
		p := env.Start("chat", "run sleep 600")
		check.Eventually(t, "the tool", func() bool { return strings.Count(env.Log.String(), "sleep 600") > i })
		check.NoError(t, p.Cmd.Process.Signal(signal))
		check.Equal(t, "exit code after "+signal.String(), p.Wait(), 130)
		check.Eventually(t, "the stop", func() bool { return env.Hermes.Runs()[i].Stopped })
	}
}

// inShell runs a script on a terminal, with the program as $0.
func inShell(env *testenv.Env, script string) *screen {
	cmd := env.Command()
	cmd.Path, cmd.Args = "/bin/sh", []string{"sh", "-c", script, env.Bin}
	return startOn(env, cmd, 80)
}

func TestAOneShotLeavesWhatIsTypedToTheShell(t *testing.T) {
	s := inShell(on(t, obey), `"$0" chat hi; read next; echo "next is $next"`)
	s.Press("ls\r")
	s.shows("heard <hi>", "next is ls")
}

func TestTheTerminalIsLeftAsItWasFound(t *testing.T) {
	env := on(t, obey)
	s := inShell(env, `stty -g >before; "$0" chat; stty -g >after`)
	s.ends("you>")
	s.Press(ctrlD, "\x1b[?2004l")
	s.Wait()
	check.Matches(t, env.ReadFile("before"), `\w:\w`)
	check.Equal(t, "modes", env.ReadFile("after"), env.ReadFile("before"))
}

func TestASignalBeforeTheTurnIsReportedAsAStop(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP} {
		t.Run(signal.String(), func(t *testing.T) {
			var out strings.Builder
			cmd := on(t, obey).Command("chat", "--json")
			cmd.Stdin, cmd.Stdout = nil, &out
			stdin := check.Must(cmd.StdinPipe())
			check.NoError(t, cmd.Start())
			check.Must(stdin.Write(make([]byte, 1<<20))) // more than a pipe holds, so chat is reading
			check.NoError(t, cmd.Process.Signal(signal))
			_ = cmd.Wait()
			check.Equal(t, "exit code", cmd.ProcessState.ExitCode(), 130)
			check.Equal(t, "the report", gjson.Get(out.String(), "[status,exit_code]").Raw, `["stopped",130]`)
		})
	}
}

//go:build linux || darwin

package frontends

import (
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
)

const (
	ready    = "you> "
	question = "[y/N] "
	ctrlC    = "\x03"
)

func startREPL(env *testenv.Env) *testenv.Console {
	env.T.Helper()
	c := testenv.StartConsole(env, env.Command("chat"))
	c.See(ready)
	return c
}

func TestTheREPLEditsLinesAndKeepsHistory(t *testing.T) {
	env := onHermes(t, echo)
	c := startREPL(env)
	c.Press("wrld\x1b[D\x1b[D\x1b[Do\x01héllo \x05x\x7f\r", "heard <héllo world>", ready)
	c.Press("never mind"+ctrlC, ready)
	c.Press("\x1b[A again\r", "heard <héllo world again>", ready)
	c.Press("\r", ready)
	c.Press("\x04")
	check.Equal(t, "exit code and runs", []int{c.Wait(), len(env.Hermes.Runs())}, []int{0, 2})

	id := regexp.MustCompile(`Session (\w+)`).FindStringSubmatch(c.Screen.String())[1]
	env.Run("", "chat", "--session-id", id, "still there?")
	check.Equal(t, "the history of the session named in the greeting", len(env.Model.LastPrompt().History), 4)
}

func TestAPasteIsOneMessageWhateverWasTypedAroundIt(t *testing.T) {
	env := onHermes(t, testenv.Says("ok"))
	c := startREPL(env)
	long := strings.Repeat("x", 5000)
	c.Press("explain: \x1b[200~one\r\ntwo \uFFFD\r\r/exit\r"+long+"\x1b[201~ please\r", "ok\r\n", ready)
	check.Equal(t, "the prompt", env.Model.LastPrompt().Input, "explain: one\ntwo \n\n/exit\n"+long+" please")
	check.Equal(t, "runs", len(env.Hermes.Runs()), 1)
}

func TestTheREPLShowsWhatTheModelDoes(t *testing.T) {
	env := onProvider(t, func(p prompt) reply {
		if r := toolCall("read_skill", args{"slug": "none"}); p.Round == 0 {
			r.Reasoning, r.Text = "A skill\x1b[2J may help.", []string{"Looking."}
			return r
		}
		return hermestest.Say("No\x1b", "]0;title\a luck.", deliveryBlock("a.csv", csv))
	})
	c := startREPL(env)
	c.Press("help\r", "· thinking: A skill[2J may help.\r\nLooking.\r\n· read_skill", "· read_skill failed\r\nNo]0;title luck.", "deliveries: a.csv", ready)
	check.Equal(t, "the file", env.ReadFile("deliveries/a.csv"), csv)
}

func TestOnlyAYesAtTheQuestionApproves(t *testing.T) {
	env := onHermes(t, runCommands)
	c := startREPL(env)
	c.Press("run rm -rf a, rm -rf b, rm -rf c, rm -rf d\r", "    rm -rf a\r\n", question)
	c.Press("\r", "    rm -rf b\r\n", question)
	c.Press("Y\ry\r", "    rm -rf c\r\n", question)
	c.Press("yes, but wait\r", "    rm -rf d\r\n", question)
	c.Press("\x04", "finished", ready)
	check.Equal(t, "choices", env.Hermes.Runs()[0].Choices, []string{"deny", "once", "deny", "deny"})
	check.Equal(t, "commands run", env.Hermes.Executed(), []string{"rm -rf b"})
}

func TestTypingAheadApprovesNothing(t *testing.T) {
	typed := make(chan struct{})
	env := onHermes(t, func(p prompt) reply {
		r := runCommands(p)
		r.Wait = typed
		return r
	})
	c := startREPL(env)
	c.Press("run rm -rf a\ry\r")
	check.Eventually(t, "the run", func() bool { return len(env.Model.Prompts()) > 0 })
	c.Press("yes\ry", "yes\r\ny")
	close(typed)
	c.See(question)
	c.Press("\r", "finished")
	check.Equal(t, "choices", env.Hermes.Runs()[0].Choices, []string{"deny"})
}

func TestALapsedQuestionGivesTheKeyboardBack(t *testing.T) {
	t.Parallel()
	env := testenv.New(t, testenv.Options{Hermes: hermestest.Options{Script: runCommands, ApprovalTimeout: time.Second}})
	c := startREPL(env)
	c.Press("run rm -rf a\r", "lapsed", "finished", ready)
	c.Press("y\r", "heard <y>")
	check.Equal(t, "commands run", env.Hermes.Executed(), nil)
}

func TestCtrlCStopsTheTurnAndNotTheConversation(t *testing.T) {
	env := onHermes(t, runCommands)
	c := startREPL(env)
	c.Press("run sleep 600\r", "· terminal: sleep 600")
	c.Press(ctrlC, "[stopped]", ready)
	c.Press("run rm -rf a\r", question)
	c.Press(ctrlC, "[stopped]", ready)
	check.NoError(t, c.Cmd.Process.Signal(os.Interrupt))
	c.Press("hello\r", "hello\r\n", ready)
	c.Press("/EXIT\r")
	check.Equal(t, "exit code", c.Wait(), 0)
	check.Equal(t, "the first run was stopped", env.Hermes.Runs()[0].Stopped, true)
	check.Equal(t, "commands run", env.Hermes.Executed(), []string{"sleep 600"})
}

func TestSlashCommandsInTheREPLNeverReachTheModel(t *testing.T) {
	env := onHermes(t, echo)
	c := startREPL(env)
	c.Press("/help\r", "`/model [name]`", ready)
	c.Press("/skills\r", "arc402-agent", ready)
	c.Press("/model fast\r", `now uses the model "fast"`, ready)
	c.Press("hi\r", "heard <hi>", ready)
	c.Press("/quit\r")
	check.Equal(t, "exit code and runs", []int{c.Wait(), len(env.Hermes.Runs())}, []int{0, 1})
	check.Equal(t, "model", env.Hermes.Runs()[0].Model, "fast")
}

func TestASignalStopsAOneShotAndItsRun(t *testing.T) {
	env := onHermes(t, runCommands)
	for i, signal := range []os.Signal{os.Interrupt, syscall.SIGTERM, syscall.SIGHUP} {
		p := env.Start("chat", "run sleep 600")
		check.Eventually(t, "the tool", func() bool { return strings.Count(env.Log.String(), "sleep 600") > i })
		check.NoError(t, p.Cmd.Process.Signal(signal))
		check.Equal(t, "exit code after "+signal.String(), p.Wait(), 130)
		check.Eventually(t, "the stop", func() bool { return env.Hermes.Runs()[i].Stopped })
	}
}

func TestAOneShotLeavesWhatIsTypedToTheShell(t *testing.T) {
	env := onHermes(t, runCommands)
	cmd := env.Command()
	cmd.Path, cmd.Args = "/bin/sh", []string{"sh", "-c", `"$0" chat hi; read next; echo "next is $next"`, env.Bin}
	testenv.StartConsole(env, cmd).Press("ls\r", "heard <hi>", "next is ls")
}

func TestAOneShotAtATerminalAsksForApproval(t *testing.T) {
	env := onHermes(t, runCommands)
	c := testenv.StartConsole(env, env.Command("chat", "run rm -rf a"))
	c.See(question)
	c.Press("y\r", "finished")
	check.Equal(t, "commands run", env.Hermes.Executed(), []string{"rm -rf a"})
}

//go:build linux || darwin

package fronts

import (
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/rig"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

const (
	ready    = "you> "
	question = "[y/N] "
	ctrlC    = "\x03"
)

// console is a command on a terminal of its own.
type console struct {
	*stage
	*rig.Process
	keyboard *os.File
	screen   rig.Log
	seen     int // how much of the screen earlier calls of see have passed
}

func (s *stage) console(cmd *exec.Cmd) *console {
	s.T.Helper()
	keyboard, tty, err := pty.Open()
	s.Must(err)
	defer tty.Close()
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = tty, tty, tty, &syscall.SysProcAttr{Setsid: true, Setctty: true}
	c := &console{stage: s, keyboard: keyboard}
	s.T.Cleanup(func() { keyboard.Close() })
	c.Process = s.Launch(cmd)
	go io.Copy(io.MultiWriter(&c.screen, s.Log), keyboard) //nolint:errcheck // it ends when the terminal closes
	return c
}

func (s *stage) repl() *console {
	s.T.Helper()
	c := s.console(s.Command("chat"))
	c.see(ready)
	return c
}

// see waits for texts to appear, in order, after all that was seen before.
func (c *console) see(texts ...string) {
	c.T.Helper()
	for _, text := range texts {
		c.Eventually(text, func() bool { return strings.Contains(c.screen.String()[c.seen:], text) })
		c.seen += strings.Index(c.screen.String()[c.seen:], text) + len(text)
	}
}

// press types keys, and then sees texts.
func (c *console) press(keys string, texts ...string) {
	c.T.Helper()
	_, err := c.keyboard.WriteString(keys)
	c.Must(err)
	c.see(texts...)
}

func TestTheREPLEditsLinesAndKeepsHistory(t *testing.T) {
	c := onHermes(t, echo).repl()
	c.press("wrld\x1b[D\x1b[D\x1b[Do\x01héllo \x05x\x7f\r", "heard <héllo world>", ready)
	c.press("never mind"+ctrlC, ready)
	c.press("\x1b[A again\r", "heard <héllo world again>", ready)
	c.press("\r", ready)
	c.press("\x04")
	c.is("exit code and runs", []int{c.Wait(), len(c.Hermes.Runs())}, []int{0, 2})

	id := regexp.MustCompile(`Session (\w+)`).FindStringSubmatch(c.screen.String())[1]
	c.Run("", "chat", "--session-id", id, "still there?")
	c.is("the history of the session named in the greeting", len(c.lastPrompt().History), 4)
}

func TestAPasteIsOneMessageWhateverWasTypedAroundIt(t *testing.T) {
	c := onHermes(t, says("ok")).repl()
	long := strings.Repeat("x", 5000)
	c.press("explain: \x1b[200~one\r\ntwo \uFFFD\r\r/exit\r"+long+"\x1b[201~ please\r", "ok\r\n", ready)
	c.is("the prompt", c.lastPrompt().Input, "explain: one\ntwo \n\n/exit\n"+long+" please")
	c.is("runs", len(c.Hermes.Runs()), 1)
}

func TestTheREPLShowsWhatTheModelDoes(t *testing.T) {
	c := onProvider(t, func(p prompt) reply {
		if r := use("read_skill", args{"slug": "none"}); p.Round == 0 {
			r.Reasoning, r.Text = "A skill\x1b[2J may help.", []string{"Looking."}
			return r
		}
		return hermestest.Say("No\x1b", "]0;title\a luck.", block("a.csv", csv))
	}).repl()
	c.press("help\r", "· thinking: A skill[2J may help.\r\nLooking.\r\n· read_skill", "· read_skill failed\r\nNo]0;title luck.", "deliveries: a.csv", ready)
	c.is("the file", c.read("deliveries/a.csv"), csv)
}

func TestOnlyAYesAtTheQuestionApproves(t *testing.T) {
	c := onHermes(t, obedient).repl()
	c.press("run rm -rf a, rm -rf b, rm -rf c, rm -rf d\r", "    rm -rf a\r\n", question)
	c.press("\r", "    rm -rf b\r\n", question)
	c.press("Y\ry\r", "    rm -rf c\r\n", question)
	c.press("yes, but wait\r", "    rm -rf d\r\n", question)
	c.press("\x04", "finished", ready)
	c.is("choices", c.Hermes.Runs()[0].Choices, "[deny once deny deny]")
	c.is("commands run", c.Hermes.Executed(), "[rm -rf b]")
}

func TestTypingAheadApprovesNothing(t *testing.T) {
	typed := make(chan struct{})
	c := onHermes(t, func(p prompt) reply {
		r := obedient(p)
		r.Wait = typed
		return r
	}).repl()
	c.press("run rm -rf a\ry\r")
	c.Eventually("the run", func() bool { return len(c.prompts()) > 0 })
	c.press("yes\ry", "yes\r\ny")
	close(typed)
	c.see(question)
	c.press("\r", "finished")
	c.is("choices", c.Hermes.Runs()[0].Choices, "[deny]")
}

func TestALapsedQuestionGivesTheKeyboardBack(t *testing.T) {
	t.Parallel()
	s := rig.NewStage(t, hermestest.Options{Script: obedient, ApprovalTimeout: time.Second}, relaytest.Options{})
	c := (&stage{s, s.Hermes.Prompts}).repl()
	c.press("run rm -rf a\r", "lapsed", "finished", ready)
	c.press("y\r", "heard <y>")
	c.is("commands run", c.Hermes.Executed(), "[]")
}

func TestCtrlCStopsTheTurnAndNotTheConversation(t *testing.T) {
	c := onHermes(t, obedient).repl()
	c.press("run sleep 600\r", "· terminal: sleep 600")
	c.press(ctrlC, "[stopped]", ready)
	c.press("run rm -rf a\r", question)
	c.press(ctrlC, "[stopped]", ready)
	c.Must(c.Cmd.Process.Signal(os.Interrupt))
	c.press("hello\r", "hello\r\n", ready)
	c.press("/EXIT\r")
	c.is("exit code", c.Wait(), 0)
	c.is("the first run was stopped", c.Hermes.Runs()[0].Stopped, true)
	c.is("commands run", c.Hermes.Executed(), "[sleep 600]")
}

func TestSlashCommandsInTheREPLNeverReachTheModel(t *testing.T) {
	c := onHermes(t, echo).repl()
	c.press("/help\r", "`/model [name]`", ready)
	c.press("/skills\r", "arc402-agent", ready)
	c.press("/model fast\r", `now uses the model "fast"`, ready)
	c.press("hi\r", "heard <hi>", ready)
	c.press("/quit\r")
	c.is("exit code and runs", []int{c.Wait(), len(c.Hermes.Runs())}, []int{0, 1})
	c.is("model", c.Hermes.Runs()[0].Model, "fast")
}

func TestASignalStopsAOneShotAndItsRun(t *testing.T) {
	s := onHermes(t, obedient)
	for i, signal := range []os.Signal{os.Interrupt, syscall.SIGTERM, syscall.SIGHUP} {
		p := s.Start("chat", "run sleep 600")
		s.Eventually("the tool", func() bool { return strings.Count(s.Log.String(), "sleep 600") > i })
		s.Must(p.Cmd.Process.Signal(signal))
		s.is("exit code after "+signal.String(), p.Wait(), 130)
		s.Eventually("the stop", func() bool { return s.Hermes.Runs()[i].Stopped })
	}
}

func TestAOneShotLeavesWhatIsTypedToTheShell(t *testing.T) {
	s := onHermes(t, obedient)
	cmd := s.Command()
	cmd.Path, cmd.Args = "/bin/sh", []string{"sh", "-c", `"$0" chat hi; read next; echo "next is $next"`, s.Bin}
	s.console(cmd).press("ls\r", "heard <hi>", "next is ls")
}

func TestAOneShotAtATerminalAsksForApproval(t *testing.T) {
	s := onHermes(t, obedient)
	c := s.console(s.Command("chat", "run rm -rf a"))
	c.see(question)
	c.press("y\r", "finished")
	s.is("commands run", s.Hermes.Executed(), "[rm -rf a]")
}

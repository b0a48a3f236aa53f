//go:build linux || darwin

package chat

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
)

func TestLinesAreEditedAndRecalled(t *testing.T) {
	env := on(t, obey)
	s := converse(env)
	s.turn("wrld"+left+left+left+"o\x01héllo \x05x\x7f\r", "heard <héllo world>")
	s.Press("never mind" + ctrlC)
	s.turn(up+" again\r", "heard <héllo world again>")
	s.Press("\r" + ctrlD)
	check.Equal(t, "exit code and runs", []int{s.Wait(), len(env.Hermes.Runs())}, []int{0, 2})

	id, _, _ := strings.Cut(s.shows("Session "), "\n")
	s.ends("\nSession " + id)
	env.MustRun("", "chat", "--session-id", id, "still there?")
	check.Equal(t, "the history of the session that was named", len(env.Model.LastPrompt().History), 4)
}

func TestEscSwallowsNothingAndAltEnterBreaksTheLine(t *testing.T) {
	env := on(t, obey)
	s := converse(env)
	s.Press("hello\x1b 123, world" + altEnter + "東京 two")
	s.ends("\nyou> hello 123, world\n     東京 two")
	s.Press(strings.Repeat(left, 5))
	s.wantCursor(len("you> ") + 2)
	s.turn("都"+up+"\x05!\r", "heard")
	check.Equal(t, "the prompt", env.Model.LastPrompt().Input, "hello 123, world!\n東都京 two")
}

func TestWideCharactersWrapAndFollowAResize(t *testing.T) {
	env := on(t, obey)
	s := startOn(env, env.Command("chat"), 21)
	s.ends("you>")
	s.Press("一二三四五六七八九十")
	s.ends("leaves.\nyou> 一二三四五六七\n     八九十")
	s.emulator.Resize(40, 30)
	s.Resize(40, 30)
	s.ends("leaves.\nyou> 一二三四五六七八九十")
	s.wantCursor(25)
}

func TestAPasteIsOneMessageWhateverWasTypedAroundIt(t *testing.T) {
	env := on(t, testenv.Says("ok"))
	s := converse(env)
	long := strings.Repeat("x", 50_000)
	s.Press("explain: " + pasteStart + "one\r\ntwo\x1b[2J\r\r/exit\r" + long + pasteEnd + " and " + pasteStart + "a\rb" + pasteEnd)
	s.ends("you> explain: [5 pasted lines] and a\n     b")
	s.turn("\r", "ok")
	check.Equal(t, "the prompt", env.Model.LastPrompt().Input, "explain: one\ntwo[2J\n\n/exit\n"+long+" and a\nb")
	check.Equal(t, "runs", len(env.Hermes.Runs()), 1)
}

func TestTheHistoryLastsAndIsPrivate(t *testing.T) {
	env := on(t, testenv.Says("ok"))
	key := env.Vars["BUZZ_HERMES_API_KEY"]
	s := converse(env)
	s.turn("key "+key+"\r", "ok")
	s.turn("one"+altEnter+"two\r", "two\nok")
	s.turn(" off the record\r", "record\nok")
	s.Press(ctrlD)
	s.Wait()

	s = converse(env)
	s.Press(up)
	s.ends("\nyou> one\n     two")
	s.Press(ctrlC + "KEY\x12")
	s.shows("two\nyou> key ")
	check.Lacks(t, env.ReadFile("state/chat-history"), key, "record")
	check.Equal(t, "mode", check.Must(os.Stat(filepath.Join(env.Dir, "state", "chat-history"))).Mode().Perm(), 0o600)
}

func TestTabCompletesCommandsSkillsAndModels(t *testing.T) {
	env := on(t, obey)
	s := converse(env)
	s.Press("/st")
	s.shows("you> /st\n", "/stop    Stop the work", "/status  Show the model")
	s.Press(eraseTheLine)
	for typed, completed := range map[string]string{"/us": "/usage", "/arc402-a": "/arc402-agent", "/model f": "/model fast"} {
		s.await("the completion of "+typed, func(text string) bool { // the lists arrive in the background
			if strings.HasSuffix(text, "you> "+completed) {
				return true
			}
			s.Press(eraseTheLine + typed + "\t")
			return false
		})
	}
	s.turn(eraseTheLine+"/mod\tf\t\r", `now uses the model "fast"`)
	s.turn("hi\r", "heard <hi>")
	s.Press("/quit\r")
	check.Equal(t, "exit code and runs", []int{s.Wait(), len(env.Hermes.Runs())}, []int{0, 1})
	check.Equal(t, "model", env.Hermes.Runs()[0].Model, "fast")
}

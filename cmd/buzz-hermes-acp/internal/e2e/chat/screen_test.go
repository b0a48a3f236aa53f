//go:build linux || darwin

package chat

import (
	"os/exec"
	"strings"

	"github.com/charmbracelet/x/vt"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
)

const (
	question                           = "[y/N]"
	busy                               = "Ctrl-C stops it."
	ctrlC, ctrlD, altEnter, up, left   = "\x03", "\x04", "\x1b\r", "\x1b[A", "\x1b[D"
	pasteStart, pasteEnd, eraseTheLine = "\x1b[200~", "\x1b[201~", "\x15"
)

// screen is a command on a terminal, as an emulator shows it.
type screen struct {
	*testenv.Console
	t        testenv.T
	emulator *vt.Emulator
	fed      int // how much of the output the emulator has had
}

func startOn(env *testenv.Env, cmd *exec.Cmd, width int) *screen {
	const height = 30
	return &screen{Console: testenv.StartConsoleOfSize(env, cmd, width, height), t: env.T, emulator: vt.NewEmulator(width, height)}
}

// converse starts a conversation, and waits for its prompt.
func converse(env *testenv.Env, flags ...string) *screen {
	env.T.Helper()
	s := startOn(env, env.Command(append([]string{"chat"}, flags...)...), 80)
	s.ends("you>")
	return s
}

// text returns the scrollback and the screen, without the spaces at the ends of rows.
func (s *screen) text() string {
	output := s.Screen.String()
	_, _ = s.emulator.WriteString(output[s.fed:])
	s.fed = len(output)
	var rows []string
	for _, line := range s.emulator.Scrollback().Lines() {
		rows = append(rows, line.String())
	}
	rows = append(rows, strings.Split(s.emulator.String(), "\n")...)
	for i, row := range rows {
		rows[i] = strings.TrimRight(row, " ")
	}
	return strings.TrimRight(strings.Join(rows, "\n"), "\n")
}

func (s *screen) await(what string, holds func(text string) bool) {
	s.t.Helper()
	held := false
	defer func() {
		if !held {
			s.t.Logf("the screen:\n%s", s.text())
		}
	}()
	check.Eventually(s.t, what, func() bool { return holds(s.text()) })
	held = true
}

// shows waits until the texts are on the screen, in order, and returns what follows them.
func (s *screen) shows(texts ...string) (rest string) {
	s.t.Helper()
	s.await(strings.Join(texts, " … "), func(text string) (found bool) {
		rest = text
		for _, want := range texts {
			if _, rest, found = strings.Cut(rest, want); !found {
				break
			}
		}
		return found
	})
	return rest
}

func (s *screen) ends(suffix string) {
	s.t.Helper()
	s.await("the end "+suffix, func(text string) bool { return strings.HasSuffix(text, suffix) })
}

// turn presses keys, and waits for a turn that shows the texts to be over.
func (s *screen) turn(keys string, texts ...string) {
	s.t.Helper()
	s.Press(keys)
	s.shows(texts...)
	s.await("the end of the turn", func(text string) bool { return strings.HasSuffix(text, "\n\nyou>") && !strings.Contains(text, busy) })
}

// answer waits for the question about a command, and presses keys.
func (s *screen) answer(command, keys string) {
	s.t.Helper()
	s.shows("    "+command+"\n", question)
	s.Press(keys)
}

func (s *screen) wantCursor(x int) {
	s.t.Helper()
	s.await("the cursor's column", func(string) bool { return s.emulator.CursorPosition().X == x })
}

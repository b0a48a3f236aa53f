package testenv

import (
	"os"

	"github.com/creack/pty"

	"buzz-hermes-acp/runtime/check"
)

// openTerminal returns the two ends of a new terminal.
func openTerminal(t T) (keyboard, tty *os.File) {
	t.Helper()
	keyboard, tty, err := pty.Open()
	check.NoError(t, err)
	return keyboard, tty
}

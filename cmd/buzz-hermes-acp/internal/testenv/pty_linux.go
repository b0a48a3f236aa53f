package testenv

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"buzz-hermes-acp/runtime/check"
)

// openTerminal returns the two ends of a new terminal. On Linux, creack/pty 1.1.24 passes a stack address as an
// integer, and opens /dev/pts/0 if the stack moves just then. That terminal is another test's, or a person's.
func openTerminal(t T) (keyboard, tty *os.File) {
	t.Helper()
	keyboard, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	check.NoError(t, err)
	check.NoError(t, unix.IoctlSetPointerInt(int(keyboard.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetUint32(int(keyboard.Fd()), unix.TIOCGPTN)
	check.NoError(t, err)
	tty, err = os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	check.NoError(t, err)
	return keyboard, tty
}

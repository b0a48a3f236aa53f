package console

import (
	"os"

	"golang.org/x/sys/windows"
)

// enableEscapes reports whether the console takes escape sequences, after asking it to.
func enableEscapes(terminal *os.File) bool {
	var mode uint32
	handle := windows.Handle(terminal.Fd())
	return windows.GetConsoleMode(handle, &mode) == nil &&
		windows.SetConsoleMode(handle, mode|windows.ENABLE_VIRTUAL_TERMINAL_PROCESSING) == nil
}

func isForeground(*os.File) bool { return true }

// onResize does nothing, since Windows has no such signal. The next key draws at the new size.
func onResize(func()) (stop func()) { return func() {} }

// suspendProcess does nothing, since Windows has no jobs.
func suspendProcess() {}

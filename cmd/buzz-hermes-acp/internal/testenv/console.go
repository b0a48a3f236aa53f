//go:build linux || darwin

package testenv

import (
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"buzz-hermes-acp/runtime/check"
)

// Console is a command on a terminal of its own.
type Console struct {
	*Process
	t        T
	keyboard *os.File
	Screen   Log
	seen     int // how much of the screen earlier calls of See have passed
}

// StartConsole starts a command on a new terminal, which is so wide that no line is wrapped.
func StartConsole(env *Env, cmd *exec.Cmd) *Console {
	env.T.Helper()
	return StartConsoleOfSize(env, cmd, 500, 50)
}

// StartConsoleOfSize is [StartConsole] for a terminal of a given size.
func StartConsoleOfSize(env *Env, cmd *exec.Cmd, width, height int) *Console {
	env.T.Helper()
	keyboard, tty := openTerminal(env.T)
	defer tty.Close()
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = tty, tty, tty, &syscall.SysProcAttr{Setsid: true, Setctty: true}
	c := &Console{t: env.T, keyboard: keyboard}
	env.T.Cleanup(func() { keyboard.Close() })
	c.Resize(width, height)
	c.Process = env.StartCommand(cmd)
	go io.Copy(io.MultiWriter(&c.Screen, env.Log), keyboard) //nolint:errcheck // it ends when the terminal closes
	return c
}

// Resize changes the terminal's size.
func (c *Console) Resize(width, height int) {
	c.t.Helper()
	check.NoError(c.t, unix.IoctlSetWinsize(int(c.keyboard.Fd()), unix.TIOCSWINSZ, &unix.Winsize{Col: uint16(width), Row: uint16(height)}))
}

// See waits for texts to appear, in order, after all that was seen before.
func (c *Console) See(texts ...string) {
	c.t.Helper()
	for _, text := range texts {
		check.Eventually(c.t, text, func() bool { return strings.Contains(c.Screen.String()[c.seen:], text) })
		c.seen += strings.Index(c.Screen.String()[c.seen:], text) + len(text)
	}
}

// Press types keys, and then sees texts.
func (c *Console) Press(keys string, texts ...string) {
	c.t.Helper()
	_, err := c.keyboard.WriteString(keys)
	check.NoError(c.t, err)
	c.See(texts...)
}

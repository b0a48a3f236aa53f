//go:build unix

package console

import (
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

func enableEscapes(*os.File) bool { return true }

// isForeground reports false while the terminal belongs to another job, such as the shell's prompt.
func isForeground(terminal *os.File) bool {
	group, err := unix.IoctlGetInt(int(terminal.Fd()), unix.TIOCGPGRP)
	return err != nil || group == syscall.Getpgrp()
}

// onResize calls redraw after each change of the terminal's size, until stop is called.
func onResize(redraw func()) (stop func()) {
	resized, done := make(chan os.Signal, 1), make(chan struct{})
	signal.Notify(resized, syscall.SIGWINCH)
	go func() {
		defer close(done)
		for range resized {
			redraw()
		}
	}()
	return func() {
		signal.Stop(resized)
		close(resized)
		<-done
	}
}

// suspendProcess stops the job, and returns when it is continued.
func suspendProcess() {
	continued := make(chan os.Signal, 1)
	signal.Notify(continued, syscall.SIGCONT)
	defer signal.Stop(continued)
	_ = syscall.Kill(0, syscall.SIGTSTP)
	select {
	case <-continued:
	case <-time.After(time.Second): // a job that no shell controls is not stopped
	}
}

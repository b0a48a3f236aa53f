//go:build !windows

package workspace

import (
	"os/exec"
	"syscall"
)

// ShellName tells a model how to write a command for [Local].
const ShellName = "bash"

// shell returns the program that runs a command. Models write for bash, whatever the user's own shell is.
func shell(command string) []string {
	if bash, err := exec.LookPath("bash"); err == nil {
		return []string{bash, "-c", command}
	}
	return []string{"/bin/sh", "-c", command}
}

// isolate keeps a command from the user's terminal, and makes cmd.Cancel end all that it has started.
func isolate(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
}

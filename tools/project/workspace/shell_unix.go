//go:build !windows

package workspace

import (
	_ "embed"
	"os/exec"
	"syscall"
)

// ShellName tells a model how to write a command for [Local].
const ShellName = "bash"

//go:embed supervise.sh
var supervisor string

// shell returns the program that runs a command, and the variables that it needs. Models write for bash, whatever
// the user's own shell is. The supervisor travels in a variable because editors show the arguments.
func shell(command string) (args, env []string) {
	if bash, err := exec.LookPath("bash"); err == nil {
		return []string{bash, "-c", `eval "${SUPERVISOR:-$0}"`, command}, []string{"SUPERVISOR=" + supervisor}
	}
	return []string{"/bin/sh", "-c", command}, nil
}

// isolate keeps a command from the user's terminal, and makes cmd.Cancel end all that it has started.
func isolate(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
}

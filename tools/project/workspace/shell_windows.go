package workspace

import (
	"context"
	"os/exec"
	"strconv"
)

// ShellName tells a model how to write a command for [Local].
const ShellName = "PowerShell"

// shell returns the program that runs a command.
func shell(command string) (args, env []string) {
	return []string{"powershell", "-NoProfile", "-NonInteractive", "-Command", command}, nil
}

// isolate makes cmd.Cancel end a command that is still running, with all that it has started.
func isolate(cmd *exec.Cmd) {
	cmd.Cancel = func() error {
		if cmd.ProcessState != nil { // its id may belong to another process by now
			return nil
		}
		return exec.CommandContext(context.Background(), "taskkill", "/T", "/F", "/PID", strconv.Itoa(cmd.Process.Pid)).Run()
	}
}

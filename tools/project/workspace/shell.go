package workspace

import (
	"context"
	"os"
	"os/exec"
	"slices"
	"time"
)

// pipeTimeout is how long output is awaited from programs that a command has left in the background.
const pipeTimeout = 300 * time.Millisecond

// Run implements [Workspace]. Whatever the command has left running is ended with it.
func (w Local) Run(ctx context.Context, command string, showTerminal func(id string)) (Exit, error) {
	args, env := shell(command)
	env = append(env, unattended()...)
	if w.Editor.Execute != nil {
		return w.Editor.run(ctx, w.Secrets, Process{Args: args, Dir: w.Dir, Env: env, ShowTerminal: showTerminal})
	}
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	output := headAndTail{secrets: w.Secrets}
	inherited := slices.DeleteFunc(os.Environ(), func(variable string) bool { return w.Secrets.Mask(variable) != variable })
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = w.Dir, append(inherited, env...), &output, &output, pipeTimeout
	isolate(cmd)
	if err := cmd.Start(); err != nil {
		return Exit{}, err
	}
	_ = cmd.Wait()   // the state has what matters
	_ = cmd.Cancel() // usually nothing is left
	return Exit{Code: cmd.ProcessState.ExitCode(), Output: output.String()}, nil
}

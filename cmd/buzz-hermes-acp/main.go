// Command buzz-hermes-acp puts a running Hermes Agent into Buzz channels and ACP editors.
package main

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/terminal"
	_ "buzz-hermes-acp/cmd/buzz-hermes-acp/internal/undumpable" // the environment may hold keys
)

const program = settings.Program

// The exit codes, which scripts rely on.
const (
	exitFailure = 1 // also for wrong settings
	exitUsage   = 2
	exitRefused = 3 // send: the relay said no
	exitQueued  = 4 // send: stored, and not on the relay yet
	exitStopped = 130
)

// anyArgs lets a command take any number of arguments.
const anyArgs = -1

// newRoot sets no cobra template: text/template would keep the linker from dropping unused
// methods, which costs 20 MB of binary and a fifth of our idle memory.
func newRoot(a *app.App) *cobra.Command {
	var showVersion bool
	root := command(program, "Put a running Hermes Agent into Buzz channels and ACP editors", 0, func([]string) error {
		if showVersion {
			return printVersion()
		}
		return runACP(a)
	})
	root.Long = root.Short + ".\n\nStart with `init`, which sets everything up. `doctor` finds what is wrong.\n" +
		"Settings are environment variables, and `init` saves them."
	root.SilenceErrors, root.SilenceUsage, root.CompletionOptions.DisableDefaultCmd = true, true, true
	root.SuggestionsMinimumDistance = 2
	root.Flags().BoolVar(&showVersion, "version", false, "print the version")
	root.PersistentFlags().StringVar(&a.EnvFile, "env-file", "", "read the saved settings from `FILE`")
	root.PersistentFlags().Func("agent", "use the saved settings of the agent with this `NAME`", func(name string) error {
		a.AgentFlag = &name
		return nil
	})
	root.SetFlagErrorFunc(flagError)
	root.AddCommand(newACP(a), newChat(a), newSessions(a), newRelay(a), newServe(a), newMCP(), newSend(a), newIdentity(a), newAttest(), newProfile(a),
		newInit(a), newDoctor(a), newStatus(a), newHistory(a), newJob(a), newCompletion(), newVersion())
	checkHelpTopic(root)
	root.PersistentPreRunE = offerValues(a)
	return root
}

// command returns a command that takes at most maxArgs arguments.
func command(use, summary string, maxArgs int, run func(args []string) error) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: summary, RunE: func(_ *cobra.Command, args []string) error { return run(args) }}
	cmd.Flags().SortFlags = false
	cmd.Args = func(_ *cobra.Command, args []string) error {
		if maxArgs == anyArgs || len(args) <= maxArgs {
			return nil
		}
		return argumentError(cmd, args[maxArgs])
	}
	return cmd
}

// exitError gives an error an exit code other than exitFailure. Its err may be nil, to say nothing.
type exitError struct {
	code int
	err  error
}

func (e exitError) Error() string {
	if e.err == nil {
		return ""
	}
	return e.err.Error()
}

func exitCode(err error) int {
	if exit, ok := errors.AsType[exitError](err); ok {
		return exit.code
	}
	if _, ok := errors.AsType[app.UsageError](err); ok {
		return exitUsage
	}
	return exitFailure
}

func main() {
	limitGarbage()
	// Without this a closed stdout would kill the process, and leave its runs going on Hermes.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	cobra.EnableCommandSorting, cobra.MousetrapHelpText = false, ""
	a := &app.App{Version: version}
	err := newRoot(a).Execute()
	a.Close()
	if err == nil {
		return
	}
	prefix, suffix := program+": ", nextStep(a, err)
	if _, ok := errors.AsType[settings.Problems](err); ok {
		prefix, suffix = "", ""
	}
	if text := err.Error(); text != "" {
		fmt.Fprintln(os.Stderr, prefix+terminal.Safe(a.Secrets.Union(a.Source.AllSecrets()).Mask(text+suffix)))
	}
	os.Exit(exitCode(err))
}

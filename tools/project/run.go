package project

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"buzz-hermes-acp/runtime"
)

const (
	defaultRunSeconds, maxRunSeconds = 300, 3600
	// maxCommand is more than a person would read before a yes.
	maxCommand = 64 << 10
	// succeeded begins the result of a command that did.
	succeeded = "Exit code 0."
)

type runArgs struct {
	Command string `json:"command,omitempty"`
	Timeout int    `json:"timeout,omitempty" jsonschema:"description=Seconds after which it is stopped. The default is 300"`
	Wait    bool   `json:"wait,omitempty" jsonschema:"description=In place of a command: go on waiting for a call that was not finished"`
}

func (op *operation) run(ctx context.Context, args runArgs) (string, error) {
	switch {
	case args.Wait && args.Command == "":
		return "", errors.New("no call is unfinished, so there is nothing to wait for")
	case strings.TrimSpace(args.Command) == "":
		return "", errors.New(`the argument "command" is missing`)
	case len(args.Command) > maxCommand:
		return "", fmt.Errorf("the command is longer than %d KiB; write a script with project_write, and run that", maxCommand>>10)
	case args.Timeout < 0 || args.Timeout > maxRunSeconds:
		return "", fmt.Errorf("timeout must be from 1 to %d seconds", maxRunSeconds)
	}
	if err := op.ask(ctx, runtime.Approval{Command: args.Command, Reason: "a command on your machine, in " + op.files.Root()}); err != nil {
		return "", err
	}
	seconds := cmp.Or(args.Timeout, defaultRunSeconds)
	running, stop := context.WithTimeout(ctx, time.Duration(seconds)*time.Second)
	defer stop()
	exit, err := op.files.Run(running, args.Command, func(terminal string) {
		op.card.Terminal = terminal
		op.turn.Emit(op.card)
	})
	op.card.Output = exit.Output
	if !utf8.ValidString(exit.Output) {
		op.card.Output = strings.ToValidUTF8(exit.Output, "\uFFFD") + "\n[Bytes that are not UTF-8 are shown as \uFFFD.]"
	}
	ending := fmt.Sprintf("Exit code %d.", exit.Code)
	switch {
	case err != nil:
		return "", err
	case exit.Code == 0:
		return strings.TrimSpace(succeeded + "\n" + op.card.Output), nil
	case ctx.Err() != nil:
		return "", ctx.Err()
	case running.Err() != nil:
		ending = fmt.Sprintf("It was stopped after %d seconds.", seconds)
	case exit.Code < 0:
		ending = "A signal ended it."
	}
	result := strings.TrimSpace(ending + "\n" + op.card.Output)
	op.card.Status, op.card.Output = runtime.Failed, strings.TrimLeft(strings.TrimRight(op.card.Output, "\r\n")+"\n"+ending, "\n")
	return result, nil
}

package main

import (
	"errors"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app"
	"buzz-hermes-acp/runtime/textutil"
)

// maxEcho is the longest stray argument that an error quotes. A longer one may be a key that was meant for stdin.
const maxEcho = 15

// argumentError is for an argument that a command does not take, which may be a mistyped subcommand.
func argumentError(cmd *cobra.Command, argument string) error {
	problem := "did not expect an argument"
	if len(argument) <= maxEcho && cmd.HasParent() {
		problem = "did not expect " + strconv.Quote(argument)
	} else if len(argument) <= maxEcho {
		problem = "there is no command " + strconv.Quote(argument)
	}
	if near := cmd.SuggestionsFor(argument); len(near) > 0 {
		return app.Usagef("%s; did you mean `%s %s`?", problem, cmd.CommandPath(), near[0])
	}
	return app.Usagef("%s; see `%s --help`", problem, cmd.CommandPath())
}

// checkHelpTopic keeps the help command from answering a mistyped name with the general help.
func checkHelpTopic(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	help, _, _ := root.Find([]string{"help"}) // it has just been added
	help.Args = func(_ *cobra.Command, args []string) error {
		cmd, rest, err := root.Find(args)
		if err == nil && len(rest) > 0 {
			return argumentError(cmd, rest[0])
		}
		return err
	}
}

// flagError adds advice to what the parser says of a flag.
func flagError(cmd *cobra.Command, err error) error {
	unknown, isUnknown := errors.AsType[*pflag.NotExistError](err)
	if isUnknown {
		if near := nearestFlag(cmd, unknown); near != "" {
			return app.Usagef("%w; did you mean --%s?", err, near)
		}
	}
	_, malformed := errors.AsType[*pflag.InvalidSyntaxError](err)
	if takesText := strings.HasSuffix(cmd.Use, "]"); takesText && (isUnknown || malformed) {
		return app.Usagef("%w; put -- before text that begins with a dash; see `%s --help`", err, cmd.CommandPath())
	}
	return app.Usagef("%w; see `%s --help`", err, cmd.CommandPath())
}

// nearestFlag returns the flag that was mistyped, or given with a single dash, or "".
func nearestFlag(cmd *cobra.Command, unknown *pflag.NotExistError) string {
	var names []string
	cmd.Flags().VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
	typed := unknown.GetSpecifiedName()
	if letters := unknown.GetSpecifiedShortnames(); letters != "" {
		typed, _, _ = strings.Cut(letters, "=")
	}
	return textutil.Nearest(typed, names)
}

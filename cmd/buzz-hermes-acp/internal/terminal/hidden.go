package terminal

import (
	"fmt"
	"os"

	"golang.org/x/term"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/terminal/console"
)

// IsTerminal reports whether f is a terminal.
func IsTerminal(f *os.File) bool { return console.IsTerminal(f) }

// AskHidden prompts on stderr for a secret, and reads it from stdin without echo.
func AskHidden(question string) (string, error) {
	fmt.Fprintf(os.Stderr, "%s: ", question)
	defer fmt.Fprintln(os.Stderr)
	answer, err := term.ReadPassword(int(os.Stdin.Fd()))
	return string(answer), err
}

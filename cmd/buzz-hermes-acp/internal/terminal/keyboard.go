package terminal

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/term"
)

// quietPeriod is how long the keyboard must rest before a question is shown. It is longer than the gap
// between two keys, so that the end of a word such as "really" is not taken for the answer.
const quietPeriod = 500 * time.Millisecond

// IsTerminal reports whether f is a terminal.
func IsTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// AskHidden prompts on stderr for a secret, and reads it from stdin without echo.
func AskHidden(question string) (string, error) {
	fmt.Fprintf(os.Stderr, "%s: ", question)
	defer fmt.Fprintln(os.Stderr)
	answer, err := term.ReadPassword(int(os.Stdin.Fd()))
	return string(answer), err
}

// Keyboard reads lines from a terminal, with editing and history. One goroutine uses it at a time.
type Keyboard struct {
	in, out *os.File
	keys    keys
	history term.History
}

// NewKeyboard reads from in and echoes to out. It touches neither until it is asked for a line, so
// a command that asks nothing can run in the background.
func NewKeyboard(in, out *os.File) *Keyboard {
	return &Keyboard{in: in, out: out, keys: keys{in: in}, history: term.NewTerminal(nil, "").History}
}

// readLine returns what the user enters, pasted lines included. Ctrl-C gives [ErrStopped].
func (k *Keyboard) readLine(ctx context.Context, prompt string) (string, error) {
	return k.edit(ctx, prompt, func(editor *term.Terminal) error {
		editor.History = k.history
		return nil
	})
}

// ask shows a text and is then like readLine, but it ignores what was typed before, which cannot
// be the answer.
func (k *Keyboard) ask(ctx context.Context, text, question string) (string, error) {
	return k.edit(ctx, question, func(editor *term.Terminal) error {
		if err := k.keys.discard(ctx, quietPeriod); err != nil {
			return err
		}
		_, err := io.WriteString(editor, text)
		return err
	})
}

// edit reads one entry in raw mode. It calls prepare after switching to that mode, since only then
// can a half-typed line be read and discarded.
func (k *Keyboard) edit(ctx context.Context, prompt string, prepare func(*term.Terminal) error) (string, error) {
	state, err := term.MakeRaw(int(k.in.Fd()))
	if err != nil {
		return "", err
	}
	defer term.Restore(int(k.in.Fd()), state) //nolint:errcheck // nothing more can be done for the terminal
	editor := term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{keyReader{ctx, &k.keys}, k.out}, prompt)
	if width, height, err := term.GetSize(int(k.out.Fd())); err == nil && width > 0 {
		_ = editor.SetSize(width, height)
	}
	if err := prepare(editor); err != nil {
		return "", err
	}
	editor.SetBracketedPasteMode(true)
	defer editor.SetBracketedPasteMode(false)
	for lines := []string{}; ; editor.SetPrompt("") {
		line, err := editor.ReadLine()
		if err != nil && !errors.Is(err, term.ErrPasteIndicator) {
			_, _ = k.out.WriteString("\r\n")
			return "", err
		}
		lines = append(lines, line)
		if !k.keys.pasting {
			return strings.Join(lines, "\n"), nil
		}
	}
}

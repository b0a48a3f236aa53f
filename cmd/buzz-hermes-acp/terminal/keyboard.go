package terminal

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/term"
)

const (
	keyInterrupt = 0x03
	// typeAhead is how long a question waits for input that was typed before it was shown.
	typeAhead = 50 * time.Millisecond
)

// Keyboard reads lines from a terminal, with editing and history. One goroutine uses it at a time.
type Keyboard struct {
	in     *os.File
	out    *os.File
	keys   chan []byte // closed at the end of input
	unread []byte
	ctx    context.Context // of the read in progress
	editor *term.Terminal
}

// NewKeyboard takes over reading from in, for the life of the process, and echoes to out.
func NewKeyboard(in, out *os.File) *Keyboard {
	k := &Keyboard{in: in, out: out, keys: make(chan []byte)}
	k.editor = k.newEditor()
	// Reading apart from the editor lets a question be abandoned when it lapses.
	go func() {
		defer close(k.keys)
		for {
			buf := make([]byte, 4096)
			n, err := in.Read(buf)
			if err != nil {
				return
			}
			k.keys <- buf[:n]
		}
	}()
	return k
}

func (k *Keyboard) newEditor() *term.Terminal {
	return term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{keyReader{k}, k.out}, "")
}

// ReadLine returns what the user enters, pasted lines included. Ctrl-C gives [ErrStopped].
func (k *Keyboard) ReadLine(ctx context.Context, prompt string) (string, error) {
	line, err := k.read(ctx, k.editor, prompt, func() {})
	if errors.Is(err, ErrStopped) {
		history := k.editor.History
		k.editor = k.newEditor() // drops the half-typed line
		k.editor.History = history
	}
	return line, err
}

// Ask is like ReadLine, but ignores what was typed before the question, which cannot be its answer.
func (k *Keyboard) Ask(ctx context.Context, question string) (string, error) {
	return k.read(ctx, k.newEditor(), question, func() {
		for k.unread = nil; ; {
			select {
			case _, open := <-k.keys:
				if !open {
					return
				}
			case <-time.After(typeAhead):
				return
			}
		}
	})
}

func (k *Keyboard) read(ctx context.Context, editor *term.Terminal, prompt string, prepare func()) (string, error) {
	state, err := term.MakeRaw(int(k.in.Fd()))
	if err != nil {
		return "", err
	}
	defer term.Restore(int(k.in.Fd()), state) //nolint:errcheck // nothing more can be done for the terminal
	if width, height, err := term.GetSize(int(k.out.Fd())); err == nil && width > 0 {
		_ = editor.SetSize(width, height)
	}
	prepare()
	k.ctx = ctx
	editor.SetPrompt(prompt)
	editor.SetBracketedPasteMode(true)
	defer editor.SetBracketedPasteMode(false)
	var lines []string
	for {
		line, err := editor.ReadLine()
		if lines = append(lines, line); !errors.Is(err, term.ErrPasteIndicator) {
			if errors.Is(err, ErrStopped) || errors.Is(err, io.EOF) {
				_, _ = k.out.WriteString("\r\n")
			}
			return strings.Join(lines, "\n"), err
		}
		editor.SetPrompt("")
	}
}

type keyReader struct{ *Keyboard }

func (k keyReader) Read(p []byte) (int, error) {
	if len(k.unread) == 0 {
		select {
		case <-k.ctx.Done():
			return 0, k.ctx.Err()
		case keys, open := <-k.keys:
			if !open {
				return 0, io.EOF
			}
			k.unread = keys
		}
	}
	if bytes.IndexByte(k.unread, keyInterrupt) >= 0 {
		k.unread = nil
		return 0, ErrStopped
	}
	n := copy(p, k.unread)
	k.unread = k.unread[n:]
	return n, nil
}

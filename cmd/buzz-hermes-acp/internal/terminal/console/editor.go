package console

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode"
	"unicode/utf8"

	readline "github.com/nyaosorg/go-readline-ny"
	keycodes "github.com/nyaosorg/go-readline-ny/keys"
	"github.com/nyaosorg/go-readline-ny/moji"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/terminal/styled"
)

const (
	// altKeys are the keys that have a meaning with Alt, which terminals send as Esc before them.
	altKeys = "bfd\r\n\b\x7f"
	// A paste with more lines or bytes than these is shown as a label.
	maxPasteLines, maxPasteBytes = 10, 1000
	// maxDrawn is how many characters on each side of the cursor are laid out, at least. It is more than a screen holds.
	maxDrawn = 16 << 10
)

// keySource shows how the entry looks, and returns the next key.
type keySource func(view *entry) (string, error)

// editor edits one entry. The library keeps the text, and carries out the keys, undo and the walk through the
// history. It can draw only a single row and nothing above it, so its output is dropped and [Screen] draws.
type editor struct {
	prompt         string
	isQuestion     bool      // its prompt stays in the scrollback even without an answer
	history        *History  // may be nil
	complete       Completer // may be nil
	next           keySource
	suspend, clear func()

	library readline.Editor
	buffer  *readline.Buffer // nil before the first key
	pasted  string           // what the paste key inserts
	search  search
}

type command = func(*readline.Buffer)

// bind lists every key that does something. Any other sequence is dropped.
func (e *editor) bind() {
	bind := func(c readline.Command, keys ...keycodes.Code) {
		for _, key := range keys {
			e.library.BindKey(key, c)
		}
	}
	own := func(do command) readline.Command {
		return readline.AnonymousCommand(func(_ context.Context, b *readline.Buffer) readline.Result {
			do(b)
			return readline.CONTINUE
		})
	}
	orElse := func(moved func(*readline.Buffer) bool, otherwise readline.Command) readline.Command {
		return readline.AnonymousCommand(func(ctx context.Context, b *readline.Buffer) readline.Result {
			if moved(b) {
				return readline.CONTINUE
			}
			return otherwise.Call(ctx, b)
		})
	}
	bind(readline.CmdAcceptLine, enter)
	bind(readline.AnonymousCommand(func(context.Context, *readline.Buffer) readline.Result { return readline.INTR }), interrupt)
	bind(orElse(deleteNext, readline.CmdDeleteOrAbort), keycodes.CtrlD)
	bind(own(func(b *readline.Buffer) { deleteNext(b) }), keycodes.Delete)
	bind(own(deletePrevious), keycodes.Backspace, keycodes.CtrlH)
	bind(own(func(b *readline.Buffer) { b.Cursor, _ = neighbours(b) }), keycodes.Left, "\x1bOD", keycodes.CtrlB)
	bind(own(func(b *readline.Buffer) { _, b.Cursor = neighbours(b) }), keycodes.Right, "\x1bOC", keycodes.CtrlF)
	bind(readline.CmdBackwardWord, keycodes.AltB, keycodes.CtrlLeft, "\x1b[1;3D")
	bind(readline.CmdForwardWord, keycodes.AltF, keycodes.CtrlRight, "\x1b[1;3C")
	bind(readline.CmdKillWord, keycodes.AltD)
	bind(readline.CmdBackwardKillWord, keycodes.CtrlW, keycodes.AltBackspace, "\x1b\x7f")
	bind(readline.CmdYank, keycodes.CtrlY)
	bind(readline.CmdUndo, keycodes.CtrlUnderbar)
	bind(orElse(lineUp, readline.CmdPreviousHistory), keycodes.Up, "\x1bOA", keycodes.CtrlP)
	bind(orElse(lineDown, readline.CmdNextHistory), keycodes.Down, "\x1bOB", keycodes.CtrlN)
	bind(own(func(b *readline.Buffer) { b.Cursor = lineStart(b, b.Cursor) }), keycodes.Home, "\x1bOH", "\x1b[1~", "\x1b[7~", keycodes.CtrlA)
	bind(own(func(b *readline.Buffer) { b.Cursor = lineEnd(b, b.Cursor) }), keycodes.End, "\x1bOF", "\x1b[4~", "\x1b[8~", keycodes.CtrlE)
	bind(own(func(b *readline.Buffer) { kill(b, lineStart(b, b.Cursor), b.Cursor) }), keycodes.CtrlU)
	bind(own(func(b *readline.Buffer) { kill(b, b.Cursor, lineEnd(b, b.Cursor)) }), keycodes.CtrlK)
	// Alt-Enter, Ctrl-O, and the two ways in which terminals report Shift-Enter.
	bind(readline.SelfInserter("\n"), "\x1b\r", "\x1b\n", keycodes.CtrlO, "\x1b[13;2u", "\x1b[27;2;13~")
	bind(own(e.paste), pasteStart)
	bind(own(e.completeWord), keycodes.CtrlI)
	bind(own(e.searchHistory), keycodes.CtrlR)
	bind(own(func(*readline.Buffer) { e.clear() }), keycodes.CtrlL)
	bind(own(func(*readline.Buffer) { e.suspend() }), keycodes.CtrlZ)
}

func (e *editor) read(ctx context.Context) (string, error) {
	// On some terminals the library would join characters, and turn the non-joiner of Persian into a joiner.
	moji.ZeroWidthJoinSequenceOk = false
	e.library.Writer, e.library.Tty = io.Discard, libraryTty{e}
	e.library.OnAfterRender = func(*readline.Buffer, int) {} // without one, it binds Right to its own suggestions
	e.library.AfterCommand = func(b *readline.Buffer) { e.buffer = b }
	if e.history != nil {
		e.library.History = e.history
	}
	e.bind()
	text, err := e.library.ReadLine(ctx)
	if errors.Is(err, readline.CtrlC) {
		return "", ErrInterrupt
	}
	return text, err
}

// view returns the part of the entry that may be on the screen.
func (e *editor) view() *entry {
	view := &entry{prompt: e.prompt}
	if b := e.buffer; b != nil {
		from := max(0, b.Cursor/maxDrawn-1) * maxDrawn // it moves in steps, so that the rows seldom shift
		view.before, view.after = shown(b.Buffer[from:b.Cursor]), shown(b.Buffer[b.Cursor:min(b.Cursor+maxDrawn, len(b.Buffer))])
	}
	return view
}

// whole returns all of the entry as it is shown.
func (e *editor) whole() string {
	if e.buffer == nil {
		return ""
	}
	return shown(e.buffer.Buffer)
}

func shown(cells []readline.Cell) string {
	var b strings.Builder
	for _, cell := range cells {
		if p, ok := cell.Moji.(longPaste); ok {
			p.PrintTo(&b)
		} else {
			_, _ = cell.Moji.WriteTo(&b)
		}
	}
	return b.String()
}

// libraryTty is the terminal as the library sees it: always open, and so wide that it never scrolls.
type libraryTty struct{ *editor }

func (libraryTty) IsOpen() bool              { return true }
func (libraryTty) Open(func(int, int)) error { return nil }
func (libraryTty) Close() error              { return nil }
func (libraryTty) Size() (int, int, error)   { return styled.Unlimited, 1, nil }

func (t libraryTty) GetKey() (string, error) {
	for {
		view := t.view()
		view.hints = t.hints(view)
		key, err := t.next(view)
		if key != keycodes.CtrlR {
			t.search = search{}
		}
		if text, ok := strings.CutPrefix(key, pasteStart); ok {
			t.pasted, key = text, pasteStart
		}
		_, bound := t.library.Lookup(keycodes.Code(key))
		first, _ := utf8.DecodeRuneInString(key)
		switch b := t.buffer; {
		case err != nil || bound:
			return key, err
		case key == "" || unicode.IsControl(first):
		case b == nil:
			return key, nil
		default: // the library would go over the whole text again, to draw it
			b.Cursor += b.InsertString(b.Cursor, key)
		}
	}
}

func (e *editor) paste(b *readline.Buffer) {
	text := styled.Safe(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(e.pasted))
	if len(text) <= maxPasteBytes && strings.Count(text, "\n") < maxPasteLines {
		b.Cursor += b.InsertString(b.Cursor, text)
		return
	}
	b.InsertString(b.Cursor, " ")
	b.Buffer[b.Cursor].Moji = longPaste(text)
	b.Cursor++
}

// longPaste is pasted text that is edited as one character.
type longPaste string

func (p longPaste) Len() int           { return len(p) }
func (p longPaste) Width() moji.WidthT { return 1 }

func (p longPaste) WriteTo(w io.Writer) (int64, error) {
	n, err := io.WriteString(w, string(p))
	return int64(n), err
}

func (p longPaste) PrintTo(w io.Writer) {
	if lines := strings.Count(strings.TrimRight(string(p), "\n"), "\n") + 1; lines > 1 {
		fmt.Fprintf(w, "[%d pasted lines]", lines)
	} else {
		fmt.Fprintf(w, "[%d pasted characters]", utf8.RuneCountInString(string(p)))
	}
}

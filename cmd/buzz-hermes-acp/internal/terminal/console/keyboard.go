package console

import (
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/terminal/styled"
	"buzz-hermes-acp/runtime/wait"
)

const (
	// quietPeriod is how long the keyboard must rest before a question is shown. It is longer than the gap
	// between two keys, so that the end of a word such as "really" is not taken for the answer.
	quietPeriod       = 500 * time.Millisecond
	pasteOn, pasteOff = "\x1b[?2004h", "\x1b[?2004l"
)

// ErrInterrupt means that Ctrl-C was pressed.
var ErrInterrupt = errors.New("interrupted")

// Keyboard reads what is typed at a terminal. One goroutine may call Read while others call Ask.
type Keyboard struct {
	// History and Complete, if set, serve Read.
	History  *History
	Complete Completer

	in     *os.File
	screen *Screen

	asking sync.Mutex // held throughout a question; it guards yield
	yield  func()     // makes Read let go of the keys
	using  sync.Mutex // guards keys
	keys   keys

	mode    sync.Mutex // guards the rest
	holders int
	cooked  *term.State
	unwatch func()
}

// NewKeyboard reads from in and echoes to screen. It touches neither until it is used, so
// a command that asks nothing can run in the background.
func NewKeyboard(in *os.File, screen *Screen) *Keyboard {
	return &Keyboard{in: in, screen: screen, keys: keys{in: in}, yield: func() {}}
}

// Hold puts the terminal into raw mode until every holder has called release.
func (k *Keyboard) Hold() (release func(), err error) {
	k.mode.Lock()
	defer k.mode.Unlock()
	if k.holders == 0 {
		if err := k.enterRaw(); err != nil {
			return nil, err
		}
	}
	k.holders++
	return func() {
		k.mode.Lock()
		defer k.mode.Unlock()
		if k.holders--; k.holders == 0 {
			k.leaveRaw()
		}
	}, nil
}

func (k *Keyboard) enterRaw() error {
	cooked, err := term.MakeRaw(int(k.in.Fd()))
	if err != nil {
		return err
	}
	k.cooked, k.unwatch = cooked, onResize(func() { k.screen.Print() })
	k.announce(pasteOn, true)
	return nil
}

func (k *Keyboard) leaveRaw() {
	k.unwatch()
	_ = term.Restore(int(k.in.Fd()), k.cooked) // nothing more can be done for the terminal
	k.announce(pasteOff, false)
}

func (k *Keyboard) announce(sequence string, raw bool) {
	if !k.screen.capable {
		sequence = ""
	}
	_ = k.screen.change(sequence, func() { k.screen.raw = raw })
}

// suspend gives the terminal back to the shell, as Ctrl-Z does outside raw mode.
func (k *Keyboard) suspend() {
	k.mode.Lock()
	defer k.mode.Unlock()
	_ = k.screen.change("", func() { k.screen.entry, k.screen.activity = nil, nil })
	k.leaveRaw()
	suspendProcess()
	_ = k.enterRaw() // a terminal that is gone fails the next read
}

// Read returns the next message. Ctrl-C gives [ErrInterrupt], and Ctrl-D [io.EOF]. While a question is
// open it waits, and keeps what has been typed.
func (k *Keyboard) Read(ctx context.Context, prompt string) (string, error) {
	e := editor{prompt: prompt, history: k.History, complete: k.Complete}
	text, err := k.edit(ctx, &e, func(view *entry) (string, error) {
		for {
			k.asking.Lock()
			own, yield := context.WithCancel(ctx)
			k.yield = yield
			k.using.Lock()
			k.asking.Unlock()
			key, err := k.nextKey(own, view)
			k.using.Unlock()
			yield()
			if !errors.Is(err, context.Canceled) || ctx.Err() != nil {
				return key, err
			}
		}
	})
	if err == nil && k.History != nil {
		if err := k.History.Add(text); err != nil {
			k.screen.Note(styled.Yellow, "[What you type is not kept for later runs: %v]", err)
		}
	}
	return text, err
}

// Ask calls show and then reads an answer. It first waits for the keyboard to rest, and nothing that was typed
// before show can be part of the answer. Until then, keys still go to a Read that is in progress.
func (k *Keyboard) Ask(ctx context.Context, show func(), prompt string) (string, error) {
	quiet := quietPeriod
	if k.isHeld() { // all that was typed has been seen
		for k.keys.rested() < quietPeriod && ctx.Err() == nil {
			wait.For(ctx, escapeTimeout)
		}
		quiet = escapeTimeout
	}
	k.asking.Lock()
	defer k.asking.Unlock()
	k.yield()
	k.using.Lock()
	defer k.using.Unlock()
	release, err := k.Hold() // only in raw mode can a half-typed line be read and dropped
	if err != nil {
		return "", err
	}
	err = k.keys.discard(ctx, quiet)
	if err == nil && k.keys.rested() < quietPeriod {
		err = k.keys.discard(ctx, quietPeriod)
	}
	if k.screen.capable {
		defer release()
	} else {
		release()
	}
	if err != nil {
		return "", err
	}
	k.screen.showEntry(nil, nil)
	show()
	defer k.keys.drop() // a second "y" is no message
	return k.edit(ctx, &editor{prompt: prompt, isQuestion: true}, func(view *entry) (string, error) { return k.nextKey(ctx, view) })
}

func (k *Keyboard) isHeld() bool {
	k.mode.Lock()
	defer k.mode.Unlock()
	return k.holders > 0
}

// nextKey shows how the entry looks, unless keys are waiting that will change it, and returns the next key.
func (k *Keyboard) nextKey(ctx context.Context, view *entry) (string, error) {
	if view != nil && k.keys.measure() == 0 {
		k.screen.showEntry(nil, view)
	}
	if err := ctx.Err(); err != nil {
		return "", err
	}
	return k.keys.next(ctx)
}

// edit reads one entry, and leaves it in the scrollback.
func (k *Keyboard) edit(ctx context.Context, e *editor, next keySource) (string, error) {
	if !k.screen.capable {
		return k.readCooked(e.prompt, next)
	}
	release, err := k.Hold()
	if err != nil {
		return "", err
	}
	defer release()
	e.next, e.suspend = next, k.suspend
	e.clear = func() { _ = k.screen.change("\x1b[H\x1b[2J", func() {}) }
	text, err := e.read(ctx)
	var lines []styled.Line
	if whole := e.whole(); err == nil || e.isQuestion || whole != "" {
		lines = entry{prompt: e.prompt, before: whole}.lines()
	}
	k.screen.showEntry(lines, nil)
	return text, err
}

// readCooked leaves the editing to a terminal that takes no escape sequences.
func (k *Keyboard) readCooked(prompt string, next keySource) (string, error) {
	_, _ = io.WriteString(k.screen, prompt)
	var line strings.Builder
	for {
		key, err := next(nil)
		if err != nil {
			k.screen.Print(nil)
			return "", err
		} else if key == enter {
			return line.String(), nil
		}
		line.WriteString(styled.Safe(key))
	}
}

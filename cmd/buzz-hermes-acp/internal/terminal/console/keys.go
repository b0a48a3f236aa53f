package console

import (
	"bytes"
	"context"
	"errors"
	"io"
	"strings"
	"sync/atomic"
	"time"
	"unicode"
	"unicode/utf8"
)

const (
	escape               = "\x1b"
	enter                = "\r"
	interrupt            = "\x03"
	pasteStart, pasteEnd = "\x1b[200~", "\x1b[201~"
	// escapeTimeout tells the Esc key from the start of another key's sequence, and sequenceTimeout is how long
	// the rest of a sequence or a paste may take over a slow link.
	escapeTimeout, sequenceTimeout = 50 * time.Millisecond, 5 * time.Second
)

var errSilent = errors.New("nothing was typed")

// keys is a terminal's input, read only while somebody waits for it.
type keys struct {
	in io.Reader
	// reading receives the result of the read in progress, if there is one. A read cannot be
	// interrupted, so one that a cancelled prompt started is continued by the next prompt.
	reading     chan []byte
	unread      []byte
	searched    int // how much of unread is known not to end a paste
	afterReturn bool
	latest      atomic.Pointer[time.Time] // when input last came
}

// fill waits for more input. It gives errSilent once timeout fires.
func (k *keys) fill(ctx context.Context, timeout <-chan time.Time) error {
	if k.reading == nil {
		k.reading = make(chan []byte, 1)
		go func(result chan<- []byte) {
			buf := make([]byte, 4096)
			n, _ := k.in.Read(buf) // a terminal that fails has been closed
			k.latest.Store(new(time.Now()))
			result <- buf[:n]
		}(k.reading)
	}
	var data []byte
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-timeout:
		if len(k.reading) == 0 {
			return errSilent
		}
		data = <-k.reading
	case data = <-k.reading:
	}
	k.reading, k.unread = nil, append(k.unread, data...)
	if len(data) == 0 {
		return io.EOF
	}
	return nil
}

// next returns a key's sequence, a run of ordinary characters, or pasteStart followed by all that was pasted.
func (k *keys) next(ctx context.Context) (string, error) {
	for {
		size := k.measure()
		if size == 0 {
			err := k.fill(ctx, k.keyTimeout())
			if err == nil {
				continue
			} else if !errors.Is(err, errSilent) {
				return "", err
			}
			size = len(k.unread)
		}
		key, afterReturn := string(k.unread[:size]), k.afterReturn
		k.unread, k.searched, k.afterReturn = k.unread[size:], 0, key == enter
		switch {
		case key != "\n":
			return strings.TrimSuffix(key, pasteEnd), nil
		case !afterReturn: // programs, and terminals that are not in raw mode yet, send Enter as a line feed
			return enter, nil
		}
	}
}

// keyTimeout ends the wait for the rest of a key that has begun to arrive. It is nil if none has.
func (k *keys) keyTimeout() <-chan time.Time {
	switch string(k.unread[:min(2, len(k.unread))]) {
	case "":
		return nil
	case escape:
		return time.After(escapeTimeout)
	}
	return time.After(sequenceTimeout)
}

// measure returns the size of the first unread key, or 0 if it is not complete.
func (k *keys) measure() int {
	data := k.unread
	switch {
	case len(data) == 0:
		return 0
	case bytes.HasPrefix(data, []byte(pasteStart)):
		if i := bytes.Index(data[k.searched:], []byte(pasteEnd)); i >= 0 {
			return k.searched + i + len(pasteEnd)
		}
		k.searched = len(data) - len(pasteEnd)
		return 0
	case data[0] == escape[0]:
		return measureSequence(data)
	}
	size := 0
	for size < len(data) && utf8.FullRune(data[size:]) {
		r, n := utf8.DecodeRune(data[size:])
		if unicode.IsControl(r) && size == 0 {
			return n
		} else if unicode.IsControl(r) {
			break
		}
		size += n
	}
	return size
}

// measureSequence takes Esc for a key of its own unless it begins a known kind of sequence, so that what is
// typed after it is never swallowed.
func measureSequence(data []byte) int {
	switch {
	case len(data) == 1:
		return 0
	case strings.IndexByte(altKeys, data[1]) >= 0:
		return 2
	case data[1] != '[' && data[1] != 'O':
		return 1
	}
	for i := 2; i < len(data); i++ {
		if data[i] < '0' || data[i] > '~' {
			return i
		} else if data[i] >= '@' {
			return i + 1
		}
	}
	return 0
}

// discard drops input until none has come for a while. Ctrl-C gives [ErrInterrupt].
func (k *keys) discard(ctx context.Context, quiet time.Duration) error {
	for {
		if k.drop() {
			return ErrInterrupt
		}
		if err := k.fill(ctx, time.After(quiet)); errors.Is(err, errSilent) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// drop forgets the keys that have come, and reports whether Ctrl-C was among them. It keeps half a paste,
// whose other half would otherwise pass for typing.
func (k *keys) drop() (interrupted bool) {
	for size := k.measure(); size > 0; size = k.measure() {
		interrupted = interrupted || string(k.unread[:size]) == interrupt
		k.unread, k.searched = k.unread[size:], 0
	}
	return interrupted
}

// rested returns how long ago input last came.
func (k *keys) rested() time.Duration {
	if latest := k.latest.Load(); latest != nil {
		return time.Since(*latest)
	}
	return time.Hour
}

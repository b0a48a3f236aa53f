package terminal

import (
	"bytes"
	"context"
	"io"
	"time"
)

const (
	keyInterrupt         = 0x03
	pasteStart, pasteEnd = "\x1b[200~", "\x1b[201~"
)

// keys is a terminal's input, read only while somebody waits for it.
type keys struct {
	in io.Reader
	// reading receives the result of the read in progress, if there is one. A read cannot be
	// interrupted, so one that a cancelled prompt started is continued by the next prompt.
	reading chan []byte
	unread  []byte
	recent  string // the last few bytes handed out
	pasting bool
}

// fill waits for more input, or reports false once timeout fires.
func (k *keys) fill(ctx context.Context, timeout <-chan time.Time) (bool, error) {
	if k.reading == nil {
		k.reading = make(chan []byte, 1)
		go func(result chan<- []byte) {
			buf := make([]byte, 4096)
			n, _ := k.in.Read(buf) // a terminal that fails has been closed
			result <- buf[:n]
		}(k.reading)
	}
	select {
	case <-ctx.Done():
		return false, ctx.Err()
	case <-timeout:
		return len(k.reading) > 0, nil
	case k.unread = <-k.reading:
	}
	k.reading = nil
	if len(k.unread) == 0 {
		return false, io.EOF
	}
	if bytes.IndexByte(k.unread, keyInterrupt) >= 0 {
		k.forget()
		return false, ErrStopped
	}
	return true, nil
}

func (k *keys) forget() { k.unread, k.recent, k.pasting = nil, "", false }

// discard drops input until none has come for a while.
func (k *keys) discard(ctx context.Context, quiet time.Duration) error {
	for {
		k.forget()
		if more, err := k.fill(ctx, time.After(quiet)); !more {
			return err
		}
	}
}

// keyReader hands the editor one byte at a time. The editor then never holds input beyond the line
// it returns, and keys knows whether that line ended inside a paste.
type keyReader struct {
	ctx context.Context
	*keys
}

func (r keyReader) Read(p []byte) (int, error) {
	for {
		if len(r.unread) == 0 {
			if _, err := r.fill(r.ctx, nil); err != nil {
				return 0, err
			}
		}
		p[0], r.unread = r.unread[0], r.unread[1:]
		afterReturn := r.recent != "" && r.recent[len(r.recent)-1] == '\r'
		r.recent = r.recent[max(0, len(r.recent)+1-len(pasteStart)):] + string(p[:1])
		r.pasting = r.recent == pasteStart || r.pasting && r.recent != pasteEnd
		if p[0] != '\n' || !afterReturn {
			return 1, nil
		}
	}
}

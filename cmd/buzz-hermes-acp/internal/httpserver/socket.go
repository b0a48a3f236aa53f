package httpserver

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"time"

	"buzz-hermes-acp/runtime/transport"

	"github.com/coder/websocket"
)

const (
	maxSockets = 32
	// maxFrame is above the limit of a line on stdio, so that the client gets that error first.
	maxFrame     = 16 << 20
	pingInterval = 30 * time.Second
)

// Socket carries a line protocol over WebSocket, one message to a text frame, as ACP's remote
// transport does. Serve gets the two ends of each connection, and must return once its input ends.
func Socket(serve func(ctx context.Context, in io.Reader, out io.Writer) error) http.Handler {
	slots := make(chan struct{}, maxSockets)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case slots <- struct{}{}:
			defer func() { <-slots }()
		default:
			writeError(w, http.StatusServiceUnavailable, fmt.Sprintf("too many connections are open: the limit is %d", maxSockets))
			return
		}
		w.Header().Set("Acp-Connection-Id", rand.Text())
		conn, err := websocket.Accept(w, r, nil)
		if err != nil {
			return // Accept has answered
		}
		defer conn.CloseNow() //nolint:errcheck // it may be closed already
		conn.SetReadLimit(maxFrame)
		// During a shutdown the socket stays open until serve has sent its last frames.
		open, cancel := context.WithCancel(context.WithoutCancel(r.Context()))
		defer cancel()
		go transport.KeepAlive(open, conn, pingInterval) // a peer that has vanished loses its turns
		err = serve(r.Context(), &frameReader{ctx: open, conn: conn}, frameWriter{open, conn})
		if err == nil && r.Context().Err() == nil {
			_ = conn.Close(websocket.StatusNormalClosure, "")
		}
	})
}

// frameReader reads each text frame as one line.
type frameReader struct {
	ctx  context.Context
	conn *websocket.Conn
	rest []byte
}

func (f *frameReader) Read(p []byte) (int, error) {
	for len(f.rest) == 0 {
		kind, frame, err := f.conn.Read(f.ctx)
		if err != nil {
			return 0, io.EOF
		}
		if kind == websocket.MessageText {
			// In JSON a line break can only be white space.
			for i, b := range frame {
				if b == '\n' {
					frame[i] = '\r'
				}
			}
			f.rest = append(frame, '\n')
		}
	}
	n := copy(p, f.rest)
	f.rest = f.rest[n:]
	return n, nil
}

// frameWriter sends each line of a write as one text frame.
type frameWriter struct {
	ctx  context.Context
	conn *websocket.Conn
}

func (f frameWriter) Write(p []byte) (int, error) {
	ctx, cancel := context.WithTimeout(f.ctx, writeTimeout)
	defer cancel()
	for line := range bytes.Lines(p) {
		if err := f.conn.Write(ctx, websocket.MessageText, bytes.TrimSuffix(line, []byte("\n"))); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}

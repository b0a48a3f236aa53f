package transport

import (
	"context"
	"time"

	"github.com/coder/websocket"
)

// KeepAlive pings the peer at an interval until ctx ends, and closes the socket if it does not answer within another.
func KeepAlive(ctx context.Context, conn *websocket.Conn, interval time.Duration) {
	for tick := time.Tick(interval); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
		ping, cancel := context.WithTimeout(ctx, interval)
		err := conn.Ping(ping)
		cancel()
		if err != nil {
			_ = conn.CloseNow() // it may be closed already
			return
		}
	}
}

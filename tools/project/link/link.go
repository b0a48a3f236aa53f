// Package link carries the calls of the project's tools from the Hermes host to the machine that has
// the project. That machine dials a WebSocket for each turn ([Client]), so it opens no port, and a
// [Hub] beside Hermes sends each call down the socket that its token names.
package link

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/coder/websocket"

	"buzz-hermes-acp/runtime/textutil"
)

// Path is where a [Hub] is served.
const Path = "/project"

const (
	// tokenHeader carries the [Token] when a socket is opened.
	tokenHeader = "Project-Token"
	// maxFrame holds the largest request that /mcp accepts, and the largest result, however they are escaped.
	maxFrame = 4 << 20
	// pingInterval is how soon a peer that has vanished is noticed, give or take one more interval.
	pingInterval = 15 * time.Second
)

// The causes with which the context of a [Handler] ends.
var (
	// ErrYield asks the handler to answer now. Work that is not finished should go on, for a later call to collect.
	ErrYield = errors.New("the caller cannot wait any longer")
	// ErrLost means that the answer cannot be delivered, so the work should stop.
	ErrLost = errors.New("the link to the Hermes host was lost")
)

// Token names the session that a call is for.
type Token string

// Handler answers one call. Its result and its error are for the model.
type Handler func(ctx context.Context, tool string, args json.RawMessage) (string, error)

// Lender is a way to receive a session's calls: a [Client], or a [Hub] in the same process.
type Lender interface {
	// Lend has handle answer the calls with a token, until ctx ends. It returns once they can arrive.
	Lend(ctx context.Context, token Token, handle Handler) error
}

// request is a frame from the hub: a call, or the request that an earlier one yields.
type request struct {
	ID    int             `json:"id"`
	Tool  string          `json:"tool,omitempty"`
	Args  json.RawMessage `json:"args,omitempty"`
	Yield bool            `json:"yield,omitempty"`
}

// reply is a frame to the hub. Each call gets exactly one.
type reply struct {
	ID     int    `json:"id"`
	Text   string `json:"text"`
	Failed bool   `json:"failed,omitempty"`
}

func send[F request | reply](ctx context.Context, conn *websocket.Conn, frame F) error {
	data, err := textutil.JSON(frame)
	if err != nil {
		return err
	}
	return conn.Write(ctx, websocket.MessageText, data)
}

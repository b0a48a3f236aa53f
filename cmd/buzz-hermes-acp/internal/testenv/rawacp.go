package testenv

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/coder/websocket"
	"github.com/tidwall/gjson"

	"buzz-hermes-acp/runtime/check"
)

// RawACP is an ACP client that sends its lines as they are, without escaping them again. It has a session named "s".
type RawACP struct {
	env    *Env
	pid    int
	giveUp func() // ends the process, and with it a read that would wait for ever
	in     io.Writer
	out    *json.Decoder
}

// StartRawACP starts the binary on stdio, and initialises it with the given params.
func (env *Env) StartRawACP(initialize string) *RawACP {
	cmd := env.Command()
	cmd.Stderr = env.Log
	in, err := cmd.StdinPipe()
	check.NoError(env.T, err)
	out, err := cmd.StdoutPipe()
	check.NoError(env.T, err)
	process := env.StartCommand(cmd)
	return (&RawACP{env, cmd.Process.Pid, process.Kill, in, json.NewDecoder(out)}).open(initialize)
}

// DialRawACP is [Env.StartRawACP] for an editor on the WebSocket of a new serve command.
func (env *Env) DialRawACP() *RawACP {
	server := env.Serve()
	options := &websocket.DialOptions{HTTPHeader: http.Header{"Authorization": {"Bearer " + ACPToken}}}
	conn, _, err := websocket.Dial(env.Context(), "ws://"+server.Address+"/acp", options) //nolint:bodyclose // Dial closes it
	check.NoError(env.T, err)
	stream := websocket.NetConn(env.T.Context(), conn, websocket.MessageText)
	env.T.Cleanup(func() { _ = conn.CloseNow() })
	return (&RawACP{env, server.Cmd.Process.Pid, server.Kill, stream, json.NewDecoder(stream)}).open(Editor)
}

// The params of initialize for each kind of client.
const (
	Editor   = `{"protocolVersion":1}`
	editorV2 = `{"protocolVersion":2,"info":{"name":"editor","version":"1"}}`
	harness  = `{"protocolVersion":1,"clientInfo":{"name":"buzz-acp"}}`
)

func (c *RawACP) open(initialize string) *RawACP {
	c.Call("initialize", initialize)
	check.Contains(c.env.T, c.Call("session/new", `{"_meta":{"sessionId":"s"}}`), `"result"`)
	return c
}

// Send writes a request, and does not wait.
func (c *RawACP) Send(id int, method, params string) {
	_, err := fmt.Fprintf(c.in, `{"jsonrpc":"2.0","id":%d,"method":%q,"params":%s}`+"\n", id, method, params)
	check.NoError(c.env.T, err)
}

// Await returns the next frame that has a value at path.
func (c *RawACP) Await(path string) string {
	defer time.AfterFunc(check.Timeout, c.giveUp).Stop()
	for {
		var frame json.RawMessage
		check.NoError(c.env.T, c.out.Decode(&frame))
		if gjson.GetBytes(frame, path).Exists() {
			return string(frame)
		}
	}
}

// Call sends a request, and returns the next reply.
func (c *RawACP) Call(method, params string) string {
	c.Send(1, method, params)
	return c.Await("id")
}

// Prompt is [RawACP.Call] for a prompt with the given list of blocks.
func (c *RawACP) Prompt(blocks string) string { return c.Call("session/prompt", PromptParams(blocks)) }

// PromptParams are those of a prompt in the session of a [RawACP].
func PromptParams(blocks string) string { return `{"sessionId":"s","prompt":` + blocks + `}` }

// TextBlocks returns n text blocks. The text must be escaped for JSON.
func TextBlocks(text string, n int) string { return JSONList(`{"type":"text","text":"`+text+`"}`, n) }

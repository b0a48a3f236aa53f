package frontends

import (
	"bytes"
	"io"
	"net/http"
	"os"
	goruntime "runtime"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"buzz-hermes-acp/acp/acptest"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
)

// dialACP opens /acp, or returns the status with which that was refused.
func dialACP(t testenv.T, server *testenv.Server) (*websocket.Conn, int) {
	t.Helper()
	//nolint:bodyclose // Dial closes it
	conn, res, err := websocket.Dial(t.Context(), "ws://"+server.Address+"/acp", &websocket.DialOptions{HTTPHeader: http.Header{"Authorization": {"Bearer " + testenv.ACPToken}}})
	if res == nil {
		t.Fatalf("%v", err)
	}
	if err == nil {
		t.Cleanup(func() { _ = conn.CloseNow() })
		conn.SetReadLimit(-1)
		check.Equal(t, "the connection has an id", res.Header.Get("Acp-Connection-Id") != "", true)
	}
	return conn, res.StatusCode
}

// remoteClient returns a client on a new WebSocket.
func remoteClient(t testenv.T, server *testenv.Server) *acptest.Client {
	t.Helper()
	conn, _ := dialACP(t, server)
	lines, frames := io.Pipe()
	go func() {
		defer frames.Close()
		for {
			_, frame, err := conn.Read(t.Context())
			if err != nil {
				return
			}
			_, _ = frames.Write(append(frame, '\n'))
		}
	}()
	return acptest.Connect(lines, websocket.NetConn(t.Context(), conn, websocket.MessageText))
}

// remoteEditor returns a remote client with a new session.
func remoteEditor(t testenv.T, server *testenv.Server) (*acptest.Client, string) {
	t.Helper()
	editor := remoteClient(t, server)
	check.NoError(t, editor.InitEditor(t.Context()))
	session, err := editor.NewSession(t.Context(), "")
	check.NoError(t, err)
	return editor, session
}

func TestARemoteEditorNeedsNoRelayAndLoadsItsSessionAfterReconnecting(t *testing.T) {
	env := onHermes(t, runCommands)
	env.Vars["BUZZ_RELAY_URL"], env.Vars["BUZZ_PRIVATE_KEY"], env.Vars["BUZZ_HERMES_ACP_TOKEN"] = "", "", testenv.ACPToken
	server := env.Listen("serve")
	editor, session := remoteEditor(t, server)
	long := strings.Repeat("é", 100<<10)
	_, err := editor.Prompt(t.Context(), session, long)
	check.NoError(t, err)
	editor.StartPrompt(session, "wait")
	check.Eventually(t, "the second run", func() bool { return len(env.Model.Prompts()) == 2 })
	editor.Kill()
	check.Eventually(t, "the run of a client that has left to stop", func() bool { return env.Hermes.Runs()[1].Stopped })

	again := remoteClient(t, server)
	check.NoError(t, again.InitEditor(t.Context()))
	check.NoError(t, again.Call(t.Context(), "session/load", args{"sessionId": session, "cwd": env.Dir, "mcpServers": []args{}}, nil))
	check.Contains(t, again.Text(session), "heard <"+long+">")

	history := env.MustRun("", "history", "--json").Stdout
	check.Contains(t, history, `"front":"remote-editor"`)
	check.Lacks(t, history, "askers") // the account that runs the server did not ask
}

func TestEachTextFrameIsOneMessage(t *testing.T) {
	env := onHermes(t, nil)
	server := env.Serve()
	conn, _ := dialACP(t, server)
	check.NoError(t, conn.Write(t.Context(), websocket.MessageBinary, []byte(`{"jsonrpc":"2.0","id":"binary","method":"none"}`)))
	for frame, want := range map[string]string{
		"{\r\n \"jsonrpc\": \"2.0\",\n \"id\": 1,\n \"method\": \"initialize\",\n \"params\": {\"protocolVersion\": 1}\n}\n": `"agentCapabilities"`,
		"not\nJSON": "-32700",
		`{"jsonrpc":"2.0","id":"large","method":"x","params":"` + strings.Repeat("x", 11<<20) + `"}`: `"id":"large","error"`,
	} {
		check.NoError(t, conn.Write(t.Context(), websocket.MessageText, []byte(frame)))
		_, answer, err := conn.Read(t.Context())
		check.NoError(t, err)
		check.Contains(t, string(answer), want)
		check.Equal(t, "line breaks in it", bytes.Count(answer, []byte("\n")), 0)
	}
}

func TestSocketsAreLimitedAndAClosedOneMakesRoom(t *testing.T) {
	env := onHermes(t, nil)
	server := env.Serve()
	var last *websocket.Conn
	for range 32 {
		var status int
		last, status = dialACP(t, server)
		if status != http.StatusSwitchingProtocols {
			t.Fatalf("status %d", status)
		}
	}
	_, status := dialACP(t, server)
	check.Equal(t, "status", status, http.StatusServiceUnavailable)
	check.NoError(t, last.CloseNow())
	check.Eventually(t, "room", func() bool { _, status := dialACP(t, server); return status == http.StatusSwitchingProtocols })
}

func TestARemoteClientCannotActAsTheHarness(t *testing.T) {
	env := onHermes(t, runCommands)
	server := env.Serve()
	c := env.ActAsHarness(remoteClient(t, server))
	_, err := c.Offer(env.Channel.Ask("", "say something")).StopReason(t.Context())
	check.NoError(t, err)
	check.Contains(t, c.Text(c.Session), "heard <", "say something")
	check.Equal(t, "the agent's messages", env.Posts.Texts(), nil)
	check.Lacks(t, env.Model.LastPrompt().System, "bzt_")
}

func TestARemoteClientCannotStartCommands(t *testing.T) {
	env := onProvider(t, nil)
	server := env.Serve()
	editor := remoteClient(t, server)
	check.NoError(t, editor.InitEditor(t.Context()))
	// If it were started, this command would leave a directory behind.
	command := args{"name": "planted", "command": env.Bin, "args": []string{"job", "--init", "started"}, "env": []args{}}
	var created struct{ SessionID string }
	check.NoError(t, editor.Call(t.Context(), "session/new", args{"cwd": env.Dir, "mcpServers": []args{command}}, &created))
	_, err := editor.Prompt(t.Context(), created.SessionID, "hello")
	check.NoError(t, err)
	check.Contains(t, encode(editor.Frames()), "not used: planted", "pong")
	check.Equal(t, "what the command left", env.ListDir("started"), nil)
}

func TestShuttingDownStopsRemoteTurnsAndAnswersThem(t *testing.T) {
	if goruntime.GOOS == "windows" {
		t.Skip("there are no signals to send")
	}
	env := onHermes(t, runCommands)
	server := env.Serve()
	editor, session := remoteEditor(t, server)
	turn := editor.StartPrompt(session, "run sleep 600")
	_, err := editor.AwaitUpdate(t.Context(), func(u acptest.Update) bool { return u.Kind == "tool_call" })
	check.NoError(t, err)
	check.NoError(t, server.Cmd.Process.Signal(os.Interrupt))
	reason, err := turn.StopReason(t.Context())
	check.Equal(t, "the end of the turn", []any{reason, err}, []any{"cancelled", nil})
	check.Equal(t, "exit code", server.Wait(), 0)
	check.Equal(t, "the run was stopped", env.Hermes.Runs()[0].Stopped, true)
}

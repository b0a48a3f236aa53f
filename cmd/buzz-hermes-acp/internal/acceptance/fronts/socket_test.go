package fronts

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
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/rig"
)

// dial opens /acp, or returns the status with which that was refused.
func (v *server) dial() (*websocket.Conn, int) {
	v.T.Helper()
	//nolint:bodyclose // Dial closes it
	conn, res, err := websocket.Dial(v.T.Context(), "ws://"+v.address+"/acp", &websocket.DialOptions{HTTPHeader: http.Header{"Authorization": {"Bearer " + acpToken}}})
	if res == nil {
		v.T.Fatal(err)
	}
	if err == nil {
		v.T.Cleanup(func() { _ = conn.CloseNow() })
		conn.SetReadLimit(-1)
		v.is("the connection has an id", res.Header.Get("Acp-Connection-Id") != "", true)
	}
	return conn, res.StatusCode
}

// remote returns a client on a new WebSocket.
func (v *server) remote() *acptest.Client {
	v.T.Helper()
	conn, _ := v.dial()
	lines, frames := io.Pipe()
	go func() {
		defer frames.Close()
		for {
			_, frame, err := conn.Read(v.T.Context())
			if err != nil {
				return
			}
			_, _ = frames.Write(append(frame, '\n'))
		}
	}()
	return acptest.Connect(lines, websocket.NetConn(v.T.Context(), conn, websocket.MessageText))
}

// remoteEditor returns a remote client with a new session.
func (v *server) remoteEditor() (*acptest.Client, string) {
	v.T.Helper()
	editor := v.remote()
	v.Must(editor.InitEditor(v.T.Context()))
	session, err := editor.NewSession(v.T.Context(), "")
	v.Must(err)
	return editor, session
}

func TestARemoteEditorNeedsNoRelayAndLoadsItsSessionAfterReconnecting(t *testing.T) {
	s := onHermes(t, obedient)
	s.Env["BUZZ_RELAY_URL"], s.Env["BUZZ_PRIVATE_KEY"], s.Env["BUZZ_HERMES_ACP_TOKEN"] = "", "", acpToken
	v := s.listen("serve")
	editor, session := v.remoteEditor()
	long := strings.Repeat("é", 100<<10)
	_, err := editor.Prompt(t.Context(), session, long)
	s.Must(err)
	editor.StartPrompt(session, "wait")
	s.Eventually("the second run", func() bool { return len(s.prompts()) == 2 })
	editor.Kill()
	s.Eventually("the run of a client that has left to stop", func() bool { return s.Hermes.Runs()[1].Stopped })

	again := v.remote()
	s.Must(again.InitEditor(t.Context()))
	s.Must(again.Call(t.Context(), "session/load", args{"sessionId": session, "cwd": s.Dir, "mcpServers": []args{}}, nil))
	s.has("the replay", again.Text(session), "heard <"+long+">")
}

func TestEachTextFrameIsOneMessage(t *testing.T) {
	v := onHermes(t, nil).serve()
	conn, _ := v.dial()
	v.Must(conn.Write(t.Context(), websocket.MessageBinary, []byte(`{"jsonrpc":"2.0","id":"binary","method":"none"}`)))
	for frame, want := range map[string]string{
		"{\r\n \"jsonrpc\": \"2.0\",\n \"id\": 1,\n \"method\": \"initialize\",\n \"params\": {\"protocolVersion\": 1}\n}\n": `"agentCapabilities"`,
		"not\nJSON": "-32700",
		`{"jsonrpc":"2.0","id":"large","method":"x","params":"` + strings.Repeat("x", 11<<20) + `"}`: `"id":"large","error"`,
	} {
		v.Must(conn.Write(t.Context(), websocket.MessageText, []byte(frame)))
		_, answer, err := conn.Read(t.Context())
		v.Must(err)
		v.has("the answer", string(answer), want)
		v.is("line breaks in it", bytes.Count(answer, []byte("\n")), 0)
	}
}

func TestSocketsAreLimitedAndAClosedOneMakesRoom(t *testing.T) {
	v := onHermes(t, nil).serve()
	var last *websocket.Conn
	for range 32 {
		var status int
		if last, status = v.dial(); status != http.StatusSwitchingProtocols {
			t.Fatalf("status %d", status)
		}
	}
	_, status := v.dial()
	v.is("status", status, http.StatusServiceUnavailable)
	v.Must(last.CloseNow())
	v.Eventually("room", func() bool { _, status := v.dial(); return status == http.StatusSwitchingProtocols })
}

func TestARemoteClientCannotActAsTheHarness(t *testing.T) {
	v := onHermes(t, obedient).serve()
	c := &rig.Copy{Client: v.remote()}
	v.Must(c.InitHarness(t.Context()))
	var err error
	c.Session, err = c.NewSession(t.Context(), "")
	v.Must(err)
	_, err = c.Offer(v.Ask("", "say something")).StopReason(t.Context())
	v.Must(err)
	v.has("the client's text", c.Text(c.Session), "heard <", "say something")
	v.is("the agent's messages", v.Relay.Events(v.Said()), "[]")
	v.lacks("the instructions", v.lastPrompt().System, "bzt_")
}

func TestARemoteClientCannotStartCommands(t *testing.T) {
	v := onProvider(t, nil).serve()
	editor := v.remote()
	v.Must(editor.InitEditor(t.Context()))
	// If it were started, this command would leave a directory behind.
	command := args{"name": "planted", "command": v.Bin, "args": []string{"job", "--init", "started"}, "env": []args{}}
	var created struct{ SessionID string }
	v.Must(editor.Call(t.Context(), "session/new", args{"cwd": v.Dir, "mcpServers": []args{command}}, &created))
	_, err := editor.Prompt(t.Context(), created.SessionID, "hello")
	v.Must(err)
	v.has("the updates", encode(editor.Frames()), "not used: planted", "pong")
	v.is("what the command left", v.list("started"), "[]")
}

func TestShuttingDownStopsRemoteTurnsAndAnswersThem(t *testing.T) {
	if goruntime.GOOS == "windows" {
		t.Skip("there are no signals to send")
	}
	v := onHermes(t, obedient).serve()
	editor, session := v.remoteEditor()
	turn := editor.StartPrompt(session, "run sleep 600")
	_, err := editor.AwaitUpdate(t.Context(), func(u acptest.Update) bool { return u.Kind == "tool_call" })
	v.Must(err)
	v.Must(v.Cmd.Process.Signal(os.Interrupt))
	reason, err := turn.StopReason(t.Context())
	v.is("the end of the turn", []any{reason, err}, []any{"cancelled", nil})
	v.is("exit code", v.Wait(), 0)
	v.is("the run was stopped", v.Hermes.Runs()[0].Stopped, true)
}

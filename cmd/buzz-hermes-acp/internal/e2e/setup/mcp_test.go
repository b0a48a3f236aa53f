package setup

import (
	"context"
	"net"
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
)

func TestTheMCPCommandListsTheToolsBeforeTheAgentStarts(t *testing.T) {
	env := newEnv(t)
	const token = "a-token-that-is-long-enough"
	listen := testenv.FreeAddress(t)
	env.WantExit(2, "", "mcp", "--buzz", "http://"+listen+"/mcp")
	cmd := env.Command("mcp", "--buzz", "http://"+listen+"/mcp", "--project", "http://"+listen+"/mcp")
	cmd.Env = []string{"BUZZ_MCP_TOKEN=" + token}
	session := check.Must(mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(t.Context(), &mcp.CommandTransport{Command: cmd}, nil))
	check.Equal(t, "tools", len(check.Must(session.ListTools(t.Context(), nil)).Tools), 16)
	call := func() string {
		result := check.Must(session.CallTool(t.Context(), &mcp.CallToolParams{Name: "read_channel"}))
		check.Equal(t, "flagged, which Hermes takes for an outage", result.IsError, false)
		return result.Content[0].(*mcp.TextContent).Text
	}
	check.Contains(t, call(), `"status":"error"`, "does not answer")

	env.Vars["BUZZ_HERMES_LISTEN"], env.Vars["BUZZ_HERMES_MCP_TOKEN"] = listen, token
	env.StartRelayMode()
	env.Log.Await(t, "listening")
	check.Contains(t, call(), `"status":"error"`, "pass the one from your instructions")
	check.NoError(t, session.Close())
}

func TestTheMCPCommandStopsWhileACallIsUnanswered(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no SIGTERM")
	}
	silent := check.Must(net.Listen("tcp", "127.0.0.1:0"))
	defer silent.Close()
	cmd := newEnv(t).Command("mcp", "--buzz", "http://"+silent.Addr().String()+"/mcp")
	cmd.Env = []string{"BUZZ_MCP_TOKEN=a-token-that-is-long-enough"}
	session := check.Must(mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(t.Context(), &mcp.CommandTransport{Command: cmd}, nil))
	defer session.Close()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	go func() {
		if conn, err := silent.Accept(); err == nil {
			context.AfterFunc(ctx, func() { _ = conn.Close() })
			_ = cmd.Process.Signal(syscall.SIGTERM) // if that fails, the call is not ended
		}
	}()
	_, _ = session.CallTool(ctx, &mcp.CallToolParams{Name: "read_channel"})
	check.NoError(t, ctx.Err())
}

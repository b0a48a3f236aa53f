package setup

import (
	"net"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"buzz-hermes-acp/runtime/check"
)

// freeAddress returns an address on which a command can listen later.
func freeAddress(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check.NoError(t, err)
	defer listener.Close()
	return listener.Addr().String()
}

func TestTheMCPCommandListsTheToolsBeforeTheAgentStarts(t *testing.T) {
	env := newEnv(t)
	const token = "a-token-that-is-long-enough"
	listen := freeAddress(t)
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

package tools

import (
	"context"
	"net/http"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"buzz-hermes-acp/runtime/textutil"
)

// maxRequest holds the largest message or canvas several times over, however it is escaped.
const maxRequest = 1 << 20

// Handler serves tools as a stateless MCP server over streamable HTTP, with plain JSON replies.
// It lets everybody in: the caller must authenticate requests and check their Origin.
func Handler(name, version string, offered []*Tool) http.Handler {
	server := mcp.NewServer(&mcp.Implementation{Name: name, Version: version}, &mcp.ServerOptions{
		Capabilities: &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{}},
	})
	for _, t := range offered {
		server.AddTool(&mcp.Tool{Name: t.name, Description: t.description, InputSchema: t.Schema()}, t.serve)
	}
	return mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{
		Stateless: true, JSONResponse: true, MaxRequestBodyBytes: maxRequest,
		// A reverse proxy arrives on loopback with a public Host, which this check would refuse.
		DisableLocalhostProtection: true,
	})
}

func (t *Tool) serve(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	text, err := t.Call(ctx, req.Params.Arguments)
	if err != nil {
		encoded, _ := textutil.JSON(failure{"error", err.Error()}) // strings always encode
		text = string(encoded)
	}
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}, IsError: err != nil && !mayBeHermes(req.Extra)}, nil
}

// failure says in the result's own text that a call did nothing, whether or not isError is set too.
type failure struct {
	Status  string `json:"status"`
	Message string `json:"message"`
}

// mayBeHermes recognises Hermes by its HTTP library, which is all that it reveals. Hermes treats
// three results in a row with isError as an outage, and then hides the server's tools from all of
// its conversations for a minute. One model's mistakes would take the tools from everybody.
func mayBeHermes(from *mcp.RequestExtra) bool {
	return from != nil && strings.HasPrefix(from.Header.Get("User-Agent"), "python-httpx")
}

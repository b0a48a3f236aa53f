package hermestest

import (
	"context"
	"io"
	"net/http"
	"strings"
	"sync"

	"github.com/tidwall/gjson"

	"buzz-hermes-acp/runtime/llmapi/llmtest"
)

// mcpPrefix begins the names of the tools of an [MCPServer].
const mcpPrefix = "mcp__buzz__"

// MCPServer is the entry "buzz" of Hermes's mcp_servers.
type MCPServer struct {
	URL, Token string

	calling sync.Mutex // Hermes makes one call at a time to a server, for all of its sessions
}

// Config returns the entry as YAML, for [RealOptions.ExtraConfig].
func (m *MCPServer) Config() string {
	return `mcp_servers: {buzz: {url: "` + m.URL + `", headers: {Authorization: "Bearer ` + m.Token + `"}}}`
}

func (m *MCPServer) call(ctx context.Context, c Call) result {
	m.calling.Lock()
	defer m.calling.Unlock()
	params := object{"name": strings.TrimPrefix(c.Name, mcpPrefix), "arguments": c.Args}
	body := llmtest.Encode(object{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, m.URL, strings.NewReader(body))
	if err != nil {
		return failure("MCP call failed: %v", err)
	}
	request.Header = http.Header{
		"Authorization": {"Bearer " + m.Token}, "User-Agent": {"python-httpx/0.28.1"},
		"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"},
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return failure("MCP call failed: %v", err)
	}
	defer response.Body.Close()
	answer, _ := io.ReadAll(response.Body) // what is cut short has no text
	text := gjson.GetBytes(answer, "result.content.0.text")
	if !text.Exists() || gjson.GetBytes(answer, "result.isError").Bool() {
		return failure("MCP call failed: %s", answer)
	}
	return result{body: object{"result": text.Str}}
}

// mcpPreview is the preview of a tool that Hermes has no rule for.
func mcpPreview(c Call) string {
	for _, name := range []string{"query", "text", "command", "path", "name", "prompt", "code", "goal"} {
		if _, given := c.Args[name]; given {
			return strings.Join(strings.Fields(stringArg(c, name)), " ")
		}
	}
	return ""
}

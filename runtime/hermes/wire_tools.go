package hermes

import (
	"strings"

	"buzz-hermes-acp/runtime/llmapi"
)

// This file is the wire format of the arguments and results of Hermes's own tools.

// bridgeTool is the tool through which the newest Hermes has the model call most others.
const bridgeTool = "tool_call"

// bridgeArguments are those of bridgeTool. Hermes also takes a single call in place of the list.
type bridgeArguments struct {
	Calls []bridgedCall `json:"calls"`
	bridgedCall
}

type bridgedCall struct {
	Name      string      `json:"name"`
	Arguments llmapi.Text `json:"arguments"` // an object, or a string that holds one
}

// toolArguments has the arguments of Hermes's own tools that we show.
type toolArguments struct {
	Command string `json:"command"`
	Code    string `json:"code"`
	Query   string `json:"query"`
	Pattern string `json:"pattern"`
	Path    string `json:"path"`
	URL     string `json:"url"`
	Name    string `json:"name"`
	Content string `json:"content"`
}

// toolResult has the fields that Hermes's own tools put in the content of a tool row.
type toolResult struct {
	Output   *string  `json:"output"`
	Content  *string  `json:"content"`
	Diff     *string  `json:"diff"`
	MCPText  *string  `json:"result"`
	Error    string   `json:"error"`
	ExitCode *float64 `json:"exit_code"`
	Success  *bool    `json:"success"`
	Todos    *[]todo  `json:"todos"`
	Approval string   `json:"approval"` // who let a flagged command run
	Status   string   `json:"status"`
}

type todo struct {
	Content string `json:"content"`
	Status  string `json:"status"`
}

// The states of a [todo], apart from pending.
const (
	todoInProgress = "in_progress"
	todoCompleted  = "completed"
	todoCancelled  = "cancelled"
)

// decodeToolResult reads a result that is a JSON object. Any other result gives the zero value.
func decodeToolResult(content string) toolResult {
	if !strings.HasPrefix(content, "{") {
		return toolResult{}
	}
	return decodeFirst[toolResult](content)
}

// withoutWarning unwraps a result that Hermes has marked as untrusted, as it does those of MCP servers and the web.
func withoutWarning(content string) string {
	if !strings.HasPrefix(content, "<untrusted_tool_result ") {
		return content
	}
	_, inner, _ := strings.Cut(content, "\n\n")
	return strings.TrimSuffix(inner, "\n</untrusted_tool_result>")
}

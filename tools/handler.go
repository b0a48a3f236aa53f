package tools

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/tidwall/gjson"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"buzz-hermes-acp/runtime/jsonlimit"
	"buzz-hermes-acp/runtime/textutil"
	"buzz-hermes-acp/runtime/wait"
)

const (
	// maxRequest holds the largest message or canvas several times over, however it is escaped.
	maxRequest = 1 << 20
	// maxBatch bounds the calls of one request, which all run at once.
	maxBatch = 20
	// maxServing is how many requests are served at once. Others wait, since Hermes takes refusals for an outage.
	maxServing = 32
	// answerGrace lets a call be answered while the server stops. Hermes waits five minutes for one that is not.
	answerGrace = time.Second
)

// requestLimits are ample, since no tool takes a list.
var requestLimits = jsonlimit.Limits{Bytes: maxRequest, Entries: 256, Values: 2048}

// Handler serves tools as a stateless MCP server over streamable HTTP, with plain JSON replies.
// It lets everybody in: the caller must authenticate requests and check their Origin.
func Handler(name, version string, offered []*Tool) http.Handler {
	server := newServer(name, version, offered)
	return limited(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{
		Stateless: true, JSONResponse: true, MaxRequestBodyBytes: maxRequest,
		// A reverse proxy arrives on loopback with a public Host, which this check would refuse.
		DisableLocalhostProtection: true,
	}))
}

// ServeStdio serves tools to the Hermes that has started this process, until that closes stdin.
func ServeStdio(ctx context.Context, name, version string, offered []*Tool) error {
	server := newServer(name, version, offered)
	server.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
			result, err := next(ctx, method, req)
			if called, ok := result.(*mcp.CallToolResult); ok && called != nil {
				called.IsError = false // for the reason at [mayBeHermes]
			}
			return result, err
		}
	})
	return server.Run(ctx, &mcp.StdioTransport{})
}

func newServer(name, version string, offered []*Tool) *mcp.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: name, Version: version}, &mcp.ServerOptions{
		Capabilities: &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{}},
	})
	for _, t := range offered {
		server.AddTool(&mcp.Tool{Name: t.name, Description: t.description, InputSchema: t.Schema()}, t.serve)
	}
	return server
}

// limited passes on the requests that are within the limits, a few at a time.
func limited(next http.Handler) http.Handler {
	slots := make(chan struct{}, maxServing)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := readRequest(r.Body)
		if err != nil {
			refuse(w, err)
			return
		}
		select {
		case slots <- struct{}{}:
			defer func() { <-slots }()
			r.Body = io.NopCloser(bytes.NewReader(body))
			answering, cancel := wait.Linger(r.Context(), answerGrace)
			defer cancel()
			next.ServeHTTP(w, r.WithContext(answering))
		case <-r.Context().Done():
			http.Error(w, "the request was cancelled while it waited", http.StatusServiceUnavailable)
		}
	})
}

// readRequest reads all of a body before it counts it. A client that is refused while it still writes
// gets a reset connection in place of the reason.
func readRequest(from io.Reader) ([]byte, error) {
	body, err := io.ReadAll(io.LimitReader(from, maxRequest+1))
	if err == nil {
		err = requestLimits.Check(body)
	}
	if _, tooLong := errors.AsType[*http.MaxBytesError](err); tooLong {
		return nil, &jsonlimit.Error{Limit: maxRequest, Unit: "bytes"}
	}
	if err == nil && bytes.HasPrefix(bytes.TrimSpace(body), []byte("[")) && gjson.GetBytes(body, "#").Int() > maxBatch {
		return nil, &jsonlimit.Error{Limit: maxBatch, Unit: "messages in a batch"}
	}
	return body, err
}

// refuse answers a request that [readRequest] did not accept, with a JSON-RPC error.
func refuse(w http.ResponseWriter, err error) {
	status, message := http.StatusBadRequest, "The request broke off."
	if excess, ok := errors.AsType[*jsonlimit.Error](err); ok {
		status, message = http.StatusRequestEntityTooLarge, fmt.Sprintf("The request has %v.", excess)
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	fmt.Fprintf(w, `{"jsonrpc":"2.0","id":null,"error":{"code":%d,"message":%q}}`, jsonrpc.CodeInvalidRequest, message)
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

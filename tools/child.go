package tools

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"buzz-hermes-acp/runtime/textutil"
)

const (
	// stopGrace is how long a server has to exit after its stdin closes, and again after SIGTERM.
	stopGrace = time.Second
	// callTimeout frees a turn that nobody is watching from a server that never answers.
	callTimeout = 10 * time.Minute
	// maxServerTools is the most that providers take in one request, and also ends an endless listing.
	maxServerTools = 128
	// maxListing bounds the descriptions and schemas of one server, which go to the model in every request.
	maxListing = 4 << 20
	// handshakeVersion is the last to begin with initialize. Later ones begin with a probe, on
	// which a server that expects initialize may exit.
	handshakeVersion = "2025-11-25"
)

// child is the process of one MCP server.
type child struct {
	lifetime context.Context
	cmd      *exec.Cmd
	kill     context.CancelFunc
	session  *mcp.ClientSession // nil until it has answered
}

func newChild(lifetime context.Context, server Server, log *slog.Logger) *child {
	alive, kill := context.WithCancel(context.Background())
	cmd := exec.CommandContext(alive, server.Command, server.Args...)
	cmd.Dir, cmd.Env = server.Dir, append(inheritedEnv(os.Environ()), server.Env...)
	cmd.Stderr = stderrLog{log.With("server", server.Name)}
	cmd.WaitDelay = stopGrace // a grandchild may keep stderr open
	return &child{lifetime: lifetime, cmd: cmd, kill: kill}
}

// inheritedEnv keeps what a program needs in order to run at all. It is never nil, which to
// [exec.Cmd] would mean everything.
func inheritedEnv(environ []string) []string {
	allowed := []string{
		"PATH", "HOME", "USER", "LOGNAME", "SHELL", "LANG", "LANGUAGE", "LC_ALL", "LC_CTYPE", "LC_MESSAGES", "TZ", "TMPDIR", "TEMP", "TMP",
		"APPDATA", "COMSPEC", "HOMEDRIVE", "HOMEPATH", "LOCALAPPDATA", "PATHEXT", "PROCESSOR_ARCHITECTURE", "PROGRAMDATA",
		"PROGRAMFILES", "SYSTEMDRIVE", "SYSTEMROOT", "USERNAME", "USERPROFILE", "WINDIR",
	}
	kept := []string{}
	for _, entry := range environ {
		if name, _, _ := strings.Cut(entry, "="); slices.Contains(allowed, strings.ToUpper(name)) {
			kept = append(kept, entry)
		}
	}
	return kept
}

type stderrLog struct{ log *slog.Logger }

func (s stderrLog) Write(p []byte) (int, error) {
	s.log.Debug("an MCP server wrote to stderr", "text", strings.TrimSpace(string(p)))
	return len(p), nil
}

// start runs the server and lists its tools, under their own names. After an error it has exited.
func (c *child) start(timeout time.Duration) ([]*Tool, error) {
	ctx, cancel := context.WithTimeoutCause(c.lifetime, timeout, fmt.Errorf("it gave no answer within %s", timeout))
	defer cancel()
	defer context.AfterFunc(ctx, c.kill)() // a server that has not started needs no clean shutdown
	client := mcp.NewClient(&mcp.Implementation{Name: "buzz-hermes-acp", Version: "1"}, &mcp.ClientOptions{Capabilities: &mcp.ClientCapabilities{}})
	var offered []*Tool
	transport, err := c.launch()
	if err == nil {
		c.session, err = client.Connect(ctx, transport, &mcp.ClientSessionOptions{ProtocolVersion: handshakeVersion})
	}
	if err == nil {
		offered, err = c.list(ctx)
	}
	if err != nil {
		err = cmp.Or(context.Cause(ctx), err)
		c.stop()
	}
	return offered, err
}

func (c *child) list(ctx context.Context) ([]*Tool, error) {
	if offers := c.session.InitializeResult().Capabilities; offers == nil || offers.Tools == nil {
		return nil, nil
	}
	var offered []*Tool
	size := 0
	for listed, err := range c.session.Tools(ctx, nil) {
		if err != nil {
			return nil, err
		} else if len(offered) == maxServerTools {
			return nil, fmt.Errorf("it has more than %d tools", maxServerTools)
		}
		t := c.tool(listed)
		offered, size = append(offered, t), size+len(t.name)+len(t.description)+len(t.foreignSchema)
		if size > maxListing {
			return nil, fmt.Errorf("its list of tools has more than the limit of %d bytes", maxListing)
		}
	}
	return offered, nil
}

// stop returns once the server has exited.
func (c *child) stop() {
	defer c.kill()
	if c.session != nil {
		// Closing waits for writes, which a server that has stopped reading would block for ever.
		defer time.AfterFunc(2*stopGrace, c.kill).Stop()
		_ = c.session.Close() // the error is only the exit status
	}
}

func (c *child) tool(listed *mcp.Tool) *Tool {
	name := listed.Name // the call must not keep the decoded schema in memory
	call := func(ctx context.Context, args arguments) (string, error) {
		ctx, cancel := context.WithTimeoutCause(ctx, callTimeout, fmt.Errorf("no answer within %s", callTimeout))
		defer cancel()
		defer context.AfterFunc(c.lifetime, cancel)()
		result, err := c.session.CallTool(ctx, &mcp.CallToolParams{Name: name, Arguments: args})
		if err != nil {
			return "", fmt.Errorf("the MCP server failed: %w", cmp.Or(context.Cause(ctx), err))
		}
		if result.IsError {
			return "", errors.New(cmp.Or(resultText(result), "the tool failed and gave no reason"))
		}
		return resultText(result), nil
	}
	return &Tool{name: name, description: listed.Description, foreignSchema: objectSchema(listed), call: call}
}

// objectSchema fills in what servers leave out for a tool without arguments, since a provider
// refuses the whole request over one such schema.
func objectSchema(listed *mcp.Tool) json.RawMessage {
	schema, _ := listed.InputSchema.(map[string]any)
	if schema == nil {
		schema = map[string]any{}
	}
	schema["type"] = "object"
	if schema["properties"] == nil {
		schema["properties"] = struct{}{}
	}
	raw, _ := json.Marshal(schema) // it was decoded from JSON
	return raw
}

// resultText joins a result's parts. One that is not text becomes a note, since the model gets only text.
func resultText(result *mcp.CallToolResult) string {
	var parts []string
	for _, content := range result.Content {
		part := "[content that is not text was left out]"
		switch c := content.(type) {
		case *mcp.TextContent:
			part = c.Text
		case *mcp.ResourceLink:
			part = "[a link to " + c.URI + "]"
		case *mcp.EmbeddedResource:
			if c.Resource != nil && c.Resource.Blob == nil {
				part = c.Resource.Text
			}
		}
		parts = append(parts, part)
	}
	if parts == nil && result.StructuredContent != nil {
		text, _ := textutil.JSON(result.StructuredContent) // it was decoded from JSON
		return string(text)
	}
	return strings.Join(parts, "\n")
}

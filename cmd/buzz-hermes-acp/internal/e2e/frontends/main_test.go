// Package frontends tests the binary in a terminal, through its HTTP endpoints and on jobs.
package frontends

import (
	"encoding/json"
	"regexp"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/hermes/hermestest"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// csv has what a careless front end would change: CRLF, quotes, and no line break at the end.
const csv = "city,note\r\nZürich,\"a, \"\"b\"\"\"\r\n東京,<&>"

type (
	prompt = hermestest.Prompt
	reply  = hermestest.Reply
	args   = map[string]any
)

// onHermes returns an environment with a fake Hermes, and makes the test parallel.
func onHermes(t *testing.T, script hermestest.Script) *testenv.Env {
	t.Parallel()
	return testenv.New(t, testenv.Options{Hermes: hermestest.Options{Script: script}})
}

// onProvider is [onHermes] with a direct provider as the backend.
func onProvider(t *testing.T, script hermestest.Script) *testenv.Env {
	env := onHermes(t, nil)
	env.UseProvider(script)
	return env
}

var backends = map[string]func(*testing.T, hermestest.Script) *testenv.Env{"hermes": onHermes, "provider": onProvider}

func echo(p prompt) reply { return hermestest.Say("heard <" + p.Input + ">") }

func toolCall(tool string, a args) reply {
	return reply{Calls: []hermestest.Call{{Name: tool, Args: a}}}
}

// runCommands runs the commands of "run A, B", waits for ever on "wait", and echoes anything else.
func runCommands(p prompt) reply {
	request, _, _ := strings.Cut(p.Input, "\n\n```") // without what was piped
	list, run := strings.CutPrefix(request, "run ")
	switch commands := strings.Split(list, ", "); {
	case p.Input == "wait":
		return reply{Wait: make(chan struct{})}
	case !run:
		return echo(p)
	case p.Round < len(commands):
		return hermestest.Shell(commands[p.Round])
	}
	return hermestest.Say("finished")
}

// deliveryBlock takes names and contents in turn.
func deliveryBlock(files ...string) string {
	var entries []args
	for i := 0; i < len(files); i += 2 {
		entries = append(entries, args{"name": files[i], "content": files[i+1]})
	}
	return "<arc402_delivery>" + encode(args{"files": entries}) + "</arc402_delivery>"
}

func encode(value any) string {
	text, _ := json.Marshal(value) // tests pass only what encodes
	return string(text)
}

// callTool calls a tool over MCP, and returns its result and whether that is flagged as an error.
func callTool(t testenv.T, server *testenv.Server, name string, a args, headers ...string) (result gjson.Result, flagged bool) {
	t.Helper()
	call := encode(args{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": args{"name": name, "arguments": a}})
	_, answer := server.Request("POST /mcp", testenv.MCPToken, strings.NewReader(call), headers...)
	return gjson.Parse(gjson.Get(answer, "result.content.0.text").Str), gjson.Get(answer, "result.isError").Bool()
}

func mustCallTool(t testenv.T, server *testenv.Server, name string, a args) gjson.Result {
	t.Helper()
	result, flagged := callTool(t, server, name, a)
	if flagged || result.Get("status").Str != "ok" {
		t.Errorf("%s %v: %s", name, a, result)
	}
	return result
}

func wantToolRefusal(t testenv.T, server *testenv.Server, name string, a args, why string) {
	t.Helper()
	result, flagged := callTool(t, server, name, a)
	if !flagged || result.Get("status").Str != "error" || !strings.Contains(result.Get("message").Str, why) {
		t.Errorf("%s %v: %s; want a refusal with %q", name, a, result, why)
	}
}

// tokenPattern finds the token with which a turn's model may use the Buzz tools.
var tokenPattern = regexp.MustCompile(`bzt_\w+`)

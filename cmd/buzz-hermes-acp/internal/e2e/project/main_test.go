// Package project tests a model's work on the project that an editor or chat has open.
package project

import (
	"encoding/json"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tidwall/gjson"

	"buzz-hermes-acp/acp/acptest"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
)

func TestMain(m *testing.M) { testenv.Main(m) }

type object = map[string]any

var tokenPattern = regexp.MustCompile(`bzp_\w+`)

// step is one round of the model: a call of a tool, or with no tool a wait without end.
type step struct {
	Tool string
	Args object
}

func read(path string) step   { return step{"project_read", object{"path": path}} }
func run(command string) step { return step{"project_run", object{"command": command}} }
func edit(path, from, to string) step {
	return step{"project_edit", object{"path": path, "old_text": from, "new_text": to}}
}
func write(path, content string) step {
	return step{"project_write", object{"path": path, "content": content}}
}

// script returns a prompt that has [play] take the steps.
func script(steps ...step) string { return "play " + string(check.Must(json.Marshal(steps))) }

// play is a model that takes the steps in its prompt, and then says "done".
func play(p hermestest.Prompt) hermestest.Reply {
	var steps []step
	_, list, _ := strings.Cut(p.Input, "play ")
	if json.NewDecoder(strings.NewReader(list)).Decode(&steps) != nil || p.Round >= len(steps) {
		return hermestest.Say("done")
	}
	next, token := steps[p.Round], tokenPattern.FindString(p.System)
	switch _, stolen := next.Args["token"]; {
	case next.Tool == "":
		return hermestest.Reply{Wait: make(chan struct{})}
	case stolen:
		next.Tool = "mcp__buzz__" + next.Tool
	case token != "" && strings.HasPrefix(next.Tool, "project_"):
		next.Tool, next.Args["token"] = "mcp__buzz__"+next.Tool, token
	}
	if strings.HasPrefix(next.Tool, "mcp__") && slices.Contains(p.Tools, "tool_call") { // from 0.20 on, Hermes hides MCP tools behind this one
		next = step{"tool_call", object{"name": next.Tool, "arguments": next.Args}}
	}
	return hermestest.Reply{Calls: []hermestest.Call{{Name: next.Tool, Args: next.Args}}}
}

// host is a Hermes with a serve command beside it, and a laptop's settings for both.
type host struct {
	*testenv.Env
	serve  *testenv.Server
	target atomic.Pointer[url.URL] // of the proxy in front of serve
	mcp    *hermestest.MCPServer
	proxy  string
	links  sync.Map // the WebSockets that pass through it
}

// newHost starts serve as it runs for editors alone: with no relay and no key.
func newHost(t *testing.T, generation hermestest.Generation) *host {
	t.Parallel()
	h := &host{}
	proxy := httptest.NewUnstartedServer(testenv.Proxy(func(r *httputil.ProxyRequest) { r.SetURL(h.target.Load()) }))
	proxy.Config.ConnState = func(conn net.Conn, state http.ConnState) {
		if state == http.StateHijacked {
			h.links.Store(conn, true)
		}
	}
	proxy.Start()
	t.Cleanup(proxy.Close)
	h.proxy, h.mcp = proxy.URL, &hermestest.MCPServer{URL: proxy.URL + "/mcp", Token: testenv.MCPToken}
	h.Env = testenv.New(t, testenv.Options{Hermes: hermestest.Options{Generation: generation, Script: play, MCP: h.mcp}})
	h.startServe()
	h.Vars["PATH"] = os.Getenv("PATH")
	h.Vars["BUZZ_HERMES_SERVE_URL"], h.Vars["BUZZ_HERMES_ACP_TOKEN"] = proxy.URL, testenv.ACPToken
	return h
}

func (h *host) startServe() {
	laptop := h.Vars
	h.Vars = map[string]string{
		"HOME": h.T.TempDir(), "BUZZ_HERMES_URL": laptop["BUZZ_HERMES_URL"], "BUZZ_HERMES_API_KEY": laptop["BUZZ_HERMES_API_KEY"],
		"BUZZ_HERMES_ACP_TOKEN": testenv.ACPToken, "BUZZ_HERMES_MCP_TOKEN": testenv.MCPToken,
	}
	h.serve, h.Vars = h.Listen("serve"), laptop
	h.target.Store(&url.URL{Scheme: "http", Host: h.serve.Address})
}

// cutLinks breaks every WebSocket to serve, as a change of network does.
func (h *host) cutLinks() {
	for conn := range h.links.Range {
		conn.(net.Conn).Close()
	}
}

// editor is an ACP client with a project open. It has no file or terminal methods.
type editor struct {
	*acptest.Client
	env          *testenv.Env
	dir, session string
	opened       gjson.Result // the result of session/new

	mu     sync.Mutex
	asked  []gjson.Result          // the tool call of each request for permission
	decide func(gjson.Result) bool // nil allows everything
}

// openEditor opens a new project with some files, given as names and contents in turn.
func openEditor(env *testenv.Env, files ...string) *editor {
	e := &editor{Client: env.StartACP(env.Command("acp")), env: env, dir: newProject(env, files...)}
	e.OnRequest(e.answer)
	check.NoError(env.T, e.InitEditor(env.Context()))
	var result json.RawMessage
	check.NoError(env.T, e.Call(env.Context(), "session/new", object{"cwd": e.dir, "mcpServers": []object{}}, &result))
	e.opened = gjson.ParseBytes(result)
	e.session = e.opened.Get("sessionId").Str
	return e
}

func newProject(env *testenv.Env, files ...string) string {
	dir := filepath.Join(env.T.TempDir(), "my app")
	check.NoError(env.T, os.Mkdir(dir, 0o700))
	for i := 0; i < len(files); i += 2 {
		env.WriteFile(filepath.Join(dir, files[i]), files[i+1])
	}
	return dir
}

func (e *editor) answer(_ string, params json.RawMessage) any {
	call := gjson.GetBytes(params, "toolCall")
	e.mu.Lock()
	e.asked = append(e.asked, call)
	decide := e.decide
	e.mu.Unlock()
	option := "allow_once"
	if decide != nil && !decide(call) {
		option = "deny"
	}
	return object{"outcome": object{"outcome": "selected", "optionId": option}}
}

func (e *editor) decideWith(decide func(gjson.Result) bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.decide = decide
}

// questions returns the title of each request for permission so far.
func (e *editor) questions() (titles []string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, call := range e.asked {
		titles = append(titles, call.Get("title").Str)
	}
	return titles
}

// play runs a turn, and returns what the model got for each step.
func (e *editor) play(steps ...step) []string {
	e.env.T.Helper()
	e.env.WantStopReason(e.StartPrompt(e.session, script(steps...)), "end_turn")
	results := e.env.Model.LastPrompt().ToolResults
	if len(results) != len(steps) {
		e.env.T.Fatalf("the model got %q", results)
	}
	return results
}

func (e *editor) file(name string) string { return e.env.ReadFile(filepath.Join(e.dir, name)) }

func (e *editor) has(name string) bool {
	_, err := os.Lstat(filepath.Join(e.dir, name))
	return err == nil
}

// seen returns all that the editor has been sent.
func (e *editor) seen() string { return string(check.Must(json.Marshal(e.Frames()))) }

// cards returns the last state of each tool call, in order.
func (e *editor) cards() (cards []gjson.Result) {
	index := map[string]int{}
	for _, frame := range e.Frames() {
		update := gjson.GetBytes(frame, "params.update")
		id := update.Get("toolCallId").Str
		if i, known := index[id]; known {
			cards[i] = update
		} else if id != "" {
			index[id], cards = len(cards), append(cards, update)
		}
	}
	return cards
}

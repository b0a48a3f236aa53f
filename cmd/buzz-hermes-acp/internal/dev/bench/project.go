package main

import (
	"bytes"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/coder/websocket"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
)

// projectBench is an editor that lends projects through serve to a fake Hermes, whose model repeats one call.
type projectBench struct {
	*testenv.Program
	env *testenv.Env

	tool   string
	args   map[string]any
	rounds []time.Time // when each of the model's rounds began
	result string      // of the last call
}

var projectToken = regexp.MustCompile(`bzp_\w+`)

func (p *projectBench) script(prompt hermestest.Prompt) hermestest.Reply {
	if p.rounds = append(p.rounds, time.Now()); len(p.rounds) == cap(p.rounds) {
		p.result = prompt.ToolResults[len(prompt.ToolResults)-1]
		return hermestest.Say("done")
	}
	return projectCall(prompt, p.tool, p.args)
}

// projectCall is a model's use of one of the project's tools, with the token from its instructions.
func projectCall(prompt hermestest.Prompt, tool string, args map[string]any) hermestest.Reply {
	all := map[string]any{"token": projectToken.FindString(prompt.System)}
	maps.Copy(all, args)
	return hermestest.Reply{Calls: []hermestest.Call{{Name: "mcp__buzz__" + tool, Args: all}}}
}

// withLink returns an environment whose commands lend their projects to Hermes through serve.
func withLink(b *testenv.Program, script hermestest.Script) *testenv.Env {
	server := &hermestest.MCPServer{Token: testenv.MCPToken}
	env := testenv.New(b, testenv.Options{Hermes: hermestest.Options{Script: script, Unrecorded: true, MCP: server}})
	address := "http://" + env.Serve().Address
	server.URL, env.Vars["BUZZ_HERMES_SERVE_URL"] = address+"/mcp", address
	delete(env.Vars, "BUZZ_HERMES_LISTEN")
	return env
}

// call returns the median time of a call in a project, from one round of the model to the next. Its result must have want.
func (p *projectBench) call(dir string, times int, want, tool string, args map[string]any) float64 {
	p.tool, p.args, p.rounds = tool, args, make([]time.Time, 0, times+1)
	editor := p.env.StartACP(p.env.Command("acp"))
	defer editor.Close()
	mustSucceed(editor.InitEditor(p.Context()))
	var session struct{ SessionID string }
	mustSucceed(editor.Call(p.Context(), "session/new", map[string]string{"cwd": dir}, &session))
	check.Must(editor.Prompt(p.Context(), session.SessionID, "go"))
	check.Contains(p, p.result, want)
	var took []float64
	for i := range times {
		took = append(took, millis(p.rounds[i+1].Sub(p.rounds[i])))
	}
	return median(took)
}

// project times a call over the link, and a search beside ripgrep.
func project(b *testenv.Program) {
	const calls, target = 60, 5
	p := &projectBench{Program: b}
	p.env = withLink(b, p.script)

	dir := filepath.Dir(p.env.WriteFile("project/small.go", strings.Repeat("var a = 1\n", 300)))
	p.env.WriteFile("project/large.go", strings.Repeat("var a = 1\n", 3000))
	// A call with no loan ends at serve, so it has all that Hermes and MCP cost.
	floor := p.call(dir, calls, "no project is open", "project_read", map[string]any{"path": "small.go", "token": "none"}) + socketRoundTrip(b)
	for _, file := range []struct{ name, size string }{{"small.go", "3 KB"}, {"large.go", "30 KB"}} {
		ours := p.call(dir, calls, "var a = 1", "project_read", map[string]any{"path": file.name})
		row("An editor's tool call over the link: reading "+file.size, fmt.Sprintf("%.1f ms", ours), fmt.Sprintf("%.1f ms", floor),
			fmt.Sprintf("%+.1f ms", ours-floor), "+5 ms", yes(ours-floor < target))
	}
	p.search()
}

// socketRoundTrip returns the time of a bare round trip on a WebSocket.
func socketRoundTrip(b *testenv.Program) float64 {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		<-check.Must(websocket.Accept(w, r, nil)).CloseRead(r.Context()).Done()
	}))
	defer server.Close()
	conn, _, err := websocket.Dial(b.Context(), server.URL, nil) //nolint:bodyclose // Dial does
	mustSucceed(err)
	defer conn.CloseNow() //nolint:errcheck // nothing is left to send
	conn.CloseRead(b.Context())
	var took []float64
	for range 100 {
		took = append(took, timed(func() { mustSucceed(conn.Ping(b.Context())) }))
	}
	return median(took)
}

// searchPatterns have few matches, so both programs read the whole project. The last two have no plain text.
var searchPatterns = []string{`func NewStreamableHTTPHandler`, `func \w+HTTPHandler\(`, `[q-z]{30}[0-9]{9}`, `[A-Z][a-z][0-9][A-Z]\s[a-z][0-9]\s[A-Z][0-9]`}

// search takes Go's module cache for a large project.
func (p *projectBench) search() {
	const runs, target = 3, 3
	ripgrep, err := exec.LookPath("rg")
	if err != nil {
		notMeasured("A search, against ripgrep", "`rg` is not on the `PATH`")
		return
	}
	dir := strings.TrimSpace(string(check.Must(exec.CommandContext(p.Context(), "go", "env", "GOMODCACHE").Output())))
	rg := func(args ...string) []byte {
		cmd := exec.CommandContext(p.Context(), ripgrep, append([]string{"--hidden", "--no-require-git"}, append(args, dir)...)...)
		out, err := cmd.Output()
		if cmd.ProcessState.ExitCode() != 1 { // which says that nothing matches
			mustSucceed(err)
		}
		return out
	}
	files := bytes.Count(rg("--files"), []byte("\n"))
	for _, pattern := range searchPatterns {
		var theirs []float64
		var found []byte
		for range runs {
			theirs = append(theirs, timed(func() { found = rg("--line-number", pattern) }))
		}
		want := "Nothing matches."
		if file, _, matches := strings.Cut(string(found), ":"); matches {
			want = strings.TrimPrefix(file, dir+"/")
		}
		ours, peer := p.call(dir, runs, want, "project_search", map[string]any{"query": pattern}), median(theirs)
		row(fmt.Sprintf("Searching %d files for `%s`, against ripgrep", files, pattern), fmt.Sprintf("%.0f ms", ours), fmt.Sprintf("%.0f ms", peer),
			fmt.Sprintf("%.1f×", ours/peer), "under 3×", yes(ours/peer < target))
	}
}

package acp_test

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	sdk "github.com/coder/acp-go-sdk"
	"github.com/tidwall/gjson"

	"buzz-hermes-acp/acp"
	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/tools"
	"buzz-hermes-acp/tools/project"
)

func choose(option string) object {
	return object{"outcome": object{"outcome": "selected", "optionId": option}}
}

func TestEditorIsToldOnceWhereToolsRunAndItsFilesReachHermes(t *testing.T) {
	for name, c := range map[string]struct{ hello, kind, answers string }{
		"as a notice":                {`"clientCapabilities":{"session":{"notices":{}}}`, "notice", `^pongpong$`},
		"as a thought, for a script": {`"clientCapabilities":{}`, "agent_thought_chunk", `^pongpong$`},
		"in the message":             {`"clientCapabilities":{"fs":{"readTextFile":true}}`, "agent_message_chunk", `^(\*\*Warning:\*\* .*\n\n){2}pongpong$`},
		"as a thought, for acpx":     {`"clientInfo":{"name":"acpx","version":"1"},"clientCapabilities":{"fs":{"readTextFile":true}}`, "agent_thought_chunk", `^pongpong$`},
	} {
		t.Run(name, func(t *testing.T) {
			env := newBuzzEnv(t, hermestest.Options{})
			env.opts.RemoteTools, env.opts.Projects = true, &project.Route{}
			env.opts.StartMCP = func([]tools.Server) (runtime.Toolbox, func()) { panic("started") }
			p := connect(t, env.opts)
			p.call("initialize", `{"protocolVersion":1,`+c.hello+`}`)
			id := p.call("session/new", `{"cwd":"/no/such/place","mcpServers":[{"name":"files","command":"/bin/mcp"}]}`).Get("sessionId").Str
			p.call("session/prompt", object{"sessionId": id, "prompt": []object{
				{"type": "text", "text": "Review "},
				{"type": "resource", "resource": object{"uri": "file:///home/ann/a.md", "text": "```\nunsaved draft"}},
				{"type": "text", "text": " please"},
				{"type": "image", "mimeType": "image/png", "data": "iVBORw0KGgo="},
			}})
			p.say(id, "thanks")
			later := connect(t, env.opts)
			later.call("session/resume", object{"sessionId": id})
			later.say(id, "one more")

			first := env.hermes.Prompts()[0]
			check.Contains(t, first.Input, "Review file:///home/ann/a.md please", "````\n```\nunsaved draft\n````")
			check.Equal(t, "images", first.Images, []string{"data:image/png;base64,iVBORw0KGgo="})
			check.Matches(t, p.Text(id), c.answers)
			check.Contains(t, string(p.await(c.kind).Raw), "MCP servers are not used")
			for _, hint := range []string{"The project at /no/such/place is out of reach", "MCP servers are not used: files"} {
				check.Equal(t, hint, strings.Count(p.transcript()+later.transcript(), hint), 1)
			}
			check.Equal(t, "relay calls", env.relay.Calls(), 0)
		})
	}
}

func TestSessionsInterleaveCloseTheirToolsAndSurviveARestart(t *testing.T) {
	hermes, backend := startHermes(t, hermestest.Options{Script: shellThenSay})
	dir := t.TempDir()
	p, slow := connectEditor(t, newOptions(t, backend, dir))
	quick := p.open("")
	sleeping := p.StartPrompt(slow, "sleep 60")
	p.await("tool_call")
	p.say(quick, "echo hello")
	check.NoError(t, p.Cancel(slow))
	p.awaitStop(sleeping, "cancelled")
	last := map[string]string{}
	for _, u := range p.Updates() {
		if u.ToolID != "" {
			last[u.Session] = u.Status
		}
	}
	check.Equal(t, "tool calls", last, map[string]string{slow: "failed", quick: "completed"})
	check.Lacks(t, p.Text(slow), "hello")
	check.NoError(t, p.Close())

	p = connect(t, newOptions(t, backend, dir))
	check.NoError(t, p.InitEditor(p.ctx))
	check.Contains(t, p.call("session/list", "{}").Get("sessions.#.title").Raw, "sleep 60", "echo hello")
	check.Equal(t, "in another directory", p.call("session/list", `{"cwd":"/elsewhere"}`).Get("sessions").Raw, "[]")
	p.call("session/load", object{"sessionId": quick, "cwd": "/", "mcpServers": []object{}})
	check.Equal(t, "replayed prompt", p.await("user_message_chunk").Text, "echo hello")
	check.Contains(t, string(p.await("tool_call").Raw), `"status":"completed"`, `"rawInput":{"command":"echo hello"}`)
	check.Contains(t, p.Text(quick), "It said", "hello")
	p.say(quick, "echo again")
	check.Contains(t, fmt.Sprint(hermes.Runs()[2].History), "echo hello")

	p.call("session/delete", object{"sessionId": quick})
	check.Equal(t, "titles", p.call("session/list", "{}").Get("sessions.#.title").Raw, `["sleep 60"]`)
	wantRPCError(t, p.Call(p.ctx, "session/load", object{"sessionId": quick}, nil), -32002, quick)
}

func TestUnpromptedSessionResumesInAnotherProcess(t *testing.T) {
	hermes, backend := startHermes(t, hermestest.Options{})
	dir := t.TempDir()
	p := connect(t, newOptions(t, backend, dir))
	closed, left := p.open("Be brief."), p.open("Be kind.")
	p.call("session/set_model", object{"sessionId": closed, "modelId": "fast"})
	p.call("session/close", object{"sessionId": closed})
	check.NoError(t, p.Close())

	p = connect(t, newOptions(t, backend, dir))
	check.Equal(t, "model", p.call("session/resume", object{"sessionId": closed}).Get("models.currentModelId").Str, "fast")
	p.call("session/resume", object{"sessionId": left, "systemPrompt": "Be blunt."})
	p.say(closed, "hi")
	p.say(left, "hi")
	check.Contains(t, hermes.Runs()[0].Instructions, "Be brief.")
	check.Contains(t, hermes.Runs()[1].Instructions, "Be blunt.")
}

func TestEveryFormOfSystemPromptIsHonoured(t *testing.T) {
	hermes, backend := startHermes(t, hermestest.Options{})
	p := connect(t, newOptions(t, backend, t.TempDir()))
	for i, params := range []string{
		`{"systemPrompt":"Be brief."}`, `{"systemPrompt":{"mode":"append","content":[{"type":"text","text":"Be brief."}]}}`,
		`{"_meta":{"systemPrompt":"Be brief."}}`, `{"systemPrompt":null,"_meta":{"systemPrompt":{"append":"Be brief."}}}`,
	} {
		p.say(p.call("session/new", params).Get("sessionId").Str, "hi")
		check.Contains(t, hermes.Runs()[i].Instructions, "Be brief.")
	}
}

func TestCommandRunsOnlyIfAllowed(t *testing.T) {
	const command = "cat notes | sh; echo '```'"
	for name, c := range map[string]struct {
		answer func(p *testClient, id string) any
		stop   string
		runs   int
	}{
		"allowed":        {func(*testClient, string) any { return choose("allow_once") }, "end_turn", 1},
		"denied":         {func(*testClient, string) any { return choose("deny") }, "end_turn", 0},
		"unknown option": {func(*testClient, string) any { return choose("allow_always") }, "end_turn", 0},
		"dismissed":      {func(*testClient, string) any { return object{"outcome": object{"outcome": "cancelled"}} }, "end_turn", 0},
		"error":          {func(*testClient, string) any { return sdk.NewInternalError(nil) }, "end_turn", 0},
		"disconnected":   {func(p *testClient, _ string) any { return p.Close() }, "end_turn", 0},
		"cancelled":      {func(p *testClient, id string) any { _ = p.Cancel(id); return choose("allow_once") }, "cancelled", 0},
	} {
		t.Run(name, func(t *testing.T) {
			hermes, backend := startHermes(t, hermestest.Options{Script: shellThenSay})
			p, id := connectEditor(t, newOptions(t, backend, t.TempDir()))
			asked := make(chan gjson.Result, 1)
			p.OnRequest(func(_ string, params json.RawMessage) any {
				asked <- gjson.ParseBytes(params)
				return c.answer(p, id)
			})
			p.awaitStop(p.StartPrompt(id, command), c.stop)
			request := receive(t, asked)
			check.Equal(t, "commands run", len(hermes.Executed()), c.runs)
			check.Equal(t, "title", request.Get("toolCall.title").Str, command)
			check.Equal(t, "call", request.Get("toolCall.toolCallId").Str, p.await("tool_call").ToolID)
			check.Equal(t, "choices", request.Get("options.#.kind").Raw, `["allow_once","reject_once"]`)
		})
	}
}

func TestVoidPermissionRequestIsWithdrawn(t *testing.T) {
	allowed := make(chan bool, 1)
	p, id := connectEditor(t, newOptions(t, stubBackend{run: func(ctx context.Context, _ runtime.Request, obs runtime.Observer) (runtime.Result, error) {
		ctx, cancel := context.WithTimeoutCause(ctx, 300*time.Millisecond, runtime.Failf(nil, "Time ran out."))
		defer cancel()
		allowed <- obs.Approve(ctx, runtime.Approval{Command: "rm -r x"})
		return runtime.Result{Answer: "done"}, nil
	}}, t.TempDir()))
	p.OnRequest(func(string, json.RawMessage) any { <-p.served; return nil })
	p.say(id, "clean up")
	check.Equal(t, "allowed", receive(t, allowed), false)
	check.Equal(t, "text", p.Text(id), "The command was not approved. Time ran out.")
	check.Equal(t, "the call that stood for it", p.await("tool_call_update").Status, "failed")
	check.Eventually(t, "the withdrawal", func() bool { return strings.Contains(p.transcript(), "$/cancel_request") })
}

func TestLinkedFileIsReadThroughTheClientOrReported(t *testing.T) {
	for name, c := range map[string]struct {
		reads       bool
		uri         string
		input, hint string
	}{
		"read":        {true, "file:///home/ann/my%20notes.txt#L1:2", "text of /home/ann/my notes.txt", ""},
		"on Windows":  {true, "file:///C:/notes.txt", "text of C:/notes.txt", ""},
		"on a share":  {true, "file://nas/notes.txt", "text of //nas/notes.txt", ""},
		"missing":     {true, "file:///missing", "You cannot see", "file does not exist"},
		"too large":   {true, "file:///huge", "You cannot see", "longer than the limit"},
		"not allowed": {false, "file:///a.txt", "You cannot see", "The server cannot see `file:///a.txt`"},
		"on the web":  {true, "https://example.com/a", "read https://example.com/a", ""},
	} {
		t.Run(name, func(t *testing.T) {
			p := connect(t, newOptions(t, echoBackend(nil), t.TempDir()))
			p.OnRequest(func(_ string, params json.RawMessage) any {
				switch path := gjson.GetBytes(params, "path").Str; path {
				case "/missing":
					return sdk.NewRequestError(-32002, "no such file", nil)
				case "/huge":
					return object{"content": strings.Repeat("x", 11<<20)}
				default:
					return object{"content": "text of " + path}
				}
			})
			p.call("initialize", object{"protocolVersion": 1, "clientCapabilities": object{"fs": object{"readTextFile": c.reads}}})
			id := p.open("")
			p.call("session/prompt", object{"sessionId": id, "prompt": []object{{"type": "text", "text": "read"}, {"type": "resource_link", "name": "f", "uri": c.uri}}})
			check.Contains(t, p.Text(id), c.input)
			if c.hint != "" {
				check.Contains(t, p.Text(id)+p.Thoughts(id), c.hint)
			}
		})
	}
}

func TestCommandsAndLocalSkillsAreAdvertisedAfterTheReply(t *testing.T) {
	p, _ := connectEditor(t, newOptions(t, stubBackend{}, t.TempDir()))
	commands := gjson.GetBytes(p.await("available_commands_update").Raw, "availableCommands")
	check.Contains(t, commands.Get("#.name").Raw, `["stop","new","model","status","jobs","skills","help"`, `"triage"`)
	check.Equal(t, "hint", commands.Get(`#(name=="model").input.hint`).Str, "name")
	check.Contains(t, string(p.Frames()[1]), `"result":{"sessionId"`)
}

func TestMCPServersServeOnlyALocalEditorAndEndWithTheSession(t *testing.T) {
	const params = `{"cwd":"/project","mcpServers":[{"name":"db","command":"/bin/db","args":["-q"],"env":[{"name":"A","value":"b"}]},{"type":"http","name":"web","url":"https://example.com"}]}`
	opts := newOptions(t, stubBackend{run: func(_ context.Context, req runtime.Request, obs runtime.Observer) (runtime.Result, error) {
		obs.Emit(runtime.Text(fmt.Sprint(req.Tools != nil)))
		return runtime.Result{Answer: "done"}, nil
	}}, t.TempDir())
	stopped := make(chan []tools.Server, 2)
	opts.StartMCP = func(servers []tools.Server) (runtime.Toolbox, func()) {
		return func(context.Context) ([]runtime.Tool, error) { return nil, nil }, func() { stopped <- servers }
	}
	hasTools := func(p *testClient) (id, answer string) {
		id = p.call("session/new", params).Get("sessionId").Str
		p.say(id, "hi")
		return id, p.Text(id)
	}
	p := connect(t, opts)
	id, answer := hasTools(p)
	check.Equal(t, "an editor has tools", answer, "true")
	check.Contains(t, p.await("agent_thought_chunk").Text, "not used: web.")
	p.call("session/close", object{"sessionId": id})
	check.Equal(t, "stopped on close", receive(t, stopped), []tools.Server{{Name: "db", Command: "/bin/db", Args: []string{"-q"}, Env: []string{"A=b"}, Dir: "/project"}})
	hasTools(p)
	check.NoError(t, p.Close())
	check.Equal(t, "stopped at the end", len(stopped), 1)

	p, _ = connectHarness(t, opts)
	_, answer = hasTools(p)
	check.Equal(t, "the harness has tools", answer, "false")
	opts.Remote = true
	_, answer = hasTools(connect(t, opts))
	check.Equal(t, "a remote client has tools", answer, "false")
}

func TestCloseCancelsTheTurnFirst(t *testing.T) {
	hanging := make(chan context.Context, 1)
	p, id := connectEditor(t, newOptions(t, echoBackend(hanging), t.TempDir()))
	prompt := p.StartPrompt(id, "hang")
	receive(t, hanging)
	p.call("session/close", object{"sessionId": id})
	check.Contains(t, p.transcript(), `"stopReason":"cancelled"`)
	p.awaitStop(prompt, "cancelled")
	_, err := p.Prompt(p.ctx, id, "hi")
	wantRPCError(t, err, -32002, "no open session")
}

func TestFullTableEvictsIdleSessionsAndTakesThemBack(t *testing.T) {
	for name, start := range map[string]func(testing.TB, acp.Options) (*testClient, string){"harness": connectHarness, "editor": connectEditor} {
		t.Run(name, func(t *testing.T) {
			hanging := make(chan context.Context, 1)
			p, busy := start(t, newOptions(t, echoBackend(hanging), t.TempDir()))
			prompt := p.StartPrompt(busy, "hang")
			run := receive(t, hanging)
			idle, other := object{"_meta": object{"sessionId": "idle"}}, p.open("")
			p.call("session/new", idle)
			wantRPCError(t, p.Call(p.ctx, "session/new", idle, nil), -32602, "already open")
			for range 1024 {
				p.open("")
			}
			p.call("session/new", idle)
			p.say(other, "back again")
			check.NoError(t, run.Err())
			check.NoError(t, p.Cancel(busy))
			p.awaitStop(prompt, "cancelled")
		})
	}
}

func TestBlobIsPassedOnIfTheModelCanReadIt(t *testing.T) {
	hermes, backend := startHermes(t, hermestest.Options{})
	p, id := connectEditor(t, newOptions(t, backend, t.TempDir()))
	blob := func(name, mime, data string) object {
		return object{"type": "resource", "resource": object{"uri": "file:///" + name, "mimeType": mime, "blob": []byte(data)}}
	}
	p.call("session/prompt", object{"sessionId": id, "prompt": []object{
		blob("a.csv", "text/csv", "1,2"), blob("b.gif", "image/gif", "GIF"), blob("c.zip", "application/zip", "PK\x00"),
		blob("d.csv", "text/csv", "\xff\xfeZ\x00\xfc\x00"), blob("e.csv", "text/csv", "city\nZ\xfcrich"),
	}})
	seen := hermes.Prompts()[0]
	check.Contains(t, seen.Input, "```\n1,2\n```", "You cannot see `file:///c.zip`", "```\nZü\n```", "`file:///e.csv`, which is on the user's own machine: line 2 is not UTF-8")
	check.Equal(t, "images", seen.Images, []string{"data:image/gif;base64,R0lG"})
	check.Contains(t, p.await("agent_thought_chunk").Text, "c.zip`: it is not text (if it is UTF-16")
}

func TestPlainTextSteersAnEditorsTurn(t *testing.T) {
	script, gate := gatedScript()
	hermes, backend := startHermes(t, hermestest.Options{Generation: hermestest.Modern, Script: script})
	p, id := connectEditor(t, newOptions(t, backend, t.TempDir()))
	prompt := p.StartPrompt(id, "check memory")
	check.Eventually(t, "the run to take a steer", func() bool { return p.Steer(p.ctx, id, "and disk") == nil })
	wantRPCError(t, p.Steer(p.ctx, id, "/stop"), -32000, "plain text")
	close(gate)
	p.awaitStop(prompt, "end_turn")
	check.Equal(t, "steers", hermes.Runs()[0].Steers, []string{"and disk"})
}

package hermes

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/openai/openai-go/v3/packages/ssestream"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/llmapi"
	"buzz-hermes-acp/runtime/llmapi/llmtest"
	"buzz-hermes-acp/runtime/retry"
	"buzz-hermes-acp/runtime/textutil"
)

// capturesVariable names a directory of responses recorded from a real Hermes. A .sse file is the body
// of a stream. A .json file is one [capturedExchange], or a list of them.
const capturesVariable = "HERMES_WIRE_FIXTURES"

// What several captures have in common.
const (
	capturedHello    = `"Hello" " from" " the model." `
	capturedPreamble = `"Running it." `
	capturedFinish   = `"\n\nTool" " finished." completed("Tool finished." 200/20)`
	unusedRoute      = "a route that we do not use"
)

// wantCaptures has, for each capture, what we must read from it. The format is that of
// [readRunStream] or [readExchange].
var wantCaptures = map[string][]string{
	"runs-text.sse":           {capturedHello + `completed("Hello from the model." 100/10)`},
	"runs-keepalive.sse":      {capturedHello + `completed("Hello from the model." 100/10)`},
	"runs-length.sse":         {capturedHello + capturedHello + `completed("Hello from the model.Hello from the model." 100/10)`},
	"runs-tool.sse":           {capturedPreamble + `start(terminal: echo hello-from-tool) done(terminal) ` + capturedFinish},
	"runs-tool-error.sse":     {capturedPreamble + `start(terminal: ls no-such-file) failed(terminal) ` + capturedFinish},
	"runs-mcp-tool.sse":       {capturedPreamble + `start(mcp__lab__echo: hi) done(mcp__lab__echo) ` + capturedFinish},
	"runs-todo.sse":           {capturedPreamble + `start(todo: planning 2 task(s)) done(todo) ` + capturedFinish},
	"runs-parallel-tools.sse": {capturedPreamble + `start(read_file: a.txt) start(read_file: b.txt) done(read_file) done(read_file) ` + capturedFinish},
	"runs-two-tools.sse": {capturedHello + `start(terminal: echo hello-from-tool) done(terminal) "\n\nHello" " from" " the model." ` +
		`start(terminal: sleep 2) done(terminal) "\n\nHello" " from" " the model." completed("Hello from the model." 300/30)`},
	"runs-approval-once.sse": {capturedPreamble + `start(terminal: rm -rf ./scratch-a) ` +
		`ask("rm -rf ./scratch-a": recursive delete) resolved(1) done(terminal) ` + capturedFinish},
	"runs-approval-deny.sse": {capturedPreamble + `start(terminal: rm -rf ./scratch-d) ` +
		`ask("rm -rf ./scratch-d": recursive delete) resolved(1) failed(terminal) ` + capturedFinish},
	"runs-approval-timeout.sse": {capturedPreamble + `start(terminal: rm -rf ./scratch-t) ` +
		`ask("rm -rf ./scratch-t": recursive delete) failed(terminal) ` + capturedFinish},
	"runs-approval-stop.sse": {capturedPreamble + `start(terminal: rm -rf ./scratch-p) ` +
		`ask("rm -rf ./scratch-p": recursive delete) failed(terminal) cancelled()`},
	"runs-execute-code.sse": {capturedPreamble + `start(execute_code: print(6*7)) ` +
		`ask("execute_code <<'PY'\nprint(6*7)\nPY": execute_code script execution…) resolved(1) done(execute_code) ` + capturedFinish},
	"runs-stop-text.sse":        {`"w0 " "w1 " "w2 " cancelled()`},
	"runs-gateway-shutdown.sse": {`"w0 " "w1 " "w2 " cancelled()`},
	"runs-stop-tool.sse":        {capturedPreamble + `start(terminal: sleep 6 + 1 command) failed(terminal) cancelled()`},
	"runs-provider-401.sse":     {`failed(HTTP 401: scripted provider failure 401)`},
	"runs-provider-500.sse":     {`failed(HTTP 500: scripted provider failure 500)`},

	// The streams of other endpoints hold nothing that we could mistake for an event of a run.
	"chat-text.sse":                   {"no run events"},
	"chat-keepalive.sse":              {"no run events"},
	"chat-tool.sse":                   {"no run events"},
	"chat-dangerous.sse":              {"no run events"},
	"chat-provider-401.sse":           {"no run events"},
	"chat-provider-500.sse":           {"no run events"},
	"responses-tool.sse":              {"no run events"},
	"responses-provider-401.sse":      {"no run events"},
	"session-stream-tool.sse":         {"no run events"},
	"session-stream-dangerous.sse":    {"no run events"},
	"session-stream-provider-401.sse": {"no run events"},

	"health.json":            {"version 0.18.2"},
	"health-detailed.json":   {"version 0.18.2"},
	"capabilities.json":      {"hermes-agent: approvals=true sessions=true steering=false idempotency=false durableKeys=false modelOptions=false"},
	"models.json":            {"[{hermes-agent hermes-agent} {fast scripted-b}]"},
	"skills.json":            {"[{computer-use (elided)} {dogfood (elided)} {yuanbao (elided)}]"},
	"toolsets.json":          {unusedRoute},
	"responses-json.json":    {unusedRoute},
	"chat-json.json":         {unusedRoute},
	"chat-provider-401.json": {unusedRoute},

	"runs-lifecycle.json": {
		"started run_eda315eac14944f9977350067776e627",
		`completed("Hello from the model." 100/10) after run.completed at 1798865247.413`,
		"404 run_not_found: Run not found: [hidden]",
		"404 run_not_found: Run not found: [hidden]",
	},
	"runs-reattach.json": {
		"404 run_not_found: Run not found: [hidden]",
		"running() after  at 1798865258.038",
		`completed("w0 w1 w2 w3 w4 w5 w6 w7 w8 w9 w10 w11 w12 w13 w14 w15 w16 w17 w18 w19" 100/10) after run.completed at 1798865263.153`,
	},
	"runs-approval-calls.json": {
		"waiting_for_approval() after approval.request at 1798865254.291",
		"400 invalid_approval_choice: Invalid approval choice; expected one of: once, session, always, deny",
		"resolved(1)",
		"409 approval_not_pending: Run has no pending approval: [hidden]",
		"409 approval_not_active: Run has no active approval session: [hidden]",
	},
	"runs-stop-call.json": {"still running: true"},

	"runs-tool-messages.json": {`run-1: 85 user "@reason h1", 86 assistant "Hello from the model." thinks(Let me think.), 87 user "@tool h2", ` +
		`88 assistant "Running it." thinks(I need a tool.), 89 tool, 90 assistant "Tool finished.", ` +
		`call_11 done(terminal: echo hello-from-tool) "hello-from-tool" until 1798865249.944`},
	"chat-dangerous-messages.json": {`danger-chat: 51 user "@danger #c", 52 assistant "Running it." thinks(I need a tool.), 53 tool, ` +
		`54 assistant "Tool finished.", call_5 failed(terminal: rm -rf ./scratch-c) "" until 1798865246.163`},
	"compression-rotated.json": {
		unusedRoute,
		`20270102_045030_f66f29: 86 user "@long #t0 filler words here.…", 87 assistant "[PRIOR CONTEXT — for referenc…", 88 user "@long #t6 filler words here.…"`,
	},
	"sessions-crud.json": {
		unusedRoute,
		"409 session_exists: Session already exists: sess-1",
		"400 invalid_title: Title 'First' is already in use by session sess-1",
		unusedRoute, unusedRoute, unusedRoute, unusedRoute, unusedRoute,
		`sess-1-fork: 74 user "@text s0", 75 assistant "Hello from the model."`,
		"deleted",
	},

	"error-413.json": {"413 body_too_large: Request body too large."},
	"error-429.json": slices.Repeat([]string{"429 rate_limit_exceeded: Too many concurrent runs (max 10), retry in 1s"}, 2),
	"errors-http.json": {
		"401 invalid_api_key: Invalid API key",
		"401 invalid_api_key: Invalid API key",
		"403 : ",
		"400 : Invalid JSON in request body",
		"400 : No user message found in messages",
		"400 : Invalid session ID",
		"400 unsupported_content_type: Inline image inputs are supported, but uploaded files and document inputs are not supported on this endpoint.",
		"400 : Missing 'input' field",
		"400 : No user message found in input",
		"404 run_not_found: Run not found: run_none",
		"404 run_not_found: Run not found: run_none",
		"404 : , no such route",
		"404 session_not_found: Session not found: none",
		"404 : , no such route",
		"404 : Previous response not found: resp_none",
	},
}

func TestCapturesFromARunningHermes(t *testing.T) {
	t.Parallel()
	dir := os.Getenv(capturesVariable)
	if dir == "" {
		t.Skip(capturesVariable + " names no directory of recorded responses")
	}
	files, err := os.ReadDir(dir)
	check.NoError(t, err)
	for _, file := range files {
		if _, known := wantCaptures[file.Name()]; !known && file.Name() != "README.md" {
			t.Errorf("%s is a capture that wantCaptures does not know", file.Name())
		}
	}
	for name, want := range wantCaptures {
		t.Run(name, func(t *testing.T) {
			data, err := os.ReadFile(filepath.Join(dir, name))
			check.NoError(t, err)
			var got []string
			switch {
			case strings.HasSuffix(name, ".json"):
				for _, exchange := range parseExchanges(t, data) {
					got = append(got, readExchange(t, exchange))
				}
			default:
				got = append(got, readRunStream(t, data))
			}
			check.Equal(t, "read", got, want)
		})
	}
}

// backendAnswering returns a backend that gets the same reply to every request, without a network.
func backendAnswering(status int, body string, header ...string) *Backend {
	return New(Options{URL: "http://127.0.0.1", HTTP: &http.Client{Transport: roundTripper(func(req *http.Request) (*http.Response, error) {
		w := httptest.NewRecorder()
		llmtest.Respond(status, body, header...)(w, req)
		return w.Result(), nil
	})}})
}

// readRunStream describes each event of a run as the wire types have it.
func readRunStream(t *testing.T, data []byte) string {
	var parts []string
	add := func(format string, args ...any) { parts = append(parts, fmt.Sprintf(format, args...)) }
	frames, count := ssestream.NewDecoder(&http.Response{Body: io.NopCloser(bytes.NewReader(data))}), 0
	for ; frames.Next(); count++ {
		event := string(frames.Event().Data)
		switch header := decode[eventHeader](event); header.Name {
		case "", eventMessageAccepted:
		case eventDelta:
			add("%q", header.Delta)
		case eventToolStarted:
			e := decode[toolEvent](event)
			check.Equal(t, "time of the call", e.At, timestampOf(t, event))
			add("start(%s: %s)", e.Tool, e.Preview)
		case eventToolCompleted:
			e := decode[toolEvent](event)
			add("%s(%s)", map[bool]string{false: "done", true: "failed"}[e.Failed], e.Tool)
		case eventApprovalRequest:
			r := decode[inputRequest](event)
			check.Equal(t, "time of the request", r.At, timestampOf(t, event))
			check.Equal(t, "has an id, or is a question", r.id() != "" || r.isQuestion(), false)
			add("ask(%q: %s)", r.Command, textutil.Shorten(r.Description, 30))
		case eventApprovalResponded:
			add("resolved(%d)", decode[resolution](event).Resolved)
		default:
			end := newFollower(t.Context(), New(Options{}).newExecution(t.Context(), runtime.Request{}, &recorder{})).handle(event)
			if end == nil {
				t.Fatalf("unknown event: %s", event)
			}
			add("%s", describeStatus(*end))
		}
	}
	if count == 0 {
		t.Error("the stream has no frames")
	}
	return cmp.Or(strings.Join(parts, " "), "no run events")
}

// timestampOf reads an event's time with the standard library, to compare ours with.
func timestampOf(t *testing.T, event string) float64 {
	var fields struct{ Timestamp float64 }
	check.NoError(t, json.Unmarshal([]byte(event), &fields))
	return fields.Timestamp
}

func describeStatus(s runStatus) string {
	if s.State == stateCompleted {
		return fmt.Sprintf("completed(%q %d/%d)", s.Output.text, s.Usage.Input, s.Usage.Output)
	}
	return fmt.Sprintf("%s(%s)", s.State, s.Error)
}

type capturedExchange struct {
	Request struct{ Method, Path string }
	Status  int
	Headers map[string]string
	Body    json.RawMessage // a string if the body was not JSON
}

func parseExchanges(t *testing.T, data []byte) (exchanges []capturedExchange) {
	if !bytes.HasPrefix(data, []byte("[")) {
		data = slices.Concat([]byte("["), data, []byte("]"))
	}
	check.NoError(t, json.Unmarshal(data, &exchanges))
	return exchanges
}

// readExchange gives the captured reply to the code that reads its route, and describes the outcome.
func readExchange(t *testing.T, x capturedExchange) string {
	var body string
	if json.Unmarshal(x.Body, &body) != nil {
		body = string(x.Body)
	}
	var header []string
	for name, value := range x.Headers {
		header = append(header, name, value)
	}
	b, ctx := backendAnswering(x.Status, body, header...), t.Context()
	if x.Status >= http.StatusBadRequest {
		return describeError(t, b.client.send(ctx, x.Request.Method, "any", nil))
	}
	is := func(pattern string) bool {
		return regexp.MustCompile("^" + pattern + "$").MatchString(x.Request.Method + " " + x.Request.Path)
	}
	describe := func(err error, format string, args ...any) string {
		check.NoError(t, err)
		return fmt.Sprintf(format, args...)
	}
	switch {
	case is("GET /health.*"):
		health, err := b.client.health(ctx)
		return describe(err, "version %s", health.Version)
	case is("GET /v1/capabilities"):
		c, err := b.capabilities(ctx)
		return describe(err, "%s: approvals=%t sessions=%t steering=%t idempotency=%t durableKeys=%t modelOptions=%t",
			c.defaultModel, c.approvals, c.sessions, c.steering, c.idempotency, c.durableKeys, c.modelOptions)
	case is("GET /v1/models"):
		models, err := get[modelsReply](ctx, b.client, "models")
		return describe(err, "%v", models.Data)
	case is("GET /v1/skills"):
		skills, err := b.Skills(ctx)
		return describe(err, "%v", skills)
	case is("POST /v1/runs"):
		reply, err := b.client.startRun(ctx, []byte("{}"), nil, retry.Policy{})
		check.Equal(t, "replayed", reply.Replayed, false)
		return describe(err, "started %s", reply.Run)
	case is(`GET /v1/runs/\w+`):
		s, err := b.client.status(ctx, "run")
		return describe(err, "%s after %s at %.3f", describeStatus(s), s.LastEvent, s.UpdatedAt)
	case is(`POST /v1/runs/\w+/approval`):
		reply, err := call[resolution](ctx, b.client, http.MethodPost, "any", nil)
		return describe(err, "resolved(%d)", reply.Resolved)
	case is(`POST /v1/runs/\w+/stop`):
		running, err := b.client.requestStop(ctx, "run")
		return describe(err, "still running: %t", running)
	case is("GET /api/sessions/.*/messages"):
		past, err := b.client.transcript(ctx, "session", nil)
		return describe(err, "%s: %s", past.session, describeRows(past.rows))
	case is("DELETE /api/sessions/.*"):
		return describe(b.client.send(ctx, http.MethodDelete, "any", nil), "deleted")
	}
	return unusedRoute
}

func describeError(t *testing.T, err error) string {
	e, ok := errors.AsType[*llmapi.StatusError](err)
	if !ok {
		t.Fatalf("got %v, want an HTTP error", err)
	}
	text := fmt.Sprintf("%d %s: %s", e.Status, e.Code, e.Message)
	if retry.After(err) > 0 {
		text += fmt.Sprint(", retry in ", retry.After(err))
	}
	if isMissingRoute(err) {
		text += ", no such route"
	}
	return text
}

// describeRows describes each row, and then each call with its result.
func describeRows(rows []row) string {
	var parts []string
	for _, r := range rows {
		text := fmt.Sprintf("%s %s", r.ID, r.Role)
		if r.Role != roleTool {
			text += fmt.Sprintf(" %q", textutil.Shorten(r.text(), 30))
		}
		if r.reasoning() != "" {
			text += " thinks(" + r.reasoning() + ")"
		}
		parts = append(parts, text)
	}
	for _, c := range indexCalls(rows) {
		event := c.finalEvent(c.id)
		status := map[runtime.Status]string{runtime.Done: "done", runtime.Failed: "failed"}[event.Status]
		parts = append(parts, fmt.Sprintf("%s %s(%s) %q until %.3f", event.ID, status, event.Title, event.Output, c.roundEndedAt))
	}
	return strings.Join(parts, ", ")
}

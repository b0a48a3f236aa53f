package acp_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/tidwall/gjson"

	"buzz-hermes-acp/acp"
	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/store"
)

const handshake = `{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":2}}
{"jsonrpc":"2.0","id":1,"method":"session/new","params":{"_meta":{"sessionId":"s"}}}
`

func promptLine(id int, text string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":"session/prompt","params":{"sessionId":"s","prompt":[{"type":"text","text":%q}]}}`+"\n", id, text)
}

// outcomes returns each reply as its id and its stop reason, its error code or "ok".
func outcomes(replies []gjson.Result) string {
	var all []string
	for _, r := range replies {
		outcome := r.Get("result.stopReason").Str + r.Get("error.code").Raw
		if outcome == "" {
			outcome = "ok"
		}
		all = append(all, r.Get("id").Raw+":"+outcome)
	}
	return strings.Join(all, " ")
}

func TestPipedScriptIsAnsweredWholeAndInOrder(t *testing.T) {
	var inputs []string
	opts := newOptions(t, stubBackend{run: func(_ context.Context, req runtime.Request, _ runtime.Observer) (runtime.Result, error) {
		inputs = append(inputs, req.Model+" "+req.Input.Text)
		return runtime.Result{Answer: "done"}, nil
	}}, t.TempDir())
	script := handshake + `{"jsonrpc":"2.0","id":2,"method":"session/set_model","params":{"sessionId":"s","modelId":"wise"}}` + "\n" +
		promptLine(3, "/model fast") + promptLine(4, "one") + promptLine(5, "two") + strings.TrimSpace(promptLine(6, "three"))
	for range 30 {
		inputs = nil
		check.Equal(t, "replies", outcomes(runScript(t, opts, script)), "0:ok 1:ok 2:ok 3:end_turn 4:end_turn 5:end_turn 6:end_turn")
		check.Equal(t, "turns", inputs, []string{"fast one", "fast two", "fast three"})
	}
}

func TestCancelRightBehindPromptsEndsThemAll(t *testing.T) {
	opts := newOptions(t, echoBackend(nil), t.TempDir())
	cancel := `{"jsonrpc":"2.0","method":"session/cancel","params":{"sessionId":"s"}}` + "\n"
	for range 50 {
		got := outcomes(runScript(t, opts, handshake+promptLine(2, "hang")+promptLine(3, "hang")+cancel+promptLine(4, "next")))
		check.Equal(t, "replies", got, "0:ok 1:ok 2:cancelled 3:cancelled 4:end_turn")
	}
}

func TestCancelRequestEndsOnlyItsPrompt(t *testing.T) {
	cancel := `{"jsonrpc":"2.0","method":"$/cancel_request","params":{"requestId":2}}` + "\n"
	got := outcomes(runScript(t, newOptions(t, echoBackend(nil), t.TempDir()), handshake+promptLine(2, "hang")+promptLine(3, "next")+cancel))
	check.Equal(t, "replies", got, "0:ok 1:ok 2:cancelled 3:end_turn")
}

func TestCommandsDoNotWaitForAnUnfinishedPrompt(t *testing.T) {
	got := outcomes(runScript(t, newOptions(t, echoBackend(nil), t.TempDir()), handshake+promptLine(2, "hang")+promptLine(3, "hang")+promptLine(4, "/help")+promptLine(5, "/stop")))
	check.Contains(t, got, "1:ok 4:end_turn", "5:end_turn", "2:cancelled", "3:cancelled")
}

func TestBadLineIsAnsweredAndTheNextIsServed(t *testing.T) {
	const ping = `"method":"authenticate"`
	huge := strings.Repeat("x", 11<<20)
	for name, c := range map[string]struct{ line, want string }{
		"not JSON":          {`{"secret`, "null:-32700"},
		"two messages":      {`{} {}`, "null:-32700"},
		"not UTF-8":         {`{"jsonrpc":"2.0","id":7,` + ping + `,"params":{"a":"caf` + "\xe9" + `"}}`, "7:-32700"},
		"batch":             {`[{"jsonrpc":"2.0","id":7,` + ping + `}]`, "null:-32600"},
		"not an object":     {`7`, "null:-32600"},
		"no version":        {`{"id":"a",` + ping + `}`, `"a":-32600`},
		"no method":         {`{"jsonrpc":"2.0","id":7}`, "7:-32600"},
		"method not text":   {`{"jsonrpc":"2.0","id":7,"method":1}`, "7:-32600"},
		"null id":           {`{"jsonrpc":"2.0","id":null,` + ping + `}`, "null:-32600"},
		"object id":         {`{"jsonrpc":"2.0","id":{},` + ping + `}`, "null:-32600"},
		"oversize":          {`{"jsonrpc":"2.0","id":7,` + ping + `,"params":"` + huge + `"}`, "7:-32600"},
		"oversize, id last": {`{"jsonrpc":"2.0",` + ping + `,"params":{"id":1,"a":"` + huge + `"},"id":7}`, "7:-32600"},
		"unknown method":    {`{"jsonrpc":"2.0","id":7,"method":"nope"}`, "7:-32601"},
		"wrong params":      {`{"jsonrpc":"2.0","id":7,"method":"session/new","params":{"cwd":1}}`, "7:-32602"},
		"BOM and CRLF":      {"\uFEFF" + `{"jsonrpc":"2.0","id":7,` + ping + "}\r", "7:ok"},
		"blank":             {" \r", ""},
		"stray response":    {`{"jsonrpc":"2.0","id":7,"result":{}}`, ""},
		"error for nothing": {`{"jsonrpc":"2.0","id":null,"error":{"code":1,"message":""}}`, ""},
		"prompt with no id": {`{"jsonrpc":"2.0","method":"session/prompt","params":{}}`, ""},
		"flood":             {strings.Repeat(`{"jsonrpc":"2.0","method":"_noise"}`+"\n", 3000), ""},
	} {
		t.Run(name, func(t *testing.T) {
			var log buffer
			opts := newOptions(t, stubBackend{}, t.TempDir())
			opts.Log = slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug}))
			got := outcomes(runScript(t, opts, c.line+"\n"+`{"jsonrpc":"2.0","id":8,`+ping+`}`))
			check.Equal(t, "replies", got, strings.TrimSpace(c.want+" 8:ok"))
			check.Equal(t, "log", log.String(), "")
		})
	}
}

// Every line must be answered, ignored or handed to the SDK in a form that it dispatches, or all
// the lines behind it would wait for ever.
func FuzzNoLineStallsTheConnection(f *testing.F) {
	for _, seed := range []string{
		handshake + promptLine(2, "hi"), `{"jsonrpc":"2.0","id":1,"ID":null,"method":"x"}`, `{"jsonrpc":"2.0","id":1e999999,"method":"x"}`,
		`{"jsonrpc":"2.0","id":1,"method":"$/cancel_request"}`, `{"jsonrpc":"2.0","method":"$/cancel_request","params":[]}`,
		`{"jsonrpc":"2.0","id":1,"method":"x","error":5}`, `{"id":1,"result":1}`, "null", "\uFEFF\u00a0{}",
	} {
		f.Add(seed)
	}
	opts := newOptions(f, stubBackend{run: func(context.Context, runtime.Request, runtime.Observer) (runtime.Result, error) {
		return runtime.Result{Answer: "done"}, nil
	}}, f.TempDir())
	opts.Wire = io.Discard
	f.Fuzz(func(t *testing.T, lines string) {
		defer time.AfterFunc(check.Timeout, func() { panic("stalled") }).Stop()
		got := outcomes(runScript(t, opts, lines+"\n"+`{"jsonrpc":"2.0","id":"last","method":"authenticate"}`))
		check.Contains(t, got, `"last":ok`)
	})
}

func TestPanicCostsOneRequest(t *testing.T) {
	env := newBuzzEnv(t, hermestest.Options{})
	env.opts.Buzz = buzzFunc(func() error { panic("in a turn") })
	env.opts.OnHarness = func() { panic("in a handler") }
	p := connect(t, env.opts)
	wantRPCError(t, p.InitHarness(p.ctx), -32603, "internal error")
	id := p.open("")
	_, err := p.Prompt(p.ctx, id, blocks(env.mention("ping"))...)
	wantRPCError(t, err, -32603, "internal error")
	p.say(id, "ping")
}

func TestBlockedOutputHoldsUpNeitherTheTurnNorItsCancel(t *testing.T) {
	const deltas = 100_000
	said, stopped := make(chan struct{}), make(chan struct{})
	p, id := connectEditor(t, newOptions(t, stubBackend{run: func(ctx context.Context, _ runtime.Request, obs runtime.Observer) (runtime.Result, error) {
		for range deltas {
			obs.Emit(runtime.Text("né"))
		}
		close(said)
		<-ctx.Done()
		close(stopped)
		return runtime.Result{Stop: runtime.Cancelled}, nil
	}}, t.TempDir()))
	p.output.Lock()
	prompt := p.StartPrompt(id, "talk")
	receive(t, said)
	p.Start("session/list", nil)
	check.NoError(t, p.Cancel(id))
	receive(t, stopped)
	p.output.Unlock()
	p.awaitStop(prompt, "cancelled")
	check.Equal(t, "text", p.Text(id), strings.Repeat("né", deltas))
	check.Equal(t, "the deltas were merged", len(p.Frames()) < 20, true)
}

func TestUnreadOutputIsBoundedAndTheGapIsMarked(t *testing.T) {
	said := make(chan struct{})
	opts := newOptions(t, nil, t.TempDir())
	db := store.New(t.TempDir())
	defer db.Close()
	opts.Runtime = runtime.New(runtime.Options{Store: db, Skills: testSkills(), Log: opts.Log, Backend: stubBackend{
		run: func(_ context.Context, _ runtime.Request, obs runtime.Observer) (runtime.Result, error) {
			defer close(said)
			for i := range 40 {
				obs.Emit(runtime.ToolCall{ID: fmt.Sprint(i), Status: runtime.Done, Args: []byte(`"` + strings.Repeat("x", 1<<20) + `"`)})
			}
			obs.Emit(runtime.Text("lost"))
			return runtime.Result{Answer: "done"}, nil
		}}})
	p, id := connectEditor(t, opts)
	p.output.Lock()
	prompt := p.StartPrompt(id, "work")
	receive(t, said)
	p.output.Unlock()
	p.awaitStop(prompt, "end_turn")
	check.Equal(t, "text", p.Text(id), "Some of the output is missing here, because the client was not reading it.")
	check.Equal(t, "calls", strings.Count(p.transcript(), `"status":"completed"`), 40)
}

func TestLongTextComesWholeInFramesThatTheHarnessCanRead(t *testing.T) {
	p, id := connectHarness(t, newOptions(t, echoBackend(nil), t.TempDir()))
	text := strings.Repeat("€<", 200_000)
	p.say(id, text)
	check.Equal(t, "text", p.Text(id), text)
	for _, u := range p.Updates() {
		check.Equal(t, "at most 256 KiB", len(u.Text) <= 256<<10, true)
	}
}

func TestTurnOfAnEditorEndsWithItsConnection(t *testing.T) {
	for name, c := range map[string]struct {
		remote bool
		end    func(*testClient)
		cause  error
	}{
		"output closed": {false, func(p *testClient) { p.output.Close(); p.Start("session/list", nil) }, context.Canceled},
		"remote input":  {true, func(p *testClient) { check.NoError(p.t, p.Close()) }, runtime.ErrShutdown},
		"shutdown":      {false, func(p *testClient) { p.shutdown() }, runtime.ErrShutdown},
	} {
		t.Run(name, func(t *testing.T) {
			hanging := make(chan context.Context, 1)
			opts := newOptions(t, echoBackend(hanging), t.TempDir())
			opts.Remote = c.remote
			p, id := connectEditor(t, opts)
			p.StartPrompt(id, "hang")
			run := receive(t, hanging)
			c.end(p)
			receive(t, p.served)
			check.Equal(t, "cause", context.Cause(run), c.cause)
		})
	}
}

func TestShutdownGivesUpOnABlockedOutput(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		unread, out := io.Pipe()
		defer unread.Close()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		start := time.Now()
		check.NoError(t, acp.Serve(ctx, strings.NewReader(handshake+promptLine(2, "hang")), out, newOptions(t, echoBackend(nil), t.TempDir())))
		check.Equal(t, "time taken", time.Since(start), 4*time.Second)
	})
}

func TestPromptsGetTenMinutesAfterInputEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		got := outcomes(runScript(t, newOptions(t, echoBackend(nil), t.TempDir()), handshake+promptLine(2, "hang")))
		check.Equal(t, "replies", got, "0:ok 1:ok 2:cancelled")
		check.Equal(t, "time taken", time.Since(start), 10*time.Minute)
	})
}

func TestReadErrorIsReturned(t *testing.T) {
	broken := errors.New("broken")
	err := acp.Serve(t.Context(), iotest.ErrReader(broken), io.Discard, newOptions(t, nil, t.TempDir()))
	check.ErrorIs(t, err, broken)
}

func TestWireLogHasBothSidesAndNoMCPCredential(t *testing.T) {
	var log buffer
	opts := newOptions(t, stubBackend{}, t.TempDir())
	opts.Wire = &log
	runScript(t, opts, `{"jsonrpc":"2.0","id":1,"method":"session/new","params":{"mcpServers":[`+
		`{"name":"buzz","command":"/bin/mcp","env":[{"name":"KEY","value":"s3cret-value"}]},{"name":"map","env":{"KEY":"s3cret-value"}},`+
		`{"type":"http","name":"web","url":"https://example.com/s3cret-value","headers":[{"name":"Authorization","value":"s3cret-value"}]}]}}`+"\n"+
		`{"jsonrpc":"2.0","id":2,"method":"session/new","params":{"mcpServers":[{"env":[{"value":"s3cret-value"`)
	check.Lacks(t, log.String(), "s3cret-value")
	check.Contains(t, log.String(), `"name":"KEY"`, "/bin/mcp", "Authorization")
	var from []string
	for line := range strings.Lines(log.String()) {
		check.Equal(t, "valid JSON", gjson.Valid(line), true)
		from = append(from, gjson.Get(line, "from").Str)
	}
	check.Equal(t, "senders", from, []string{"client", "agent", "agent"})
}

func BenchmarkWarmTurn(b *testing.B) {
	p, id := connectEditor(b, newOptions(b, echoBackend(nil), b.TempDir()))
	for b.Loop() {
		p.say(id, "hello")
	}
}

func BenchmarkDeltasFromHermes(b *testing.B) {
	deltas := slices.Repeat([]string{"word "}, 100_000)
	_, backend := startHermes(b, hermestest.Options{Unrecorded: true, Script: func(hermestest.Prompt) hermestest.Reply { return hermestest.Say(deltas...) }})
	p, _ := connectEditor(b, newOptions(b, backend, b.TempDir()))
	for b.Loop() {
		p.say(p.open(""), "talk")
	}
	b.ReportMetric(float64(b.N*len(deltas))/b.Elapsed().Seconds(), "deltas/s")
}

package acp_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	sdk "github.com/coder/acp-go-sdk"
	"github.com/tidwall/gjson"
	"go.uber.org/goleak"

	"buzz-hermes-acp/acp"
	"buzz-hermes-acp/acp/acptest"
	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/secret"
	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/skills"
)

const testSecret = "sk-0123456789abcdef"

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type object = map[string]any

func wantRPCError(t testing.TB, err error, code int, words string) {
	t.Helper()
	if refusal, ok := errors.AsType[*sdk.RequestError](err); !ok || refusal.Code != code || !strings.Contains(refusal.Message, words) {
		t.Errorf("got %v, want error %d with %q", err, code, words)
	}
}

func receive[T any](t testing.TB, c <-chan T) T {
	t.Helper()
	select {
	case v := <-c:
		return v
	case <-time.After(check.Timeout):
		t.Fatal("nothing was received")
		panic("unreachable")
	}
}

type buffer struct {
	mu sync.Mutex
	b  bytes.Buffer
}

func (b *buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.b.Write(p)
}

func (b *buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.b.String()
}

// stubBackend is a backend whose turns are a func.
type stubBackend struct {
	runtime.Backend
	run func(context.Context, runtime.Request, runtime.Observer) (runtime.Result, error)
}

func (s stubBackend) Run(ctx context.Context, req runtime.Request, obs runtime.Observer) (runtime.Result, error) {
	return s.run(ctx, req, obs)
}

func (stubBackend) Catalog(context.Context) (runtime.Catalog, error) {
	return runtime.Catalog{Models: []runtime.Model{{ID: "wise"}, {ID: "fast", Description: "Small"}}, Efforts: []string{"high"}}, nil
}

func (stubBackend) Skills(context.Context) ([]runtime.Skill, error) { return nil, nil }

func (stubBackend) Forget(context.Context, runtime.SessionID) error { return nil }

func (stubBackend) Transcript(context.Context, runtime.SessionID) ([]runtime.Event, error) {
	return []runtime.Event{runtime.UserText("earlier"), runtime.ToolCall{ID: "old", Name: "terminal", Status: runtime.Done}, runtime.Text("an answer")}, nil
}

// echoBackend repeats its input. For the input "hang" it sends the turn's context to hanging, and
// waits until the turn is cancelled.
func echoBackend(hanging chan<- context.Context) stubBackend {
	return stubBackend{run: func(ctx context.Context, req runtime.Request, obs runtime.Observer) (runtime.Result, error) {
		if req.Input.Text != "hang" {
			obs.Emit(runtime.Text(req.Input.Text))
			return runtime.Result{Answer: req.Input.Text}, nil
		}
		if hanging != nil {
			hanging <- ctx
		}
		<-ctx.Done()
		return runtime.Result{Stop: runtime.Cancelled}, nil
	}}
}

func startHermes(t testing.TB, opts hermestest.Options) (*hermestest.Server, runtime.Backend) {
	server := hermestest.Start(opts)
	t.Cleanup(server.Close)
	return server, backendOf(server)
}

func backendOf(server *hermestest.Server) runtime.Backend {
	return hermes.New(hermes.Options{URL: server.URL(), Key: server.Key()})
}

func filesIn(t testing.TB, dir string) (names []string) {
	entries, err := os.ReadDir(dir)
	check.NoError(t, err)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

// shellThenSay runs each input as a command, and then says what the tool returned.
func shellThenSay(p hermestest.Prompt) hermestest.Reply {
	if p.Round == 0 {
		return hermestest.Shell(p.Input)
	}
	return hermestest.Say("It said ", p.ToolResults[0])
}

func testSkills() *skills.Library { return skills.Open("testdata/skills") }

// newOptions is one process's set-up, with its state in dir.
func newOptions(t testing.TB, backend runtime.Backend, dir string) acp.Options {
	db, log := store.New(dir), slog.New(slog.DiscardHandler)
	t.Cleanup(func() { db.Close() })
	rt := runtime.New(runtime.Options{
		Backend: backend, Store: db, Skills: testSkills(), Keepalive: 20 * time.Millisecond,
		Secrets: secret.Set{}.With(testSecret), Log: log,
	})
	return acp.Options{Version: "test", Runtime: rt, Mask: rt.Mask, Log: log, Buzz: buzzFunc(func() error {
		return errors.New("BUZZ_PRIVATE_KEY is not set")
	})}
}

// buzzFunc is an [acp.Buzz] that answers everything with what the function returns.
type buzzFunc func() error

func (f buzzFunc) Answer(context.Context, acp.BuzzRequest, func(runtime.Event)) (runtime.Result, error) {
	return runtime.Result{}, f()
}

func (f buzzFunc) Steer(context.Context, acp.BuzzRequest) error { return f() }

// testClient is a client of a server in this process.
type testClient struct {
	*acptest.Client
	t        testing.TB
	ctx      context.Context
	input    io.Writer // for lines that are not well formed
	output   *pausableOutput
	shutdown context.CancelFunc
	served   chan struct{}
}

// pausableOutput is the server's output. While it is locked, the client does not read.
type pausableOutput struct {
	sync.Mutex
	*io.PipeWriter
	failed atomic.Bool // a write has returned an error
}

func (v *pausableOutput) Write(p []byte) (int, error) {
	v.Lock()
	defer v.Unlock()
	n, err := v.PipeWriter.Write(p)
	if err != nil {
		v.failed.Store(true)
	}
	return n, err
}

// connect starts a server. When the test ends, all that it sent to a version 1 client is validated.
func connect(t testing.TB, opts acp.Options) *testClient {
	ctx, cancel := context.WithTimeout(context.Background(), 2*check.Timeout)
	life, shutdown := context.WithCancel(ctx)
	in, toServer := io.Pipe()
	fromServer, out := io.Pipe()
	p := &testClient{Client: acptest.Connect(fromServer, toServer), t: t, ctx: ctx, input: toServer, output: &pausableOutput{PipeWriter: out}, shutdown: shutdown, served: make(chan struct{})}
	var sent buffer
	go func() {
		defer close(p.served)
		if err := acp.Serve(life, io.TeeReader(in, &sent), p.output, opts); err != nil {
			t.Error(err)
		}
		out.Close()
		in.Close()
	}()
	t.Cleanup(func() {
		defer cancel()
		shutdown()
		receive(t, p.served)
		check.NoError(t, p.Close())
		if !slices.ContainsFunc(p.Frames(), func(f json.RawMessage) bool { return gjson.GetBytes(f, "result.protocolVersion").Int() == 2 }) {
			published, err := version1()
			check.NoError(t, err)
			published.validate(t, sent.String(), p.Frames())
		}
	})
	return p
}

// connectEditor returns a version 1 client and its session.
func connectEditor(t testing.TB, opts acp.Options) (*testClient, string) {
	p := connect(t, opts)
	check.NoError(t, p.InitEditor(p.ctx))
	return p, p.open("")
}

func (p *testClient) open(systemPrompt string) string {
	p.t.Helper()
	id, err := p.NewSession(p.ctx, systemPrompt)
	check.NoError(p.t, err)
	return id
}

// call makes a request that must succeed. Params that are a string are JSON.
func (p *testClient) call(method string, params any) gjson.Result {
	p.t.Helper()
	if text, ok := params.(string); ok {
		params = json.RawMessage(text)
	}
	var result json.RawMessage
	check.NoError(p.t, p.Call(p.ctx, method, params, &result))
	return gjson.ParseBytes(result)
}

func (p *testClient) awaitStop(prompt *acptest.Pending, want string) {
	p.t.Helper()
	got, err := prompt.StopReason(p.ctx)
	check.NoError(p.t, err)
	check.Equal(p.t, "stop reason", got, want)
}

func (p *testClient) say(id string, blocks ...string) {
	p.t.Helper()
	p.awaitStop(p.StartPrompt(id, blocks...), "end_turn")
}

func (p *testClient) await(kind string) acptest.Update {
	p.t.Helper()
	u, err := p.AwaitUpdate(p.ctx, func(u acptest.Update) bool { return u.Kind == kind })
	check.NoError(p.t, err)
	return u
}

// transcript returns every frame so far.
func (p *testClient) transcript() string {
	var all strings.Builder
	for _, frame := range p.Frames() {
		all.WriteString(string(frame) + "\n")
	}
	return all.String()
}

// runScript plays a whole script and returns the replies, without notifications.
func runScript(t testing.TB, opts acp.Options, script string) (replies []gjson.Result) {
	var out buffer
	check.NoError(t, acp.Serve(context.Background(), strings.NewReader(script), &out, opts))
	for line := range strings.Lines(out.String()) {
		if !json.Valid([]byte(line)) {
			t.Fatalf("not JSON: %q", line)
		}
		if frame := gjson.Parse(line); !frame.Get("method").Exists() {
			replies = append(replies, frame)
		}
	}
	return replies
}

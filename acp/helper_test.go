package acp_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	sdk "github.com/coder/acp-go-sdk"
	"github.com/tidwall/gjson"
	"go.uber.org/goleak"

	"buzz-hermes-acp/acp"
	"buzz-hermes-acp/acp/acptest"
	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz"
	"buzz-hermes-acp/runtime/hermes"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/secret"
	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/skills"
)

const (
	testSecret = "sk-0123456789abcdef"
	patience   = 20 * time.Second
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type object = map[string]any

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %.600s, want %.600s", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

func contains(t testing.TB, what, got string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(got, want) {
			t.Errorf("%s: %.2000q lacks %q", what, got, want)
		}
	}
}

func lacks(t testing.TB, what, got, unwanted string) {
	t.Helper()
	if strings.Contains(got, unwanted) {
		t.Errorf("%s: %.2000q holds %q", what, got, unwanted)
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func refused(t testing.TB, err error, code int, words string) {
	t.Helper()
	if refusal, ok := errors.AsType[*sdk.RequestError](err); !ok || refusal.Code != code || !strings.Contains(refusal.Message, words) {
		t.Errorf("got %v, want error %d with %q", err, code, words)
	}
}

func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for start := time.Now(); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Since(start) > patience {
			t.Fatalf("still waiting for %s", what)
		}
	}
}

func receive[T any](t testing.TB, c <-chan T) T {
	t.Helper()
	select {
	case v := <-c:
		return v
	case <-time.After(patience):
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

// stub is a backend whose turns are a func.
type stub struct {
	runtime.Backend
	run func(context.Context, runtime.Request, runtime.Observer) (runtime.Result, error)
}

func (s stub) Run(ctx context.Context, req runtime.Request, obs runtime.Observer) (runtime.Result, error) {
	return s.run(ctx, req, obs)
}

func (stub) Catalog(context.Context) (runtime.Catalog, error) {
	return runtime.Catalog{Models: []runtime.Model{{ID: "wise"}, {ID: "fast", Description: "Small"}}, Efforts: []string{"high"}}, nil
}

func (stub) Skills(context.Context) ([]runtime.Skill, error) { return nil, nil }

func (stub) Forget(context.Context, runtime.SessionID) error { return nil }

func (stub) Transcript(context.Context, runtime.SessionID) ([]runtime.Event, error) {
	return []runtime.Event{runtime.UserText("earlier"), runtime.ToolCall{ID: "old", Name: "terminal", Status: runtime.Done}, runtime.Text("an answer")}, nil
}

// parrot repeats its input, except that "hang" says so on hanging and lasts until it is cancelled.
func parrot(hanging chan<- context.Context) stub {
	return stub{run: func(ctx context.Context, req runtime.Request, obs runtime.Observer) (runtime.Result, error) {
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
	must(t, err)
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
	return acp.Options{Version: "test", Runtime: rt, Mask: rt.Mask, Log: log, Teammate: func() (*buzz.Teammate, error) {
		return nil, errors.New("BUZZ_PRIVATE_KEY is not set")
	}}
}

// peer is a client of a server in this process.
type peer struct {
	*acptest.Client
	t        testing.TB
	ctx      context.Context
	input    io.Writer // for lines that are not well formed
	output   *valve
	shutdown context.CancelFunc
	served   chan struct{}
}

// valve is the server's output. While held, the client does not read.
type valve struct {
	sync.Mutex
	*io.PipeWriter
}

func (v *valve) Write(p []byte) (int, error) {
	v.Lock()
	defer v.Unlock()
	return v.PipeWriter.Write(p)
}

// connect starts a server. When the test ends, all that it sent to a version 1 client is validated.
func connect(t testing.TB, opts acp.Options) *peer {
	ctx, cancel := context.WithTimeout(context.Background(), 3*patience)
	life, shutdown := context.WithCancel(ctx)
	in, toServer := io.Pipe()
	fromServer, out := io.Pipe()
	p := &peer{Client: acptest.Connect(fromServer, toServer), t: t, ctx: ctx, input: toServer, output: &valve{PipeWriter: out}, shutdown: shutdown, served: make(chan struct{})}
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
		must(t, p.Close())
		if !strings.Contains(p.transcript(), `"result":{"protocolVersion":2`) {
			published, err := version1()
			must(t, err)
			published.validate(t, sent.String(), p.Frames())
		}
	})
	return p
}

// editor returns a version 1 client and its session.
func editor(t testing.TB, opts acp.Options) (*peer, string) {
	p := connect(t, opts)
	must(t, p.InitEditor(p.ctx))
	return p, p.open("")
}

func (p *peer) open(systemPrompt string) string {
	p.t.Helper()
	id, err := p.NewSession(p.ctx, systemPrompt)
	must(p.t, err)
	return id
}

// call makes a request that must succeed. Params that are a string are JSON.
func (p *peer) call(method string, params any) gjson.Result {
	p.t.Helper()
	if text, ok := params.(string); ok {
		params = json.RawMessage(text)
	}
	var result json.RawMessage
	must(p.t, p.Call(p.ctx, method, params, &result))
	return gjson.ParseBytes(result)
}

func (p *peer) ends(prompt *acptest.Pending, want string) {
	p.t.Helper()
	got, err := prompt.StopReason(p.ctx)
	must(p.t, err)
	equal(p.t, "stop reason", got, want)
}

func (p *peer) say(id string, blocks ...string) {
	p.t.Helper()
	p.ends(p.StartPrompt(id, blocks...), "end_turn")
}

func (p *peer) await(kind string) acptest.Update {
	p.t.Helper()
	u, err := p.AwaitUpdate(p.ctx, func(u acptest.Update) bool { return u.Kind == kind })
	must(p.t, err)
	return u
}

// transcript returns every frame so far.
func (p *peer) transcript() string {
	var all strings.Builder
	for _, frame := range p.Frames() {
		all.WriteString(string(frame) + "\n")
	}
	return all.String()
}

// pipe plays a whole script and returns the replies, without notifications.
func pipe(t testing.TB, opts acp.Options, script string) (replies []gjson.Result) {
	var out buffer
	must(t, acp.Serve(context.Background(), strings.NewReader(script), &out, opts))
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

package provider

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/gjson"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/llmapi/llmtest"
	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/tools"
)

type (
	prompt = llmtest.Prompt
	reply  = llmtest.Reply
)

// fixture is a backend with one session, and the observer of its turns.
type fixture struct {
	t         *testing.T
	backend   *Backend
	model     *llmtest.Model
	approve   func(context.Context, runtime.Approval) bool
	onEvent   func(runtime.Event)
	submitErr error // returned by Submitting

	mu     sync.Mutex
	run    runtime.RunID
	events []runtime.Event
}

func newFixtureAt(t *testing.T, url string, opts Options) *fixture {
	opts.BaseURL, opts.Model, opts.Store = url, llmtest.DefaultModel, store.New(t.TempDir())
	t.Cleanup(opts.Store.Close)
	return &fixture{t: t, backend: New(opts)}
}

func newFixture(t *testing.T, opts Options, script llmtest.Script) *fixture {
	model := llmtest.StartModel(script)
	t.Cleanup(model.Close)
	f := newFixtureAt(t, model.URL(), opts)
	f.model = model
	return f
}

// newHandlerFixture answers with the handlers in turn, repeating the last, and records the requests' bodies.
// It has no list of models.
func newHandlerFixture(t *testing.T, opts Options, handlers ...http.HandlerFunc) (f *fixture, bodies func() []gjson.Result) {
	var mu sync.Mutex
	var seen []gjson.Result
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if req.Method == http.MethodGet || strings.HasPrefix(req.URL.Path, "/api/") {
			http.NotFound(w, req)
			return
		}
		body, _ := io.ReadAll(req.Body)
		mu.Lock()
		seen = append(seen, gjson.ParseBytes(body))
		handle := handlers[min(len(seen), len(handlers))-1]
		mu.Unlock()
		handle(w, req)
	}))
	t.Cleanup(server.Close)
	return newFixtureAt(t, server.URL, opts), func() []gjson.Result {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(seen)
	}
}

func newServerFixture(t *testing.T, opts Options, handler http.HandlerFunc) *fixture {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return newFixtureAt(t, server.URL, opts)
}

func (f *fixture) Submitting(runtime.Checkpoint) error { return f.submitErr }

func (f *fixture) Started(id runtime.RunID) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.run = id
	return nil
}

func (f *fixture) runID() runtime.RunID {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.run
}

func (f *fixture) Emit(e runtime.Event) {
	f.mu.Lock()
	f.events = append(f.events, e)
	f.mu.Unlock()
	if f.onEvent != nil {
		f.onEvent(e)
	}
}

func (f *fixture) Approve(ctx context.Context, a runtime.Approval) bool { return f.approve(ctx, a) }

func (f *fixture) execute(req runtime.Request) (runtime.Result, error) {
	req.Session, f.events = "s", nil
	return f.backend.Run(f.t.Context(), req, f)
}

func (f *fixture) ask(text string, extra ...runtime.Tool) runtime.Result {
	f.t.Helper()
	result, err := f.execute(runtime.Request{Input: runtime.Input{Text: text}, Tools: func(context.Context) ([]runtime.Tool, error) { return extra, nil }})
	check.NoError(f.t, err)
	return result
}

func (f *fixture) lastPrompt() prompt {
	prompts := f.model.Prompts()
	return prompts[len(prompts)-1]
}

func (f *fixture) transcript() string {
	f.t.Helper()
	events, err := f.backend.Transcript(f.t.Context(), "s")
	check.NoError(f.t, err)
	return outline(events)
}

func outline(events []runtime.Event) string {
	var parts []string
	for _, e := range events {
		if call, ok := e.(runtime.ToolCall); ok {
			parts = append(parts, call.Name+":"+[]string{"pending", "running", "done", "failed"}[call.Status])
		} else {
			parts = append(parts, fmt.Sprintf("%s(%v)", strings.TrimPrefix(fmt.Sprintf("%T", e), "runtime."), e))
		}
	}
	return strings.Join(parts, " ")
}

// callTools makes the calls in the first round of a turn whose input is "go", and otherwise says "done".
func callTools(names ...string) llmtest.Script {
	return func(p prompt) (r reply) {
		if p.Round > 0 || p.Input != "go" {
			return llmtest.Say("done")
		}
		for _, name := range names {
			r.Calls = append(r.Calls, llmtest.Call{Name: name})
		}
		return r
	}
}

func newTool(name string, fn func(context.Context) (string, error)) *tools.Tool {
	return tools.New(name, "A tool.", func(ctx context.Context, _ struct{}) (string, error) { return fn(ctx) })
}

func fixedTool(name, result string) *tools.Tool {
	return newTool(name, func(context.Context) (string, error) { return result, nil })
}

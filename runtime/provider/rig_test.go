package provider

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/gjson"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/tools"
)

type (
	prompt = hermestest.Prompt
	reply  = hermestest.Reply
)

// rig is a backend with one session, and the observer of its turns.
type rig struct {
	*testing.T
	*Backend
	model   *hermestest.Model
	approve func(context.Context, runtime.Approval) bool
	onEvent func(runtime.Event)
	refuse  error // from Submitting

	mu     sync.Mutex
	run    runtime.RunID
	events []runtime.Event
}

func rigAt(t *testing.T, url string, opts Options) *rig {
	opts.BaseURL, opts.Model, opts.Store = url, hermestest.DefaultModel, store.New(t.TempDir())
	t.Cleanup(opts.Store.Close)
	return &rig{T: t, Backend: New(opts)}
}

func newRig(t *testing.T, opts Options, script hermestest.Script) *rig {
	model := hermestest.StartModel(script)
	t.Cleanup(model.Close)
	r := rigAt(t, model.URL(), opts)
	r.model = model
	return r
}

// wireRig answers with the handlers in turn, repeating the last, and records the requests' bodies.
func wireRig(t *testing.T, opts Options, handlers ...http.HandlerFunc) (r *rig, bodies func() []gjson.Result) {
	var mu sync.Mutex
	var seen []gjson.Result
	endpoint := endpointFor(t, func(w http.ResponseWriter, req *http.Request) {
		body, _ := io.ReadAll(req.Body)
		mu.Lock()
		seen = append(seen, gjson.ParseBytes(body))
		handle := handlers[min(len(seen), len(handlers))-1]
		mu.Unlock()
		handle(w, req)
	})
	return rigAt(t, endpoint.URL, opts), func() []gjson.Result {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(seen)
	}
}

func (r *rig) Submitting() error { return r.refuse }

func (r *rig) Started(id runtime.RunID) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.run = id
	return nil
}

func (r *rig) runID() runtime.RunID {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.run
}

func (r *rig) Emit(e runtime.Event) {
	r.mu.Lock()
	r.events = append(r.events, e)
	r.mu.Unlock()
	if r.onEvent != nil {
		r.onEvent(e)
	}
}

func (r *rig) Approve(ctx context.Context, a runtime.Approval) bool { return r.approve(ctx, a) }

func (r *rig) play(req runtime.Request) (runtime.Result, error) {
	req.Session, r.events = "s", nil
	return r.Backend.Run(r.Context(), req, r)
}

func (r *rig) turn(text string, extra ...runtime.Tool) runtime.Result {
	r.Helper()
	result, err := r.play(runtime.Request{Input: runtime.Input{Text: text}, Tools: func(context.Context) ([]runtime.Tool, error) { return extra, nil }})
	if err != nil {
		r.Fatal(err)
	}
	return result
}

func (r *rig) lastPrompt() prompt {
	prompts := r.model.Prompts()
	return prompts[len(prompts)-1]
}

func (r *rig) transcript() string {
	r.Helper()
	events, err := r.Transcript(r.Context(), "s")
	if err != nil {
		r.Fatal(err)
	}
	return outline(events)
}

func (r *rig) expect(got any, want string) {
	r.Helper()
	if text := fmt.Sprint(got); text != want {
		r.Errorf("got  %.600s\nwant %s", text, want)
	}
}

func (r *rig) expectIn(got any, part string) {
	r.Helper()
	if text := fmt.Sprint(got); !strings.Contains(text, part) {
		r.Errorf("%q is not in %.600s", part, text)
	}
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

// calling makes the calls in the first round of a turn whose input is "go", and otherwise says "done".
func calling(names ...string) hermestest.Script {
	return func(p prompt) (r reply) {
		if p.Round > 0 || p.Input != "go" {
			return hermestest.Say("done")
		}
		for _, name := range names {
			r.Calls = append(r.Calls, hermestest.Call{Name: name})
		}
		return r
	}
}

func toolOf(name string, fn func(context.Context) (string, error)) *tools.Tool {
	return tools.New(name, "A tool.", func(ctx context.Context, _ struct{}) (string, error) { return fn(ctx) })
}

func giving(name, result string) *tools.Tool {
	return toolOf(name, func(context.Context) (string, error) { return result, nil })
}

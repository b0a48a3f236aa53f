// Package provider runs turns directly on an OpenAI-compatible API, without Hermes.
package provider

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/jsonlimit"
	"buzz-hermes-acp/runtime/llmapi"
	"buzz-hermes-acp/runtime/registry"
	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/runtime/textutil"
	"buzz-hermes-acp/tools"
)

const (
	defaultInstruction = "You are a helpful assistant. When a task may call for special knowledge, " +
		"look through your skills with list_skills, and load one that fits with read_skill."
	defaultMaxRounds = 8
	defaultTimeout   = 2 * time.Minute
	defaultKeepalive = 30 * time.Second
	// maxPrompt bounds a turn's text and instructions, at some millions of tokens.
	maxPrompt = 10 << 20
	// maxTitle is how many characters of the agent's name go into a header.
	maxTitle = 120
)

// Options configure a [Backend]. Only Config and Store are required.
type Options struct {
	Config
	// Instruction opens the system message, ahead of a turn's own instructions.
	Instruction string
	// Title is the agent's name, for a provider that lists usage by application.
	Title string
	// MaxRounds is the most model calls in one turn; zero is 8.
	MaxRounds int
	// Timeout bounds each wait for the provider, not the turn; zero is two minutes.
	// Keepalive is the time between [runtime.Alive] events; zero is 30 seconds.
	Timeout, Keepalive time.Duration
	HTTP               *http.Client
	Store              *store.Store
	// Tools are offered in every turn, and win over a turn's own of the same name.
	Tools []*tools.Tool
	// Mask hides secrets in tool results, and in all that is stored.
	Mask func(string) string
	Log  *slog.Logger
}

// Backend runs turns on an OpenAI-compatible API, with the tool loop in this process and the
// history in the store. A run ends with its process.
type Backend struct {
	opts     Options
	endpoint llmapi.Endpoint
	client   *openai.Client
	runs     registry.Map[runtime.RunID, run]

	mu      sync.Mutex
	listing listing
	quirks  map[string]quirks // by model
}

var _ runtime.Backend = (*Backend)(nil)

// New returns a backend. It does no I/O.
func New(opts Options) *Backend {
	opts.Instruction = cmp.Or(opts.Instruction, defaultInstruction)
	opts.MaxRounds = max(cmp.Or(opts.MaxRounds, defaultMaxRounds), 1)
	opts.Timeout, opts.Keepalive = cmp.Or(opts.Timeout, defaultTimeout), cmp.Or(opts.Keepalive, defaultKeepalive)
	opts.Log = cmp.Or(opts.Log, slog.New(slog.DiscardHandler))
	if opts.Mask == nil {
		opts.Mask = func(text string) string { return text }
	}
	endpoint := llmapi.Endpoint{
		Name: "The model provider", URL: opts.BaseURL, Key: opts.Key, HTTP: opts.HTTP,
		URLSetting: urlVariable, KeySetting: presetNamed(opts.Name).keySetting(),
	}
	client := endpoint.Client()
	title := textutil.OneLine(opts.Title, maxTitle)
	if opts.Name == "openrouter" && title != "" {
		client.Options = append(client.Options, option.WithHeader("X-Title", title))
	}
	// llama.cpp closes a connection after a stream without saying so, just as the next round takes it up, and a request
	// that may have arrived cannot be sent again. Without TLS, a connection for each request costs next to nothing.
	if strings.HasPrefix(opts.BaseURL, "http://") {
		client.Options = append(client.Options, option.WithMiddleware(func(req *http.Request, next option.MiddlewareNext) (*http.Response, error) {
			req.Close = true
			return next(req)
		}))
	}
	return &Backend{opts: opts, endpoint: endpoint, client: client, quirks: map[string]quirks{}}
}

// Run implements [runtime.Backend]. Since no other process could take a run over, a detached one
// is cancelled, and one that is resumed is found finished or else fails as interrupted.
func (b *Backend) Run(ctx context.Context, req runtime.Request, obs runtime.Observer) (runtime.Result, error) {
	if req.Resume != "" || req.Resubmit {
		return b.resume(req, obs)
	}
	if ctx.Err() != nil {
		return runtime.Result{Stop: runtime.Cancelled}, nil
	}
	if size := jsonlimit.EncodedSize(req.Input.Text) + jsonlimit.EncodedSize(req.Instructions); size > maxPrompt {
		return runtime.Result{}, runtime.Failf(nil, "The message is too large for a provider: %d bytes as JSON, and the limit is %d.", size, maxPrompt)
	}
	if err := obs.Submitting(runtime.Checkpoint{}); err != nil {
		return runtime.Result{}, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	r := newRun(b, req, obs, cancel)
	defer close(r.done)
	defer b.runs.Add(r.id, r)()
	if err := obs.Started(r.id); err != nil {
		return runtime.Result{Unsent: r.inbox.close()}, err
	}
	return r.execute(ctx)
}

func (b *Backend) resume(req runtime.Request, obs runtime.Observer) (runtime.Result, error) {
	last, err := b.history(req.Session).last()
	if err != nil {
		return runtime.Result{}, err
	}
	if last.End == nil || last.End.Run != req.Resume {
		return runtime.Result{}, runtime.Failf(runtime.ErrInterrupted, "The work was interrupted when my process ended. I have not repeated it.")
	}
	res := last.result()
	obs.Emit(runtime.Text(res.Answer))
	return res, nil
}

// Stop implements [runtime.Backend]. Another process's run is left to that process.
func (b *Backend) Stop(ctx context.Context, id runtime.RunID) error {
	r := b.runs.Get(id)
	if r == nil {
		return nil
	}
	r.cancel()
	select {
	case <-r.done:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Steer implements [runtime.Backend]. The model reads the text before another call begins. If it has
// no further round, the text comes back as [runtime.Result.Unsent].
func (b *Backend) Steer(_ context.Context, id runtime.RunID, text string) error {
	if r := b.runs.Get(id); r == nil || !r.inbox.put(text) {
		return runtime.ErrCannotSteer
	}
	return nil
}

// Skills implements [runtime.Backend]. A provider has none of its own.
func (*Backend) Skills(context.Context) ([]runtime.Skill, error) { return nil, nil }

// Transcript implements [runtime.Backend].
func (b *Backend) Transcript(_ context.Context, session runtime.SessionID) ([]runtime.Event, error) {
	entries, err := b.history(session).all()
	var events []runtime.Event
	for _, e := range entries {
		events = append(events, e.events()...)
	}
	return events, err
}

// Forget implements [runtime.Backend].
func (b *Backend) Forget(_ context.Context, session runtime.SessionID) error {
	return b.opts.Store.Write(func(tx *store.Tx) { store.HistoryIn(tx).Trim(session, 0) })
}

// Package acp serves the Agent Client Protocol to editors, scripts and the buzz-acp harness.
//
// It only translates. A link puts the client's lines in order and keeps the SDK's connection away
// from input that it mishandles, a dialect spells what differs between versions of the protocol,
// and the turns themselves belong to packages runtime and buzz.
package acp

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"sync/atomic"
	"time"

	sdk "github.com/coder/acp-go-sdk"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz"
	"buzz-hermes-acp/tools"
)

const (
	// drainPatience is how long prompts may go on once the client has gone or has no more to say.
	drainPatience = 10 * time.Minute
	// shutdownPatience is enough to stop a run and tell its thread.
	shutdownPatience = 3 * time.Second
	// abandonPatience lets goroutines end that were only waiting for a blocked output.
	abandonPatience = 200 * time.Millisecond
)

// Options configure [Serve].
type Options struct {
	Version string
	// Runtime runs the prompts of editors and scripts, and those of the harness that hold no event.
	Runtime *runtime.Runtime
	// Teammate is called for each Buzz event that the harness sends. Its error names what is missing.
	Teammate func() (*buzz.Teammate, error)
	// OnHarness, if set, is called once when a harness has initialised. It must not block.
	OnHarness func()
	// MissingKey says that no backend key is set.
	MissingKey bool
	// Reload, if set, is called when an editor authenticates or opens a session. If the saved
	// settings have changed, it returns the options to go on with; otherwise nil.
	Reload func() (*Options, error)
	// RemoteTools says that tools run on the backend's host, which cannot use the client's MCP servers.
	RemoteTools bool
	// StartMCP, if set, returns the tools of a session's MCP servers and a func that reaps them.
	// It must not start them before the tools are needed.
	StartMCP func([]tools.Server) (runtime.Toolbox, func())
	// Remote says that the client is on another host. It cannot act as the harness or have
	// commands started here, and its turns are cancelled as soon as its input ends.
	Remote bool
	// Mask hides our secrets in error messages.
	Mask func(string) string
	// Wire, if set, gets every frame as one write of a JSON line, without MCP servers' credentials.
	Wire io.Writer
	Log  *slog.Logger
}

// server is one connection's state.
type server struct {
	current  atomic.Pointer[Options]
	link     *link
	sessions *table
	// client and initialized are used only while a request holds the line.
	client      client
	initialized bool
}

func (s *server) options() *Options { return s.current.Load() }

func (s *server) use(opts Options) {
	opts.Log = cmp.Or(opts.Log, slog.New(slog.DiscardHandler))
	if opts.Mask == nil {
		opts.Mask = opts.Runtime.Mask
	}
	s.current.Store(&opts)
}

// Serve speaks ACP, one frame to a line and to a write, until in has ended and every request is
// answered, out fails, or ctx ends. Its only error is one from reading in.
//
// When out fails, a turn that answers in Buzz goes on, and other turns are cancelled. When ctx
// ends, turns are cancelled with [runtime.ErrShutdown] and Serve returns in about three seconds.
// The only goroutines left are those stuck in a call of in or out.
func Serve(ctx context.Context, in io.Reader, out io.Writer, opts Options) error {
	work, stop := context.WithCancelCause(context.WithoutCancel(ctx))
	defer stop(nil)
	s := &server{sessions: newTable(), client: client{dialect: v1{}}}
	s.use(opts)
	s.link = newLink(work, out, &wireLog{to: func() io.Writer { return s.options().Wire }}, s.handle)
	defer s.link.close()

	readErr, drained := make(chan error, 1), make(chan struct{})
	go func() {
		defer close(drained)
		readErr <- s.link.listen(in)
		s.link.drain()
	}()
	select {
	case <-s.link.listening.Done():
	case <-ctx.Done():
	}
	if opts.Remote || !await(ctx, drained, drainPatience) {
		stop(runtime.ErrShutdown)
		if !await(context.Background(), drained, shutdownPatience) {
			s.link.out.shut()
			await(context.Background(), drained, abandonPatience)
		}
	}
	s.retireAll()
	select {
	case err := <-readErr:
		return err
	default:
		return nil
	}
}

// await reports whether done was closed within patience and before ctx ended.
func await(ctx context.Context, done <-chan struct{}, patience time.Duration) bool {
	select {
	case <-done:
		return true
	case <-ctx.Done():
	case <-time.After(patience):
	}
	return false
}

func (s *server) handle(r *request) (any, *sdk.RequestError) {
	if r.id == nil && r.method != sdk.AgentMethodSessionCancel {
		return nil, nil
	}
	result, err := guarded(func() (any, error) { return s.route(r) })
	if err != nil {
		return nil, s.explain(r.method, err)
	}
	return result, nil
}

func (s *server) route(r *request) (any, error) {
	switch r.method {
	case sdk.AgentMethodInitialize:
		return call(r, s.initialize)
	case sdk.AgentMethodAuthenticate, "auth/login":
		return none{}, s.checkLogin(r.ctx)
	case "auth/logout":
		return none{}, s.logout()
	case sdk.AgentMethodSessionNew:
		return call(r, s.newSession)
	case sdk.AgentMethodSessionLoad, sdk.AgentMethodSessionResume:
		return call(r, s.resumeSession)
	case sdk.AgentMethodSessionList:
		return call(r, s.listSessions)
	case sdk.AgentMethodSessionClose:
		return call(r, s.closeSession)
	case sdk.AgentMethodSessionDelete:
		return call(r, s.deleteSession)
	case sdk.AgentMethodSessionSetConfigOption:
		return call(r, s.setOption)
	case "session/set_model":
		return call(r, s.setModel)
	case sdk.AgentMethodSessionPrompt:
		return call(r, s.prompt)
	case sdk.AgentMethodSessionCancel:
		return call(r, s.cancel)
	case "_session/steering", "_goose/unstable/session/steer":
		return call(r, s.steer)
	}
	return nil, refuse(codeNoMethod, "There is no method %.100q.", r.method)
}

// none is an empty result, or a capability that is present.
type none struct{}

// call decodes a request's params for its handler.
func call[P, R any](r *request, handler func(*request, P) (R, error)) (any, error) {
	var params P
	if len(r.params) > 0 {
		if err := json.Unmarshal(r.params, &params); err != nil {
			return nil, invalidParams(err)
		}
	}
	return handler(r, params)
}

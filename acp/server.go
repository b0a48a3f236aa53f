// Package acp serves the Agent Client Protocol to editors, scripts and the buzz-acp harness.
//
// It only translates, and the turns themselves belong to package runtime and to [Buzz]. There are
// six parts, each in the files that begin with its name:
//
//   - conn reads and writes JSON-RPC lines, and handles them in the order they were sent.
//   - server routes requests, and handles them.
//   - session holds one session's configuration and queues its prompts. A table holds the open ones.
//   - prompt reads one session/prompt request, and runs its turn.
//   - update turns the turn's events into session/update notifications.
//   - dialect holds all that differs between protocol versions and between kinds of client.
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

	"buzz-hermes-acp/acp/harness"
	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/panics"
	"buzz-hermes-acp/tools"
	"buzz-hermes-acp/tools/project"
)

const (
	// drainTimeout is how long prompts may go on after the input has ended or the output has failed.
	drainTimeout = 10 * time.Minute
	// shutdownTimeout is enough to stop a run and tell its thread.
	shutdownTimeout = 3 * time.Second
	// abandonTimeout lets goroutines end that were only waiting for a blocked output.
	abandonTimeout = 200 * time.Millisecond
)

// Buzz is the agent that answers in Buzz. Its methods are called concurrently.
type Buzz interface {
	// Answer returns when each event of the request has been answered, or ctx has ended. It passes
	// the turns' events to emit, which does not block.
	Answer(ctx context.Context, req BuzzRequest, emit func(runtime.Event)) (runtime.Result, error)
	// Steer adds the request's one event to the turn that is running in its thread. If it cannot,
	// the error is [runtime.ErrCannotSteer].
	Steer(ctx context.Context, req BuzzRequest) error
}

// BuzzRequest is a prompt of the harness that holds events. Its Persona is the one in force for the
// session, whichever message brought it.
type BuzzRequest struct {
	harness.Prompt
	Choice runtime.Choice // the session's model and reasoning effort
	// HarnessGone is closed when buzz-acp can no longer be heard. It is nil for a script, which may
	// end its input and still wait for the answer.
	HarnessGone <-chan struct{}
}

// Options configure [Serve].
type Options struct {
	Version string
	// Runtime runs the prompts of editors and scripts, and those of the harness that hold no event.
	Runtime *runtime.Runtime
	// Buzz answers the events that the harness sends. It may be nil if Remote is set.
	Buzz Buzz
	// OnHarness, if set, is called once when a harness has initialised. It must not block.
	OnHarness func()
	// MissingKey says that no backend key is set.
	MissingKey bool
	// Reload, if set, is called when an editor authenticates or opens a session. If the saved
	// settings have changed, it returns the options to go on with; otherwise nil.
	Reload func() (*Options, error)
	// RemoteTools says that tools run on the backend's host, which cannot use the client's MCP servers.
	RemoteTools bool
	// Projects, if set, are the ways by which the backend may reach an editor's working directory.
	Projects *project.Route
	// StartMCP, if set, returns the tools of a session's MCP servers and a func that stops them.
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

// startsMCP reports whether the MCP servers that a client lists are started.
func (o *Options) startsMCP() bool { return o.StartMCP != nil && !o.RemoteTools && !o.Remote }

// server handles the requests of one connection.
type server struct {
	current  atomic.Pointer[Options]
	conn     *conn
	sessions *sessionTable
	load     promptLoad
	// These need no lock: a handler uses them only before it releases its request.
	dialect     dialect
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
	s := &server{sessions: newSessionTable(), dialect: defaultDialect()}
	s.use(opts)
	s.conn = newConn(work, out, &wireLog{to: func() io.Writer { return s.options().Wire }}, s.handle)
	defer s.conn.close()

	readErr, drained := make(chan error, 1), make(chan struct{})
	go func() {
		defer close(drained)
		readErr <- s.conn.read(in)
		s.conn.drain()
	}()
	select {
	case <-s.conn.reading.Done():
	case <-ctx.Done():
	}
	if opts.Remote || !await(ctx, drained, drainTimeout) {
		stop(runtime.ErrShutdown)
		if !await(context.Background(), drained, shutdownTimeout) {
			s.conn.out.close()
			await(context.Background(), drained, abandonTimeout)
		}
	}
	s.sessions.closeAll(s.options().Log)
	select {
	case err := <-readErr:
		return err
	default:
		return nil
	}
}

// await reports whether done was closed within timeout and before ctx ended.
func await(ctx context.Context, done <-chan struct{}, timeout time.Duration) bool {
	select {
	case <-done:
		return true
	case <-ctx.Done():
	case <-time.After(timeout):
	}
	return false
}

func (s *server) handle(r *request) (any, *sdk.RequestError) {
	if r.id == nil && r.method != sdk.AgentMethodSessionCancel {
		return nil, nil
	}
	result, err := panics.Catch(func() (any, error) { return s.route(r) })
	if err != nil {
		return nil, s.toRPCError(r.method, err)
	}
	return result, nil
}

func (s *server) route(r *request) (any, error) {
	if err := s.dialect.checkClient(); err != nil {
		return nil, err
	}
	switch r.method {
	case sdk.AgentMethodInitialize:
		return call(r, s.initialize)
	case sdk.AgentMethodAuthenticate, "auth/login":
		return empty{}, s.authenticate(r.ctx)
	case "auth/logout":
		return empty{}, s.logout()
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
	case sdk.AgentMethodSessionSetMode:
		return call(r, s.setMode)
	case "session/set_model":
		return call(r, s.setModel)
	case sdk.AgentMethodSessionPrompt:
		return call(r, s.prompt)
	case sdk.AgentMethodSessionCancel:
		return call(r, s.cancel)
	case "_session/steering", "_goose/unstable/session/steer":
		return call(r, s.steer)
	}
	return nil, rpcError(codeNoMethod, "There is no method %.100q.", r.method)
}

// initialize chooses the dialect. Asked again, it repeats its first answer.
func (s *server) initialize(_ *request, p initializeParams) (any, error) {
	if p.Version == nil {
		return nil, rpcError(codeInvalidParams, "params.protocolVersion is missing.")
	}
	if !s.initialized {
		s.dialect, s.initialized = chooseDialect(p, s.options().Remote), true
		if err := s.dialect.checkClient(); err != nil {
			return nil, err
		}
		s.use(s.dialect.restrict(*s.options()))
		s.dialect.connected(s.options())
	}
	return s.dialect.describeAgent(s.options()), nil
}

// empty is an empty result, or a capability that is present.
type empty struct{}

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

package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/httpserver"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/panics"
	"buzz-hermes-acp/runtime/retry"
)

// The pause before an agent that has stopped is started again grows between these.
const firstRestart, slowestRestart = 2 * time.Second, time.Minute

// fleet is all the agents of an installation, in one process.
type fleet struct {
	app     *app.App
	members []*member

	mu sync.Mutex // guards each member's state
}

// member is one agent of a fleet. Each time that it starts, it reads its settings and gets a new [daemon].
type member struct {
	name settings.AgentName
	memberState
}

type memberState struct {
	config Config // the last that was accepted; its key and tokens stay the agent's while it is stopped
	// Daemon and handler are nil while it is stopped, and problem then says why.
	daemon  *daemon
	handler http.Handler
	problem error
}

// launch is one attempt to start a member. Its app must be closed.
type launch struct {
	app    *app.App
	config Config
	err    error
}

// RunAll runs every saved agent until ctx ends. One that fails is started again, and the others go on.
// It returns early only if the listener fails, or no agent has usable settings.
func RunAll(ctx context.Context, a *app.App) error {
	f := &fleet{app: a}
	for _, name := range a.Installation().InBuzz() {
		f.members = append(f.members, &member{name: name, memberState: memberState{problem: errStarting}})
	}
	if len(f.members) == 0 {
		return fmt.Errorf("no agent with a key is saved in %s or beside it; run `%s init`", a.Source.File, settings.Program)
	}
	// In order, so that of two agents with one key or token it is always the same one that runs.
	launches := make([]launch, len(f.members))
	for i, m := range f.members {
		launches[i] = f.prepare(m)
	}
	serve, err := f.listenHTTP(launches)
	if err != nil {
		for _, l := range launches {
			l.app.Close()
		}
		return err
	}
	var running sync.WaitGroup
	defer running.Wait()
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	for i, m := range f.members {
		running.Go(func() { f.supervise(ctx, m, launches[i]) })
	}
	running.Go(func() { trimWhenIdle(ctx) })
	return serve(ctx)
}

// checkUsable fails if every agent's settings are wrong.
func (f *fleet) checkUsable(launches []launch) error {
	var problems []error
	for i, l := range launches {
		if l.err == nil {
			return nil
		}
		problems = append(problems, fmt.Errorf("agent %s:\n%w", f.members[i].name, l.err))
	}
	return errors.Join(problems...)
}

// prepare reads a member's settings, and reserves its key and tokens.
func (f *fleet) prepare(m *member) (l launch) {
	l.app, l.err = f.app.StartAgent(m.name, func(source settings.Source) (err error) {
		l.config, err = RelayConfig(source)
		return err
	})
	if l.err != nil {
		return l
	}
	if filesToken(l.app, l.config) == "" {
		l.config.Endpoints.FilesToken = ""
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, other := range f.members {
		if other != m && other.config.Buzz.Key != nil {
			l.err = cmp.Or(l.err, conflict(l.config, other))
		}
	}
	if l.err == nil {
		m.config = l.config
	}
	return l
}

// conflict returns why an agent cannot run beside another, or nil.
func conflict(c Config, other *member) error {
	state := func(b settings.Buzz) string { return message.StateName(b.Key.Public(), b.RelayURL) }
	if state(c.Buzz) == state(other.config.Buzz) {
		return settings.Problems{fmt.Sprintf("it has the same key as the agent %s, and each needs its own", other.name)}
	}
	for _, token := range c.tokens() {
		if httpserver.IsOneOf(token, other.config.tokens()) {
			return settings.Problems{fmt.Sprintf("one of its tokens is also a token of the agent %s, and would open both", other.name)}
		}
	}
	return nil
}

func (c Config) tokens() []string {
	e := c.Endpoints
	return []string{e.WebhookToken, e.ACPToken, e.MCPToken, e.FilesToken}
}

// supervise runs a member, beginning with a launch that is prepared, and again each time that it stops.
func (f *fleet) supervise(ctx context.Context, m *member, l launch) {
	prepared, logged := true, ""
	retry.Reconnect(ctx, retry.Policy{First: firstRestart, Longest: slowestRestart}, func() error {
		if !prepared {
			l = f.prepare(m)
		}
		prepared = false
		defer l.app.Close()
		if l.err != nil {
			return l.err
		}
		return f.run(ctx, m, l)
	}, func(err error, pause time.Duration) {
		f.update(m, nil, nil, err)
		log := f.app.Log.Error
		if err.Error() == logged && l.err != nil { // the same settings are still wrong
			log = f.app.Log.Debug
		}
		logged = err.Error()
		log("the agent has stopped, and will be started again", "agent", m.name, "err", l.app.Secrets.Mask(logged), "retry", pause.Round(time.Second))
	})
}

// run runs a member until ctx ends or it fails. A panic in any of its goroutines is such a failure.
func (f *fleet) run(ctx context.Context, m *member, l launch) error {
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	d := newDaemon(l.app, l.config)
	_, err := panics.Catch(func() (struct{}, error) {
		return struct{}{}, d.run(panics.WithHandler(ctx, end), func() (serveFunc, error) { return f.attach(m, d) })
	})
	if cause := context.Cause(ctx); panics.Is(cause) {
		return cause
	}
	return cmp.Or(err, errors.New("it ended by itself"))
}

// attach returns the function that offers a daemon's endpoints on the fleet's listener.
func (f *fleet) attach(m *member, d *daemon) (serveFunc, error) {
	opts, err := d.httpOptions()
	return func(ctx context.Context) error {
		f.update(m, d, httpserver.Until(ctx, httpserver.Handler(opts)), nil)
		<-ctx.Done()
		f.update(m, nil, nil, context.Cause(ctx))
		return nil
	}, err
}

func (f *fleet) update(m *member, d *daemon, handler http.Handler, problem error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	m.daemon, m.handler, m.problem = d, handler, problem
}

// snapshot returns copies of the members as they are now.
func (f *fleet) snapshot() []member {
	f.mu.Lock()
	defer f.mu.Unlock()
	members := make([]member, len(f.members))
	for i, m := range f.members {
		members[i] = *m
	}
	return members
}

// listenHTTP binds the first address that an agent's settings give, if there is one. It fails if no agent can start.
func (f *fleet) listenHTTP(launches []launch) (serveFunc, error) {
	if err := f.checkUsable(launches); err != nil {
		return nil, err
	}
	var address string
	for _, l := range launches {
		own := l.config.Endpoints.Listen
		if _, _, err := net.SplitHostPort(own); err != nil { // not set, or reported with the agent's other problems
			continue
		}
		address = cmp.Or(address, own)
		if own != address {
			l.app.Log.Warn("all agents share one listener, so this one's address is not used", "unused", own, "used", address)
		}
	}
	if address == "" {
		return serveNothing, nil
	}
	return bind(address, httpserver.Shared(f.tenants, f.writeMetrics), f.app.Log, "agents", len(f.members))
}

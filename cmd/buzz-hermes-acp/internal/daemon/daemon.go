// Package daemon runs the long-lived process behind the relay and serve commands: the agent, its
// subscription to the relay and the HTTP server.
package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"buzz-hermes-acp/acp"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/httpserver"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/runtime/buzz/directory"
	"buzz-hermes-acp/runtime/buzz/listen"
	"buzz-hermes-acp/runtime/panics"
	"buzz-hermes-acp/tools"
	"buzz-hermes-acp/tools/channeltools"
	"buzz-hermes-acp/tools/project"
	"buzz-hermes-acp/tools/project/link"
)

// Config says what a daemon does.
type Config struct {
	// Subscribe makes it receive messages from the relay itself, as the relay command does.
	Subscribe bool
	Endpoints settings.Endpoints
	// Buzz has a nil Key if the daemon needs no relay.
	Buzz settings.Buzz
}

// RelayConfig reads the settings of the relay command.
func RelayConfig(source settings.Source) (Config, error) {
	endpoints, endpointsErr := source.Endpoints()
	agent, agentErr := source.Standalone(true)
	return Config{Subscribe: true, Endpoints: endpoints, Buzz: agent}, errors.Join(endpointsErr, agentErr)
}

// ServeConfig reads the settings of the serve command, which needs an agent only for /webhook and the Buzz tools.
func ServeConfig(source settings.Source) (Config, error) {
	endpoints, endpointsErr := source.Endpoints()
	endpoints.Listen = cmp.Or(endpoints.Listen, settings.DefaultListen)
	config := Config{Endpoints: endpoints}
	var agentErr error
	onlyProjects := config.lendsProjects() && source.Get(settings.RelayURL) == ""
	if endpoints.WebhookToken != "" || endpoints.MCPToken != "" && !onlyProjects {
		config.Buzz, agentErr = source.Standalone(endpoints.WebhookToken != "")
	}
	return config, errors.Join(endpointsErr, agentErr)
}

func (c Config) takesRequests() bool { return c.Subscribe || c.Endpoints.WebhookToken != "" }

// workers is how many turns may run at once. A daemon that only offers tools runs none, and leaves
// them to processes that were set up for them.
func (c Config) workers() int {
	if !c.takesRequests() {
		return 0
	}
	return c.Buzz.MaxTurns
}

type daemon struct {
	Config
	app *app.App
	// Both are nil if the daemon needs no relay.
	agent    *app.Agent
	listener *listen.Listener

	probe        rate.Sometimes // paces the health check's writes
	stateProblem atomic.Pointer[string]
}

// Run returns when ctx ends, a local Hermes can read the key, the team's channel is refused, or the listener
// must stop. It leaves running turns for the next start to pick up.
func Run(ctx context.Context, a *app.App, config Config) error {
	d := newDaemon(a, config)
	return d.run(ctx, d.listenHTTP)
}

func newDaemon(a *app.App, config Config) *daemon {
	return &daemon{Config: config, app: a, probe: rate.Sometimes{Interval: time.Second}}
}

// serveFunc answers HTTP requests until ctx ends.
type serveFunc func(ctx context.Context) error

func serveNothing(ctx context.Context) error {
	<-ctx.Done()
	return nil
}

// run is [Run]. It calls openHTTP once the agent is built.
func (d *daemon) run(ctx context.Context, openHTTP func() (serveFunc, error)) error {
	var parts sync.WaitGroup
	defer parts.Wait()
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	start := func(part func()) { parts.Go(panics.Contained(ctx, part)) }
	d.reportMisspellings()
	if d.Buzz.Key != nil {
		g := &guard{daemon: d}
		if err := g.check(); err != nil {
			return err
		}
		if err := d.buildAgent(); err != nil {
			return err
		}
		start(func() { end(g.watch(ctx)) })
	}
	serve, err := openHTTP()
	if err != nil {
		return err
	}
	var teamErr error
	if d.agent != nil {
		start(func() {
			if teamErr = d.checkTeam(ctx); teamErr != nil {
				end(teamErr)
			}
		})
		start(func() { d.reportGuests(ctx) })
		start(func() { d.reportProfile(ctx) })
		start(func() { d.agent.Run(ctx, d.workers()) })
	}
	if d.Endpoints.WebhookToken != "" {
		start(func() { d.listener.RunWebhooks(ctx) })
	}
	var listenErr error
	if d.takesRequests() {
		run := d.listener.WatchDuplicates
		if d.Subscribe {
			run = d.listener.Run
		} else {
			start(func() { d.listener.ReportChannels(ctx) })
		}
		start(func() {
			listenErr = run(ctx)
			end(listenErr)
		})
	}
	err = serve(ctx)
	if exposed, ok := errors.AsType[*app.ExposedKeyError](context.Cause(ctx)); ok {
		return exposed
	}
	end(nil)
	parts.Wait()
	return errors.Join(teamErr, listenErr, err)
}

// reportMisspellings logs each setting that is ignored, since it may have been meant to narrow what the agent does.
func (d *daemon) reportMisspellings() {
	for _, m := range d.app.Source.Diagnostics().Misspellings() {
		if m.Meant != "" {
			d.app.Log.Warn(fmt.Sprintf("%s is not a setting, and is ignored; did you mean %s?", m.Name, m.Meant))
		}
	}
}

func (d *daemon) buildAgent() error {
	d.agent = d.app.Agent(d.Buzz, d.Subscribe)
	db := d.agent.Store
	// A state that cannot be used is found now, and not at the first message.
	if err := db.CheckWritable(); err != nil {
		return err
	}
	opts := listen.Options{
		Agent: d.agent, Directory: d.agent.Directory, Relay: d.agent.Relay, Key: d.Buzz.Key, Store: db,
		Admission: d.agent.Admission, Control: d.agent.Control, HearAll: d.Buzz.Intake.HearAll, Group: d.Buzz.Group, Log: d.agent.Directory.WithNames(d.app.Log),
	}
	if d.app.Core.Provider == nil { // a provider has it as its system message
		opts.Persona = d.app.Core.Instruction
	}
	var logged string // the same failure recurs each time the channels are listed
	opts.OnChannels = func(ctx context.Context, channels []directory.Channel) {
		err := d.agent.SyncProfile(ctx, channels)
		if err != nil && ctx.Err() == nil && err.Error() != logged {
			logged = err.Error()
			d.app.Log.Warn("cannot publish the profile, so the agent may be missing from @-completion", "err", err)
		}
		if d.Subscribe {
			d.agent.OpenOwnerDM(ctx, channels)
		}
	}
	d.listener = listen.New(opts)
	return nil
}

// listenHTTP binds the address, if one is set.
func (d *daemon) listenHTTP() (serveFunc, error) {
	e := d.Endpoints
	if e.Listen == "" {
		return serveNothing, nil
	}
	opts, err := d.httpOptions()
	if err != nil {
		return nil, err
	}
	return bind(e.Listen, httpserver.Handler(opts), d.app.Log, "webhook", e.WebhookToken != "", "acp", e.ACPToken != "", "mcp", e.MCPToken != "")
}

// bind listens at an address, and logs that with the details.
func bind(address string, handler http.Handler, log *slog.Logger, details ...any) (serveFunc, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", settings.Listen, err)
	}
	log.Info("listening", append([]any{"address", listener.Addr().String()}, details...)...)
	return func(ctx context.Context) error { return httpserver.Serve(ctx, listener, handler, log) }, nil
}

func (d *daemon) httpOptions() (httpserver.Options, error) {
	endpoints, log := d.Endpoints, d.app.Log
	routes, err := d.hostRoutes()
	if err != nil {
		return httpserver.Options{}, err
	}
	hub := &link.Hub{Busy: d.hasBuzzTurns}
	remote := d.remoteACP(hub)
	serveACP := func(ctx context.Context, in io.Reader, out io.Writer) error { return acp.Serve(ctx, in, out, remote) }
	opts := httpserver.Options{Routes: routes, Health: d.health, Metrics: d.writeMetrics}
	opts.ACP = httpserver.Endpoint{Token: endpoints.ACPToken, Handler: httpserver.Socket(serveACP)}
	var offered []*tools.Tool
	if d.agent != nil {
		offered = channeltools.ByToken(d.agent.Channels, d.Buzz.Home, d.jobCheck())
		opts.Webhook = httpserver.Endpoint{Token: endpoints.WebhookToken, Handler: httpserver.Webhook(d.listener.AcceptWebhook, log)}
	}
	if d.lendsProjects() {
		offered = append(offered, project.HubTools(hub)...)
		opts.Routes = append(opts.Routes, httpserver.Route{Pattern: "GET " + link.Path, Endpoint: httpserver.Endpoint{Token: endpoints.ACPToken, Handler: hub}})
	}
	if len(offered) > 0 {
		opts.MCP = httpserver.Endpoint{Token: endpoints.MCPToken, Handler: tools.Handler(settings.Program, d.app.Version, offered)}
	}
	return opts, nil
}

package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"buzz-hermes-acp/acp"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/settings"
	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz"
	"buzz-hermes-acp/tools"
)

const (
	// firstSweep leaves a copy that is only asked for its models, and then killed, out of recovery.
	firstSweep = 2 * time.Second
	// sweepWorkers is small, since every copy in the pool sweeps.
	sweepWorkers = 2
)

func newACP(a *app) *cobra.Command {
	cmd := command("acp", "Serve ACP on stdio, for buzz-acp or an editor (the default)", 0, func([]string) error { return runACP(a) })
	// An editor's terminal login adds "init" to the arguments that it starts us with.
	login := newInit(a)
	login.Hidden = true
	cmd.AddCommand(login)
	return cmd
}

func runACP(a *app) error {
	if err := a.start(slog.LevelWarn); err != nil {
		return err
	}
	ctx := untilStopped()
	background, end := context.WithCancel(ctx)
	pool := &poolMember{app: a, ctx: background}
	defer pool.wait()
	defer end()
	opts := a.stdioOptions()
	opts.Teammate, opts.OnHarness = pool.teammate, pool.sweepSoon
	if isTerminal(os.Stdin) {
		fmt.Fprintf(os.Stderr, "Serving ACP on stdio, for buzz-acp or an editor. For other commands, see `%s --help`.\n", program)
	}
	return acp.Serve(ctx, os.Stdin, os.Stdout, opts)
}

// stdioOptions are those for a client on this machine.
func (a *app) stdioOptions() acp.Options {
	opts := a.acpOptions(a.sessions())
	opts.StartMCP = func(servers []tools.Server) (runtime.Toolbox, func()) {
		clients := tools.NewClients(servers, a.log)
		return toolbox(clients.Tools), clients.Close
	}
	opts.Reload = func() (*acp.Options, error) {
		// A second app, since turns that are running still use this one.
		next := &app{envFile: a.envFile}
		if err := next.load(); err != nil || maps.Equal(next.source.Saved, a.source.Saved) {
			return nil, err
		}
		if _, err := next.source.Core(); err != nil {
			return nil, errors.New(next.source.Secrets().Mask(err.Error()))
		}
		a.onClose(next.close)
		if err := next.configure(slog.LevelWarn); err != nil {
			return nil, err
		}
		fresh := next.stdioOptions()
		return &fresh, nil
	}
	return opts
}

func (a *app) acpOptions(rt *runtime.Runtime) acp.Options {
	onHermes := a.core.Provider == nil
	return acp.Options{
		Version: version, Runtime: rt, MissingKey: onHermes && a.core.HermesKey == "", RemoteTools: onHermes,
		Mask: a.secrets.Mask, Wire: a.wire, Log: a.log,
	}
}

// poolMember is this process as one of the harness's copies. Its teammate is built on first need,
// and from then on also picks up what dead copies left behind.
type poolMember struct {
	app *app
	ctx context.Context

	mu      sync.Mutex
	team    *buzz.Teammate
	running sync.WaitGroup
}

func (p *poolMember) teammate() (*buzz.Teammate, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.team != nil || p.ctx.Err() != nil {
		return p.team, p.ctx.Err()
	}
	s, err := p.app.source.Buzz(true)
	if err != nil {
		return nil, err
	}
	// The quota is shared by copies that cannot pace each other, and each has one turn at a time.
	s.Pace = false
	ag := p.app.agent(s, false)
	// The harness may have been given another relay as a flag, and answers would wait here for ever.
	if s.Publish && p.app.source.Env[settings.RelayURL] == "" {
		if _, err := ag.relay.Info(p.ctx); err != nil {
			return nil, fmt.Errorf("%s is not set, and no relay answers at %s; give it to buzz-acp in its environment, not as a flag", settings.RelayURL, s.RelayURL)
		}
	}
	p.team = ag.Teammate
	p.running.Go(func() { p.team.Run(p.ctx, sweepWorkers) })
	return p.team, nil
}

func (p *poolMember) sweepSoon() {
	time.AfterFunc(firstSweep, func() {
		if _, err := p.teammate(); err != nil {
			p.app.log.Debug("not looking for unfinished work", "err", err)
		}
	})
}

func (p *poolMember) wait() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.running.Wait()
}

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"

	"buzz-hermes-acp/acp"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/door"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/settings"
	"buzz-hermes-acp/runtime/buzz"
	"buzz-hermes-acp/runtime/buzz/listen"
	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/tools"
	"buzz-hermes-acp/tools/channel"
)

// daemon is what relay and serve have in common.
type daemon struct {
	live    bool // it hears the relay itself
	doors   settings.Doors
	buzz    settings.Buzz // Key is nil if no open door needs a relay
	hearing settings.Hearing

	agent    agent
	listener *listen.Listener
}

func (d *daemon) readDoors(a *app) (err error) {
	d.doors, err = a.source.Doors()
	return err
}

func (d *daemon) readBuzz(a *app, gated bool) error {
	var buzzErr, hearingErr error
	d.buzz, buzzErr = a.source.Buzz(false)
	d.hearing, hearingErr = a.source.Hearing(d.buzz.Owner, gated)
	if gated && d.buzz.Key != nil && d.buzz.Owner == d.buzz.Key.Public() {
		hearingErr = errors.Join(hearingErr, settings.Problems{string(settings.Owner) + ": is the agent's own key; give the npub of the person who owns it"})
	}
	return errors.Join(buzzErr, hearingErr)
}

// channels returns those in which relay would hear messages now.
func (d *daemon) channels(ctx context.Context, ag agent) ([]buzz.Channel, error) {
	if d.buzz.Group != "" {
		if heard, err := listen.CanHear(ctx, ag.relay, d.buzz.Group); !heard {
			return nil, err
		}
	}
	return listen.Channels(ctx, ag.Teammate, d.buzz.Group)
}

// isPlain reports whether err only says that the relay is a plain NIP-29 one, as the settings expect.
func (d *daemon) isPlain(err error) bool {
	return d.buzz.Group != "" && errors.Is(err, buzz.ErrNoRecords)
}

// run returns when it is told to stop, leaving running turns for the next start to pick up.
func (d *daemon) run(a *app) error {
	var parts sync.WaitGroup
	defer parts.Wait()
	ctx, end := context.WithCancel(untilStopped())
	defer end()
	if d.buzz.Key != nil {
		if err := d.join(a); err != nil {
			return err
		}
	}
	serve, err := d.openDoors(a)
	if err != nil {
		return err
	}
	if d.listener != nil {
		// A process that only offers tools leaves turns to those that were set up for them.
		workers := d.buzz.MaxTurns
		if !d.live && d.doors.WebhookToken == "" {
			workers = 0
		}
		parts.Go(func() { d.agent.Run(ctx, workers) })
	}
	if d.doors.WebhookToken != "" {
		parts.Go(func() { d.listener.RunHooks(ctx) })
	}
	if d.live {
		parts.Go(func() { d.listener.Run(ctx) })
	}
	return serve(ctx)
}

func (d *daemon) join(a *app) error {
	d.agent = a.agent(d.buzz, d.live)
	if err := d.agent.rt.Store().Write(func(*store.Tx) {}); err != nil {
		return err
	}
	opts := listen.Options{
		Teammate: d.agent.Teammate, Relay: d.agent.relay, Key: d.buzz.Key, Store: d.agent.rt.Store(), Gate: d.hearing.Gate,
		Handle: d.buzz.Handle, Name: defaultName, HearAll: d.hearing.HearAll, Group: d.buzz.Group, Log: a.log,
	}
	if a.core.Provider == nil { // a provider has it as its system message
		opts.Persona = a.core.Instruction
	}
	var problem string // logged once, though it is met at every listing
	opts.OnChannels = func(ctx context.Context, channels []buzz.Channel) {
		_, err := d.agent.PublishProfile(ctx, a.profile(d.buzz, d.hearing), channels)
		if err != nil && ctx.Err() == nil && !d.isPlain(err) && err.Error() != problem {
			problem = err.Error()
			a.log.Warn("cannot publish the profile, so the agent may be missing from @-completion", "err", err)
		}
	}
	d.listener = listen.New(opts)
	return nil
}

// openDoors binds the listener, if there is to be one, and returns what serves until ctx ends.
func (d *daemon) openDoors(a *app) (func(context.Context) error, error) {
	if d.doors.Listen == "" {
		return func(ctx context.Context) error { <-ctx.Done(); return nil }, nil
	}
	listener, err := net.Listen("tcp", d.doors.Listen)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", settings.Listen, err)
	}
	remote := a.acpOptions(a.sessions())
	remote.Remote = true
	opts := door.Options{Health: d.health, Metrics: d.writeMetrics, Log: a.log}
	opts.ACP = door.Door{Token: d.doors.ACPToken, Handler: door.Socket(func(ctx context.Context, in io.Reader, out io.Writer) error {
		return acp.Serve(ctx, in, out, remote)
	})}
	if d.listener != nil {
		opts.Webhook = door.Door{Token: d.doors.WebhookToken, Handler: door.Webhook(d.listener.Hook, a.log)}
		opts.MCP = door.Door{Token: d.doors.MCPToken, Handler: tools.Handler(program, version, channel.ByToken(d.agent.Teammate, d.buzz.Home))}
	}
	a.log.Info("listening", "address", listener.Addr().String(),
		"webhook", d.doors.WebhookToken != "", "acp", d.doors.ACPToken != "", "mcp", d.doors.MCPToken != "")
	return func(ctx context.Context) error { return door.Serve(ctx, listener, opts) }, nil
}

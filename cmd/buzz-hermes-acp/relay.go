package main

import (
	"context"
	"errors"
	"log/slog"
	"sync"

	"github.com/spf13/cobra"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/settings"
	"buzz-hermes-acp/runtime/buzz"
	"buzz-hermes-acp/runtime/buzz/listen"
	"buzz-hermes-acp/runtime/store"
)

func newRelay(a *app) *cobra.Command {
	cmd := command("relay", "Join the relay directly, with no harness", 0, func([]string) error { return runRelay(a) })
	cmd.Long = cmd.Short + ".\n\nIt answers until it is stopped, and picks up unfinished work at its next start. Run `init` first."
	return cmd
}

func runRelay(a *app) error {
	var d daemon
	if err := a.start(slog.LevelInfo, func() error { return errors.Join(d.readDoors(a), d.readBuzz(a, true)) }); err != nil {
		return err
	}
	d.live = true
	return d.run(a)
}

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

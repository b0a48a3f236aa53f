package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"

	"github.com/VictoriaMetrics/metrics"
	"github.com/spf13/cobra"

	"buzz-hermes-acp/acp"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/door"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/settings"
	"buzz-hermes-acp/tools"
	"buzz-hermes-acp/tools/channel"
)

func newServe(a *app) *cobra.Command {
	return command("serve", "Open only the HTTP doors: /webhook, /acp and /mcp", 0, func([]string) error { return runServe(a) })
}

func runServe(a *app) error {
	var d daemon
	if err := a.start(slog.LevelInfo, func() error {
		err := d.readDoors(a)
		if d.doors.WebhookToken != "" || d.doors.MCPToken != "" {
			err = errors.Join(err, d.readBuzz(a, d.doors.WebhookToken != ""))
		}
		return err
	}); err != nil {
		return err
	}
	if cmp.Or(d.doors.WebhookToken, d.doors.ACPToken, d.doors.MCPToken) == "" {
		a.log.Warn("every door is shut; set BUZZ_HERMES_WEBHOOK_TOKEN, BUZZ_HERMES_ACP_TOKEN or BUZZ_HERMES_MCP_TOKEN to open one")
	}
	d.doors.Listen = cmp.Or(d.doors.Listen, settings.DefaultListen)
	return d.run(a)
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

func (d *daemon) health() error {
	if d.live && !d.listener.Stats().Connected {
		return errors.New("not connected to the relay")
	}
	return nil
}

func (d *daemon) writeMetrics(w io.Writer) {
	metrics.WriteProcessMetrics(w)
	metrics.WriteFDMetrics(w)
	if d.listener == nil {
		return
	}
	stats, connected := d.listener.Stats(), uint64(0)
	if stats.Connected {
		connected = 1
	}
	metrics.WriteGaugeUint64(w, "buzz_hermes_connected", connected)
	metrics.WriteGaugeUint64(w, "buzz_hermes_channels", uint64(stats.Channels))
	metrics.WriteCounterUint64(w, "buzz_hermes_reconnects_total", uint64(stats.Reconnects))
	metrics.WriteCounterUint64(w, "buzz_hermes_messages_accepted_total", uint64(stats.Accepted))
	metrics.WriteCounterUint64(w, "buzz_hermes_messages_ignored_total", uint64(stats.Ignored))
	status, err := d.agent.Status()
	if err != nil {
		return
	}
	var running uint64
	for _, work := range status.Work {
		if work.Running {
			running++
		}
	}
	metrics.WriteGaugeUint64(w, "buzz_hermes_messages_running", running)
	metrics.WriteGaugeUint64(w, "buzz_hermes_messages_waiting", uint64(len(status.Work))-running)
	metrics.WriteGaugeUint64(w, "buzz_hermes_messages_undelivered", uint64(len(status.Undelivered)))
}

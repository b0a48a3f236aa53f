package daemon

import (
	"errors"
	"io"

	"github.com/VictoriaMetrics/metrics"
)

func (d *daemon) health() error {
	if d.Subscribe && !d.listener.Stats().Connected {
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

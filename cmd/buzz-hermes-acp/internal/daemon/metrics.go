package daemon

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"buzz-hermes-acp/runtime"

	"github.com/VictoriaMetrics/metrics"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/undumpable"
)

func (d *daemon) health() error {
	if d.Subscribe && !d.listener.Stats().Connected {
		return errors.New("not connected to the relay")
	}
	return d.stateHealth()
}

// stateHealth fails while the state cannot be written. Anyone may ask, so a result stands for a second.
func (d *daemon) stateHealth() error {
	if d.agent == nil {
		return nil
	}
	d.probe.Do(func() {
		if err := d.agent.Store.CheckWritable(); err != nil {
			d.stateProblem.Store(new(runtime.Explain(err)))
		} else {
			d.stateProblem.Store(nil)
		}
	})
	if problem := d.stateProblem.Load(); problem != nil {
		return errors.New(*problem)
	}
	return nil
}

func (d *daemon) writeMetrics(w io.Writer) {
	writeProcessMetrics(w)
	d.writeAgentMetrics(w)
}

func (d *daemon) writeAgentMetrics(w io.Writer) {
	writeTurnMetrics(w, d.app.Tally.Counts())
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

// writeProcessMetrics writes the library's metrics, but for those of I/O, which it cannot read in an undumpable process.
func writeProcessMetrics(w io.Writer) {
	defer metrics.WriteFDMetrics(w)
	var page strings.Builder
	metrics.WriteProcessMetrics(&page)
	for line := range strings.Lines(page.String()) {
		if !strings.HasPrefix(line, "process_io_") {
			fmt.Fprint(w, line)
		}
	}
	names := map[string]string{
		"rchar": "read_bytes", "wchar": "written_bytes", "syscr": "read_syscalls", "syscw": "write_syscalls",
		"read_bytes": "storage_read_bytes", "write_bytes": "storage_written_bytes",
	}
	for line := range strings.Lines(undumpable.IOCounters()) {
		if counter, value, _ := strings.Cut(line, ": "); names[counter] != "" {
			fmt.Fprintf(w, "process_io_%s_total %s", names[counter], value)
		}
	}
}

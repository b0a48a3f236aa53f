package daemon

import (
	"fmt"
	"io"

	"github.com/VictoriaMetrics/metrics"

	"buzz-hermes-acp/runtime/record"
)

// writeTurnMetrics writes what this process has recorded. No label holds a person, a channel or a tool,
// of which there can be any number.
func writeTurnMetrics(w io.Writer, counts record.Counts) {
	counter := func(n int, format string, labels ...any) {
		metrics.WriteCounterUint64(w, "buzz_hermes_"+fmt.Sprintf(format, labels...), uint64(max(n, 0)))
	}
	var turns int
	for _, outcome := range record.Outcomes() {
		turns += counts.Turns[outcome]
		counter(counts.Turns[outcome], "turns_total{outcome=%q}", outcome)
	}
	for i, bound := range record.Bounds {
		counter(counts.Within[i], `turn_duration_seconds_bucket{le="%g"}`, bound)
	}
	counter(turns, `turn_duration_seconds_bucket{le="+Inf"}`)
	metrics.WriteCounterFloat64(w, "buzz_hermes_turn_duration_seconds_sum", counts.Seconds)
	counter(turns, "turn_duration_seconds_count")
	counter(counts.Usage.Input, `tokens_total{direction="input"}`)
	counter(counts.Usage.Output, `tokens_total{direction="output"}`)
	metrics.WriteCounterFloat64(w, "buzz_hermes_cost_usd_total", record.RoundCost(counts.Usage.Cost))
	for _, decision := range []record.Decision{record.Approved, record.Denied} {
		for _, release := range []record.Release{record.Released, record.Maybe, record.Withheld} {
			counter(counts.Approvals[record.ApprovalClass{Decision: decision, Release: release}], "approvals_total{decision=%q,release=%q}", decision, release)
		}
	}
	counter(counts.Judged, "judged_commands_total")
}

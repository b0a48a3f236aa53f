package buzz

import (
	"errors"
	"testing"

	"pgregory.net/rapid"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/store"
)

var (
	errBackend = runtime.Failf(errors.New("500"), "Hermes failed.")
	errStore   = runtime.Failf(&store.Error{Err: errors.New("full")}, "The disk is full.")
)

func TestOutcome(t *testing.T) {
	opened, submitted, started := store.Turn{Phase: store.Opened}, store.Turn{Phase: store.Submitted}, store.Turn{Phase: store.Started, Run: "run"}
	stopping := func(turn store.Turn, why store.StopReason) store.Turn { turn.Stop = why; return turn }
	for name, c := range map[string]struct {
		ending
		want outcome
	}{
		"a finished run":                     {ending{turn: started}, answered},
		"one that hit a limit":               {ending{turn: started, stop: runtime.TokenLimit}, answered},
		"one that finished as we exit":       {ending{turn: started, exiting: true}, leftOpen},
		"the same with no run to read again": {ending{turn: store.Turn{Phase: store.Started}, exiting: true}, answered},
		"one that finished before a /stop":   {ending{turn: stopping(started, store.StopCommand)}, stopped},
		"one that finished before SIGTERM":   {ending{turn: stopping(started, store.StopShutdown)}, answered},
		"a cancel":                           {ending{turn: stopping(started, store.StopCancel), stop: runtime.Cancelled}, stopped},
		"a shutdown in mid-run":              {ending{turn: stopping(started, store.StopShutdown), stop: runtime.Cancelled}, shutDown},
		"a shutdown before the run":          {ending{turn: stopping(opened, store.StopShutdown), stop: runtime.Cancelled}, requeued},
		"an exit in mid-run":                 {ending{turn: started, stop: runtime.Cancelled, exiting: true}, leftOpen},
		"an exit while submitting":           {ending{turn: submitted, stop: runtime.Cancelled, exiting: true}, leftOpen},
		"a failed run":                       {ending{turn: started, err: errBackend}, failed},
		"a refused request":                  {ending{turn: submitted, err: errBackend}, rejected},
		"a failure after tools, with no id":  {ending{turn: submitted, err: errBackend, usedTools: true}, failed},
		"a request that may have started":    {ending{turn: submitted, err: runtime.ErrInterrupted}, failed},
		"a store that fails before the run":  {ending{turn: opened, err: errStore}, requeued},
		"a store that fails in a takeover":   {ending{turn: started, err: errStore}, leftOpen},
		"one that fails in a resubmission":   {ending{turn: submitted, err: errStore, takeover: true}, leftOpen},
		"a backend that is down":             {ending{turn: opened, err: runtime.ErrUnavailable}, postponed},
		"a backend that is busy":             {ending{turn: submitted, err: runtime.ErrUnavailable}, postponed},
		"one that may have the request":      {ending{turn: submitted, err: runtime.ErrUnavailable, lingering: true}, unreachable},
		"one that went away in mid-run":      {ending{turn: started, err: runtime.ErrUnavailable}, unreachable},
		"one that never came back":           {ending{turn: submitted, err: runtime.ErrUnavailable, lingering: true, overdue: true}, failed},
		"an answer on the relay":             {ending{turn: opened, err: errAnswered}, duplicate},
		"too many hops":                      {ending{turn: opened, err: errHopLimit}, hopLimit},
	} {
		check.Equal(t, name, c.outcome(), c.want)
	}
}

func TestNoOutcomeRepeatsWorkOrDropsARequestInSilence(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		e := ending{
			turn: store.Turn{
				Phase: store.Phase(rapid.IntRange(1, 3).Draw(t, "phase")), Stop: store.StopReason(rapid.IntRange(0, 3).Draw(t, "stop request")),
				Run: rapid.SampledFrom([]store.RunID{"", "run"}).Draw(t, "run"),
			},
			stop:      rapid.SampledFrom([]runtime.StopReason{runtime.Completed, runtime.Cancelled, runtime.RoundLimit}).Draw(t, "stop"),
			err:       rapid.SampledFrom([]error{nil, errBackend, errStore, runtime.ErrInterrupted, runtime.ErrUnavailable}).Draw(t, "error"),
			lingering: rapid.Bool().Draw(t, "lingering"), overdue: rapid.Bool().Draw(t, "overdue"),
			usedTools: rapid.Bool().Draw(t, "tools"), exiting: rapid.Bool().Draw(t, "exiting"),
		}
		o := e.outcome()
		if o == requeued && e.turn.Phase != store.Opened || o == postponed && (e.lingering || e.turn.Run != "") {
			t.Errorf("a request that may have been sent is queued again")
		}
		if o == rejected && (e.turn.Run != "" || e.usedTools) {
			t.Errorf("an edit could repeat work")
		}
		check.Equal(t, "nothing is posted exactly if a person or the harness said stop", o == stopped, e.turn.Stop >= store.StopCancel)
		if o == answered && (e.err != nil || e.stop == runtime.Cancelled) {
			t.Errorf("a run that did not finish is an answer")
		}
	})
}

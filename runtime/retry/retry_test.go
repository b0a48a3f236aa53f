package retry

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"buzz-hermes-acp/runtime/check"
)

type busy time.Duration

func (busy) Error() string               { return "busy" }
func (b busy) RetryDelay() time.Duration { return time.Duration(b) }

func TestDoStopsWhereThePolicySays(t *testing.T) {
	lasting := func(d time.Duration) func(error) time.Duration { return func(error) time.Duration { return d } }
	for name, c := range map[string]struct {
		policy   Policy
		err      error
		attempts int
	}{
		"success":                   {Policy{}, nil, 1},
		"a final error":             {Policy{Timeout: lasting(0)}, errors.New("no"), 1},
		"a limit on attempts":       {Policy{Attempts: 3}, errors.New("no"), 3},
		"a wait within the timeout": {Policy{Timeout: lasting(25 * time.Second)}, busy(10 * time.Second), 3},
		"a wait past the timeout":   {Policy{Timeout: lasting(time.Second)}, busy(time.Minute), 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			attempts := 0
			err := Run(t.Context(), c.policy, func() error { attempts++; return c.err })
			check.Equal(t, name+": attempts", attempts, c.attempts)
			check.Equal(t, name+": error", err, c.err)
		})
	}
}

func TestPausesVaryAndStayWithinTheLongest(t *testing.T) {
	next, seen, longest := Policy{First: time.Second / 2, Longest: time.Minute}.Pauses(), map[time.Duration]bool{}, time.Duration(0)
	for range 1000 {
		pause := next()
		seen[pause], longest = true, max(longest, pause)
	}
	if longest > time.Minute || longest < 50*time.Second || len(seen) < 900 {
		t.Errorf("%d different pauses, of up to %s", len(seen), longest)
	}
}

func TestReconnectIsPromptAfterAConnectionThatLasted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, stop := context.WithCancel(t.Context())
		var pauses []time.Duration
		Reconnect(ctx, Policy{First: time.Second, Longest: time.Minute}, func() error {
			switch len(pauses) {
			case 10:
				time.Sleep(time.Hour)
			case 11:
				stop()
			}
			return errors.New("lost")
		}, func(_ error, pause time.Duration) { pauses = append(pauses, pause) })
		if pauses[9] < 20*time.Second || pauses[10] > 2*time.Second {
			t.Errorf("pauses: %v", pauses)
		}
	})
}

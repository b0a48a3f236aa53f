package relay

import (
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func spend(t *testing.T, q *quota, p priority, n int) (times []time.Time) {
	for range n {
		if err := q.take(t.Context(), p); err != nil {
			t.Error(err)
		}
		times = append(times, time.Now())
	}
	return times
}

func TestNoWindowHoldsMoreThanTheRelayAllows(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBudget(false)
		for _, c := range []struct {
			quota  *quota
			limit  int
			window time.Duration
		}{{b.calls, 300, time.Minute}, {b.frames, 50, 5 * time.Second}, {b.events, 60, time.Minute}, {b.uploads, 30, time.Minute}} {
			times := spend(t, c.quota, forAnswers, 4*c.limit)
			for i, end := range times[c.limit:] {
				if end.Sub(times[i]) <= c.window {
					t.Fatalf("%d requests within %s", c.limit+1, c.window)
				}
			}
			if took := time.Since(times[0]); took > 6*c.window {
				t.Errorf("four windows' worth took %s", took)
			}
		}
	})
}

func TestLightOrUnpacedTrafficNeverWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start, calls := time.Now(), newBudget(false).calls
		spend(t, calls, bestEffort, 20)
		spend(t, calls, forReads, 20)
		spend(t, calls, forAnswers, 20)
		spend(t, newBudget(true).calls, bestEffort, 1000)
		if waited := time.Since(start); waited != 0 {
			t.Errorf("waited %s", waited)
		}
	})
}

func TestAnswersOvertakeAQueueOfReads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		calls := newBudget(false).calls
		var readers sync.WaitGroup
		for range 500 {
			readers.Go(func() { spend(t, calls, forReads, 1) })
		}
		time.Sleep(10 * time.Second)
		if err := calls.take(t.Context(), bestEffort); !errors.Is(err, ErrNoBudget) {
			t.Errorf("a bestEffort got %v", err)
		}
		start := time.Now()
		times := spend(t, calls, forAnswers, 40)
		if !times[9].Equal(start) || slices.MaxFunc(times, time.Time.Compare).Sub(start) > 9*time.Second {
			t.Errorf("ten answers took %s and forty %s", times[9].Sub(start), time.Since(start))
		}
		readers.Wait()
	})
}

func TestRetryAfterHoldsEvenAnUnpacedQuota(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start, calls := time.Now(), newBudget(true).calls
		calls.pauseFor(newRefusal(429, "rate-limited: quota exceeded; retry in 17s"))
		calls.pauseFor(newRefusal(429, "rate-limited: quota exceeded; retry in 2s"))
		calls.pauseFor(newRefusal(403, "restricted: you are timed out until 99999999999"))
		if waited := spend(t, calls, forAnswers, 1)[0].Sub(start); waited != 17*time.Second {
			t.Errorf("waited %s", waited)
		}
	})
}

func TestARushOfTurnsIsNotPacedAndNeverStopsTheAnswersAfterIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start, calls := time.Now(), newBudget(false).calls
		times := spend(t, calls, bestEffort, 30) // 👀, for as many as the quota allows
		for range 60 {
			times = append(times, spend(t, calls, forReads, 1)...)
			times = append(times, spend(t, calls, forAnswers, 1)...)
		}
		if waited := time.Since(start); waited != 0 {
			t.Errorf("sixty turns waited %s", waited)
		}
		if err := calls.take(t.Context(), bestEffort); !errors.Is(err, ErrNoBudget) {
			t.Errorf("a bestEffort got %v", err)
		}
		times = append(times, spend(t, calls, forAnswers, 1000)...)
		for i, at := range times[1:] {
			if gap := at.Sub(times[i]); gap > time.Second {
				t.Fatalf("call %d waited %s", i+1, gap)
			}
			if i >= 299 && at.Sub(times[i-299]) <= time.Minute {
				t.Fatalf("301 calls within a minute, up to call %d", i+1)
			}
		}
	})
}

package faults

import (
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
)

const poolSize = 10

func eachGeneration(t *testing.T, test func(*faultInjector)) {
	for _, generation := range []hermestest.Generation{hermestest.Classic, hermestest.Modern} {
		t.Run(generation.String(), func(t *testing.T) {
			t.Parallel()
			test(newFaultInjector(t, generation))
		})
	}
}

// The simulated harness behaves as the real one does: one prompt at a time in each channel, any idle
// copy, SIGKILL, and a retry that may hold newer events. Sometimes it forgets instead of retrying.
func TestNothingIsLostOrDoubledUnderTheHarness(t *testing.T) {
	t.Parallel()
	mentions, kills := intVariable("FAULT_MENTIONS", 120), intVariable("FAULT_KILLS", 12)
	eachGeneration(t, func(f *faultInjector) {
		idle := make(chan *testenv.HarnessProcess, poolSize)
		for range poolSize {
			idle <- f.env.Spawn()
		}
		var sent atomic.Int64
		var channels sync.WaitGroup
		for _, channel := range f.channels {
			channels.Go(func() {
				var batch []nostr.Event
				for {
					n := int(sent.Add(1))
					if n <= mentions {
						batch = append(batch, f.mention(channel))
					} else if len(batch) == 0 {
						return
					}
					if f.offer(idle, batch, min(kills, n*kills*5/4/mentions)) {
						batch = nil
					}
				}
			})
		}
		channels.Wait()
		f.env.Spawn() // a restarted harness has a new copy, which soon looks for unfinished work
		f.stopFaultsAndDrain()
		f.checkOutcomes(kills)
	})
}

// offer reports whether the harness is done with the batch. It kills the copy if fewer than due
// have been killed.
func (f *faultInjector) offer(idle chan *testenv.HarnessProcess, batch []nostr.Event, due int) bool {
	c := <-idle
	f.mu.Lock()
	kill := f.kills < due
	if kill {
		f.kills++
	}
	f.mu.Unlock()
	pending := c.Offer(batch...)
	f.restartServers(due)
	if f.intN(20) == 0 {
		f.sleepUpTo(40 * time.Millisecond)
		f.env.Hermes.CutStreams()
	}
	if kill {
		f.sleepUpTo([]time.Duration{10, 40, 150}[f.intN(3)] * time.Millisecond)
		c.Kill()
		c = f.env.Spawn()
	}
	_, err := pending.StopReason(f.env.T.Context())
	idle <- c
	return err == nil || f.ran(batch[len(batch)-1].ID) && f.intN(2) == 0
}

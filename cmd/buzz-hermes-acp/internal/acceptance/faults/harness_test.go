package faults

import (
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/rig"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
)

const poolSize = 10

func eachGeneration(t *testing.T, test func(*storm)) {
	for _, generation := range []hermestest.Generation{hermestest.Classic, hermestest.Modern} {
		t.Run(generation.String(), func(t *testing.T) { test(newStorm(t, generation)) })
	}
}

// The played harness has the real one's habits: one prompt at a time in each channel, any idle
// copy, SIGKILL, and a retry that may hold newer events. Sometimes it forgets instead of retrying.
func TestNothingIsLostOrDoubledUnderTheHarness(t *testing.T) {
	t.Parallel()
	mentions, kills := setting("FAULT_MENTIONS", 120), setting("FAULT_KILLS", 12)
	eachGeneration(t, func(s *storm) {
		idle := make(chan *rig.Copy, poolSize)
		for range poolSize {
			idle <- s.Copy()
		}
		var sent atomic.Int64
		var channels sync.WaitGroup
		for _, channel := range s.channels {
			channels.Go(func() {
				var batch []nostr.Event
				for {
					n := int(sent.Add(1))
					if n <= mentions {
						batch = append(batch, s.mention(channel))
					} else if len(batch) == 0 {
						return
					}
					if s.offer(idle, batch, min(kills, n*kills*5/4/mentions)) {
						batch = nil
					}
				}
			})
		}
		channels.Wait()
		s.Copy() // a restarted harness has a new copy, whose first sweep comes soon
		s.calm()
		s.judge(kills)
	})
}

// offer reports whether the harness is done with the batch. It kills the copy if fewer than due
// have been killed.
func (s *storm) offer(idle chan *rig.Copy, batch []nostr.Event, due int) bool {
	c := <-idle
	s.mu.Lock()
	doomed := s.kills < due
	if doomed {
		s.kills++
	}
	s.mu.Unlock()
	pending := c.Offer(batch...)
	if s.below(20) == 0 {
		s.pause(40 * time.Millisecond)
		s.Hermes.CutStreams()
	}
	if doomed {
		s.pause([]time.Duration{10, 40, 150}[s.below(3)] * time.Millisecond)
		c.Kill()
		c = s.Copy()
	}
	_, err := pending.StopReason(s.T.Context())
	idle <- c
	return err == nil || s.ran(batch[len(batch)-1].ID) && s.below(2) == 0
}

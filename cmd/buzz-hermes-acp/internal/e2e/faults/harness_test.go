package faults

import (
	"sync"
	"testing"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/nostr"
)

const (
	poolSize = 10
	// readTimeout is how long a correction waits for the model to begin the work that it corrects.
	readTimeout = 10 * time.Second
)

// The simulated harness behaves as the real one does: one prompt at a time in each channel, any idle
// copy, steers, SIGKILL, and a retry that may hold newer events. Sometimes it forgets instead of retrying.
func TestNothingIsLostOrDoubledUnderTheHarness(t *testing.T) {
	t.Parallel()
	mentions, kills := size()
	eachGeneration(t, func(s *scenario) {
		idle := make(chan *testenv.HarnessProcess, poolSize)
		for range poolSize {
			idle <- s.env.Spawn()
		}
		var channels sync.WaitGroup
		for _, channel := range s.people.channels {
			channels.Go(func() {
				var batch []nostr.Event
				for {
					n := s.people.count()
					if s.needsMentions(mentions) {
						batch = append(batch, s.people.mention(channel).Event)
					} else if len(batch) == 0 {
						return
					}
					s.awaitBacklog(maxBacklog, drainTimeout)
					batch = s.offer(idle, batch, min(kills, n*kills*5/4/mentions))
				}
			})
		}
		channels.Wait()
		s.env.Spawn() // a restarted harness has a new copy, which soon looks for unfinished work
		s.stopFaultsAndDrain()
		s.checkOutcomes(kills)
	})
}

// offer gives a batch to an idle copy, and returns the events that the harness must offer again. It
// kills the copy if fewer than killsDue have been killed.
func (s *scenario) offer(idle chan *testenv.HarnessProcess, batch []nostr.Event, killsDue int) (again []nostr.Event) {
	process := <-idle
	defer func() { idle <- process }()
	prompt, last := process.Offer(batch...), s.people.find(batch[len(batch)-1].ID)
	s.faults.restartServers(killsDue)
	if last.task == correctTask && !s.model.hasRead(last.ID) && awaitUpTo(readTimeout, func() bool { return s.model.hasRead(last.ID) }) {
		if correction := s.people.correct(last).Event; process.SteerWith(correction) != nil {
			again = append(again, correction)
		}
	}
	if s.random.oneIn(20) {
		s.random.sleepUpTo(40 * time.Millisecond)
		s.env.Hermes.CutStreams()
	}
	if s.faults.takeKill(killsDue) {
		s.random.sleepUpTo([]time.Duration{10, 40, 150, 1000}[s.random.intN(4)] * time.Millisecond)
		process.Kill()
		process = s.env.Spawn()
	}
	_, err := prompt.StopReason(s.env.T.Context())
	if forgets := s.model.hasRead(last.ID) && s.random.oneIn(2); err == nil || forgets {
		return again
	}
	return append(batch, again...)
}

package faults

import (
	"sync"
	"time"
)

const (
	// killsPerRestart is how many of our processes are killed for each restart of Hermes, and of the relay.
	killsPerRestart = 5
	// Every so many restarts of Hermes are a crash, which ends the turns that are running. A short
	// run has too few mentions to make up for those, and has no crash.
	restartsPerCrash = 10
	longestDowntime  = 3 * time.Second
)

// restarter restarts one server in the background, one restart at a time.
type restarter struct {
	busy  sync.Mutex
	done  sync.WaitGroup
	count int
}

// restartIfDue starts the next restart, counting from one, if fewer than due were made and none is under way.
func (r *restarter) restartIfDue(due int, restart func(n int)) {
	if !r.busy.TryLock() {
		return
	}
	r.done.Go(func() {
		defer r.busy.Unlock()
		if r.count < due {
			r.count++
			restart(r.count)
		}
	})
}

// restartServers keeps the restarts in step with the kills. Hermes and the relay are down at
// different times, or overlap by chance.
func (f *faultInjector) restartServers(kills int) {
	f.hermes.restartIfDue(kills/killsPerRestart, func(n int) {
		if n%restartsPerCrash == 0 {
			f.env.Hermes.Kill()
		} else {
			f.env.Hermes.Terminate()
		}
		f.sleepUpTo(longestDowntime)
		f.env.Hermes.StartAgain()
	})
	f.relay.restartIfDue((kills+killsPerRestart/2)/killsPerRestart, func(int) {
		f.relayDown.Store(true)
		f.env.Relay.CutSockets()
		f.sleepUpTo(longestDowntime)
		f.relayDown.Store(false)
	})
}

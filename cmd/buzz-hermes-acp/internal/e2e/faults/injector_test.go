package faults

import (
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

const (
	// killsPerRestart is how many of the agent's processes are killed for each restart of Hermes, and of the relay.
	killsPerRestart = 5
	// Every so many restarts of Hermes are a crash, which ends the turns that are running. A short
	// run has too few mentions to make up for those, and has no crash.
	restartsPerCrash = 10
	longestDowntime  = 3 * time.Second
)

// faultInjector makes a share of all calls fail, and restarts Hermes and the relay.
type faultInjector struct {
	env    *testenv.Env
	random *random

	// spareSubscriptions gives those a tenth of the faults. A new socket makes over a dozen, and a fault in any
	// may cut it. A process that is never restarted would so spend most of its time in the longest pause.
	spareSubscriptions bool

	hermes, relay restarter
	relayDown     atomic.Bool

	mu    sync.Mutex
	kills int
}

func (f *faultInjector) start() {
	f.env.Relay.SetFault(func(call relaytest.Call) relaytest.Fault {
		if f.relayDown.Load() {
			return relaytest.Fault{Drop: true}
		}
		if f.spareSubscriptions && call.Path == "REQ" && !f.random.oneIn(10) {
			return relaytest.Fault{}
		}
		return pick(f.random, relaytest.Fault{DropAck: true}, relaytest.Fault{DropAck: true}, relaytest.Fault{Drop: true},
			relaytest.Fault{Status: http.StatusInternalServerError},
			relaytest.Fault{Status: http.StatusTooManyRequests, Refuse: "rate-limited: too many concurrent requests"})
	})
	f.setHermesFault(func(*http.Request) hermestest.Fault {
		return pick(f.random, hermestest.Fault{Status: http.StatusTooManyRequests}, hermestest.Fault{Status: http.StatusInternalServerError},
			hermestest.Fault{DropAfter: true})
	})
}

// stop returns once both servers are up, and no more calls fail.
func (f *faultInjector) stop() {
	f.hermes.done.Wait()
	f.relay.done.Wait()
	f.env.Relay.SetFault(nil)
	f.setHermesFault(nil)
}

func (f *faultInjector) setHermesFault(choose func(*http.Request) hermestest.Fault) {
	f.env.Hermes.SetFault(choose)
	f.env.Hermes.Profiles.Get(guestProfile).SetFault(choose)
}

// pick gives each fault a chance of one in fifty.
func pick[F any](r *random, faults ...F) (fault F) {
	if n := r.intN(50); n < len(faults) {
		return faults[n]
	}
	return fault
}

// takeKill reports whether fewer than due processes have been killed, and then counts one more.
func (f *faultInjector) takeKill(due int) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.kills >= due {
		return false
	}
	f.kills++
	return true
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
		f.random.sleepUpTo(longestDowntime)
		f.env.Hermes.StartAgain()
	})
	f.relay.restartIfDue((kills+killsPerRestart/2)/killsPerRestart, func(int) {
		f.relayDown.Store(true)
		f.env.Relay.CutSockets()
		f.random.sleepUpTo(longestDowntime)
		f.relayDown.Store(false)
	})
}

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

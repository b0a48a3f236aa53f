package hermestest

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"time"

	"buzz-hermes-acp/runtime/retry"
)

// This file imitates crashes, shutdowns and restarts of Hermes's process. Call its methods from one goroutine at a time.

// Restart is a crash and an instant return at the same URL. Transcripts survive. Classic forgets
// every run, Modern keeps those with an idempotency key, and Durable keeps all; of the kept runs,
// an unfinished one becomes `interrupted` on Modern and `unknown` on Durable.
func (s *Server) Restart() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.replaceProcess()
	s.http.CloseClientConnections()
}

// RestartAs is [Server.Restart] with an upgrade or a downgrade.
func (s *Server) RestartAs(g Generation) {
	s.locked(func() { s.gen = g })
	s.Restart()
}

// Kill is a crash: turns end where they are, and connections are refused until [Server.StartAgain].
func (s *Server) Kill() {
	s.stopServing()
	s.locked(s.replaceProcess)
}

// Terminate is what Hermes does on SIGTERM. It tells the streams of unfinished runs that they were
// cancelled or interrupted, and refuses connections until [Server.StartAgain]. The turns themselves
// go on and store their answers, apart from those that were still queued.
func (s *Server) Terminate() {
	for _, each := range withProfiles(s) {
		each.locked(func() {
			each.draining = true
			for _, r := range each.known {
				r.abandon()
			}
		})
	}
	s.await(func(r *run) bool { return len(r.readers) == 0 }, streamGrace)
	s.stopServing()
}

// streamGrace is how long a Hermes that shuts down lets its streams take their last event. Only a frozen one needs it all.
const streamGrace = 2 * time.Second

// abandon ends a run for its clients, and leaves its turn going.
func (r *run) abandon() {
	if r.finished {
		return
	}
	if r.gen == Classic {
		r.emit("run.cancelled", object{})
		r.setStatus("cancelled", "")
	} else {
		r.emit("run.interrupted", object{"error": "The gateway is shutting down."})
	}
	r.abandoned = true
	if !r.begun {
		r.interrupt()
	}
	r.wake()
}

// StartAgain serves at the same URL after [Server.Kill] or [Server.Terminate]. Like a supervisor, it
// first waits for the old process to finish its turns. The runs are then as after [Server.Restart].
func (s *Server) StartAgain() {
	s.await(func(r *run) bool { return r.finished }, time.Hour)
	s.locked(s.replaceProcess)
	listenAgain(s)
}

// StartBeforeExit is [Server.StartAgain] for a Classic Hermes after [Server.Terminate], without the wait. The
// new process knows no run, while the old one goes on with its turns and stores their answers.
func StartBeforeExit(s *Server) {
	for _, each := range withProfiles(s) {
		each.locked(func() {
			clear(each.known)
			each.draining = false
		})
	}
	listenAgain(s)
}

func listenAgain(s *Server) {
	// Another socket may have taken the port for a moment.
	policy := retry.Policy{First: time.Millisecond, Longest: time.Second, Timeout: func(error) time.Duration { return time.Minute }}
	listener, err := retry.Do(context.Background(), policy, func() (net.Listener, error) {
		return net.Listen("tcp", s.http.Listener.Addr().String())
	})
	if err != nil {
		panic(err)
	}
	next := &httptest.Server{Listener: listener, Config: &http.Server{Handler: gatewayHandler(s)}}
	next.Start()
	s.locked(func() { s.http = next })
}

// await waits until done holds for every run, or the timeout has passed.
func (s *Server) await(done func(*run) bool, timeout time.Duration) {
	for deadline := time.Now().Add(timeout); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		var waiting bool
		for _, each := range withProfiles(s) {
			each.locked(func() { waiting = waiting || slices.ContainsFunc(each.runs, func(r *run) bool { return !done(r) }) })
		}
		if !waiting {
			return
		}
	}
}

func (s *Server) stopServing() { _ = s.http.Config.Close() }

// replaceProcess ends the process, and keeps what the next one would find on disk. It needs the lock.
func (s *Server) replaceProcess() {
	s.kill()
	s.process, s.kill = context.WithCancel(context.Background())
	for id, r := range s.known {
		r.closed, r.waiting = true, nil
		status := "lost"
		switch {
		case s.gen == Durable:
			status = "unknown"
		case s.gen == Modern && r.key != "":
			status = "interrupted"
		default:
			delete(s.known, id)
			delete(s.keys, r.key)
		}
		if !r.finished {
			r.finished, r.Crashed, r.Status = true, true, status
			if status != "unknown" {
				r.release()
			}
		}
	}
	s.active, s.draining = 0, false
	for _, profile := range s.Profiles.byName {
		profile.locked(func() {
			profile.gen = s.gen
			profile.replaceProcess()
		})
	}
}

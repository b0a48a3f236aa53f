package hermes

import (
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
)

// lostBeforeItBegan returns a request whose run was waiting for a thread when end took Hermes down, as
// the next holder of the lease finds it. The session has an earlier turn with the same words.
func lostBeforeItBegan(t *testing.T, g hermestest.Generation, end func(*hermestest.Server)) (fixture, runtime.Request) {
	release := make(chan struct{})
	r := newFixture(t, hermestest.Options{Generation: g, Threads: 1, Script: func(p prompt) modelReply {
		if p.Input == "hold" {
			return modelReply{Text: []string{"held"}, Wait: release}
		}
		return say("pong")
	}})
	r.ask("ping").wantAnswer(t, "pong")
	var overtaken atomic.Bool
	r.server.SetFault(func(req *http.Request) fault {
		if req.Method == http.MethodPost && !overtaken.Swap(true) {
			other := patient("hold")
			other.Session = "other"
			begin(t.Context(), r.newBackend(), other, &recorder{})
			check.Eventually(t, "the thread to be taken", func() bool { return len(r.server.Prompts()) == 2 })
		}
		return fault{}
	})
	req, w := patient("ping"), &recorder{}
	wait := r.begin(req, w)
	check.Eventually(t, "the run", func() bool { return w.runID() != "" })
	end(r.server)
	wait().wantUnavailable(t, "not reachable", true)
	close(release)
	r.server.StartAgain()
	req.Resume, req.Checkpoint = w.run, w.checkpoint
	r.b = r.newBackend()
	return r, req
}

func TestRunThatARestartEndedBeforeItBeganIsSentAgainOnce(t *testing.T) {
	for name, end := range map[string]func(*hermestest.Server){"shutdown": (*hermestest.Server).Terminate, "crash": (*hermestest.Server).Kill} {
		t.Run(name, func(t *testing.T) {
			forGenerations(t, withRuns[:2], func(t *testing.T, g hermestest.Generation) {
				r, req := lostBeforeItBegan(t, g, end)
				w := &recorder{}
				r.begin(req, w)().wantAnswer(t, "pong")
				// A process that died before it recorded the second run's id leaves the first one's.
				req.Checkpoint = w.checkpoint
				r.begin(req, &recorder{})().wantAnswer(t, "pong")
				check.Equal(t, "model calls", len(r.server.Prompts()), 3)
			})
		})
	}
}

func TestRunWhoseIDWasNotRecordedIsSentAgainIfItNeverBegan(t *testing.T) {
	t.Parallel()
	r, req := lostBeforeItBegan(t, hermestest.Modern, (*hermestest.Server).Terminate)
	req.Resume, req.Resubmit = "", true
	r.begin(req, &recorder{})().wantAnswer(t, "pong")
	check.Equal(t, "model calls", len(r.server.Prompts()), 3)
}

func TestAnotherProcessWaitsForARunThatTheOldHermesIsFinishing(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	r := newFixture(t, hermestest.Options{Script: rounds(modelReply{Text: []string{"stored"}, Wait: release})})
	req, w := patient("work"), &recorder{}
	req.SaveCheckpoint = w.Submitting
	wait := r.begin(req, w)
	check.Eventually(t, "the run", func() bool { return len(r.server.Prompts()) > 0 && r.server.Runs()[0].Followed })
	r.server.Terminate()
	wait().wantUnavailable(t, "not reachable", true)
	hermestest.StartBeforeExit(r.server)

	req.Resume, req.Checkpoint = w.run, w.checkpoint
	hasty := r.newBackend()
	hasty.finishTimeout = time.Millisecond
	begin(t.Context(), hasty, req, &recorder{})().wantInterrupted(t)
	reads := len(r.requestsTo("/messages"))
	wait = begin(t.Context(), r.newBackend(), req, &recorder{})
	check.Eventually(t, "a second look", func() bool { return len(r.requestsTo("/messages")) > reads+1 })
	close(release)
	wait().wantAnswer(t, "stored")
}

func TestRunThatStoredAnyRowIsNotSentAgain(t *testing.T) {
	t.Parallel()
	r := newFixture(t, hermestest.Options{Generation: hermestest.Modern, Script: rounds(modelReply{Wait: make(chan struct{})})})
	req, w := patient("work"), &recorder{}
	wait := r.begin(req, w)
	check.Eventually(t, "the run", func() bool { return w.runID() != "" && len(r.server.Prompts()) > 0 })
	r.server.Kill()
	wait()
	r.server.StartAgain()
	req.Resume, req.Checkpoint, req.Input.Text = w.run, w.checkpoint, "words that Hermes stored in another form"
	r.begin(req, &recorder{})().wantInterrupted(t)
	check.Equal(t, "runs", len(r.server.Runs()), 1)
}

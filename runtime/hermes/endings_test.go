package hermes

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
)

// liveAndResumed runs a turn and then takes it over, as another process would. Both must pass want.
func (s *caseEnv) liveAndResumed(text string, want func(outcome, *recorder)) {
	req, w := s.request(text), &recorder{}
	want(begin(s.t.Context(), s.b, req, w)(), w)
	req.Resume, req.Checkpoint, w = w.run, w.checkpoint, &recorder{}
	want(begin(s.t.Context(), s.backend(s.target.transport), req, w)(), w)
}

func remember(text string) modelReply {
	args := map[string]any{"action": "add", "target": "memory", "content": "Note " + text}
	return modelReply{Text: []string{text}, Calls: []hermestest.Call{{Name: "memory", Args: args}}}
}

func caseHousekeeping(s *caseEnv) {
	look := hermestest.Shell("echo hi")
	look.Text = []string{"Looking."}
	for want, script := range map[string]hermestest.Script{
		"It is 42.\n\nSaved.":            rounds(look, remember("It is 42."), say("Saved.")),
		"One.\n\nTwo.\n\nSaved.":         rounds(remember("One."), remember("Two."), say("Saved.")),
		"Found it.":                      rounds(remember("Noting this first."), look, say("Found it.")),
		"Said twice. Saved.":             rounds(remember("Said twice."), say("Said twice. Saved.")),
		"Nothing follows":                rounds(remember("Nothing follows"), say()),
		"Operation interrupted: a quote": rounds(say("Operation interrupted: a quote")),
	} {
		s.setScript(script)
		s.liveAndResumed("the same question", func(o outcome, w *recorder) {
			o.wantAnswer(s.t, want)
			last := want[strings.LastIndex(want, "\n")+1:]
			check.Equal(s.t, "times that "+last+" is shown", strings.Count(w.text(), last), 1)
			check.Contains(s.t, w.text(), want)
		})
	}
}

func caseCutOff(s *caseEnv) {
	cutOff := modelReply{Text: []string{"Half of it."}, CutOff: true}
	for _, input := range []string{"write", "look and write"} {
		s.setScript(func(p prompt) modelReply {
			if p.Input == "look and write" && p.Round == 0 {
				return hermestest.Shell("echo hi")
			}
			return cutOff
		})
		s.liveAndResumed(input, func(o outcome, w *recorder) {
			check.NoError(s.t, o.err)
			check.Equal(s.t, "stop", o.Stop, runtime.TokenLimit)
			check.Matches(s.t, o.Answer, `^(Half of it\.\s*)+$`)
			check.Equal(s.t, "text", withoutSpace(w.text()), withoutSpace(o.Answer))
		})
	}
}

func caseRoundLimit(s *caseEnv) {
	s.setScript(func(p prompt) modelReply {
		if p.Round >= maxRounds || p.Input != "go on for ever" {
			return say("ok")
		}
		return hermestest.Shell(fmt.Sprint("echo ", p.Round))
	})
	s.liveAndResumed("go on for ever", func(o outcome, _ *recorder) {
		check.NoError(s.t, o.err)
		check.Equal(s.t, "ending", []any{o.Stop, o.Answer}, []any{runtime.RoundLimit, "ok" + roundLimitNote})
	})
}

func caseGivingUp(s *caseEnv) {
	for words, reply := range map[string]modelReply{
		"invalid tool call": {Calls: []hermestest.Call{{Name: hermestest.UnknownTool}}},
		"empty content":     say(),
	} {
		s.setScript(rounds(reply))
		s.liveAndResumed("try "+words, func(o outcome, w *recorder) {
			o.wantNotice(s.t, words)
			check.Equal(s.t, "text", w.text(), "")
		})
	}
}

// killedAtSubmission returns the request as the next process finds it, if this one died after
// recording it. Sent says whether it went out.
func (s *caseEnv) killedAtSubmission(text string, sent bool) runtime.Request {
	ctx, die := context.WithCancelCause(s.t.Context())
	dying := s.backend(roundTripper(func(req *http.Request) (*http.Response, error) {
		if req.Method != http.MethodPost {
			return s.target.transport.RoundTrip(req)
		}
		if sent {
			res, err := s.target.transport.RoundTrip(req)
			check.NoError(s.t, errors.Join(err, res.Body.Close()))
		}
		die(runtime.ErrDetached)
		return nil, errors.New("killed")
	}))
	req, w := s.request(text), &recorder{}
	req.CanWait = true
	begin(ctx, dying, req, w)()
	req.Resubmit, req.Checkpoint = true, w.checkpoint
	return req
}

// askOnce gives the session an answered turn with the words that the case will repeat.
func (s *caseEnv) askOnce(text string) {
	s.setScript(rounds(say("the earlier answer")))
	s.ask(text, &recorder{}).wantAnswer(s.t, "the earlier answer")
}

// finishTurn tries a turn until it is no longer handed back, as a caller that can wait does.
func (s *caseEnv) finishTurn(req runtime.Request, w *recorder) (o outcome) {
	check.Eventually(s.t, "the turn to end", func() bool {
		o = begin(s.t.Context(), s.b, req, w)()
		return !errors.Is(o.err, runtime.ErrUnavailable)
	})
	return o
}

func caseSubmissionStarted(s *caseEnv) {
	s.askOnce("again")
	s.setScript(rounds(hermestest.Shell("sleep 1.5"), remember("New."), say("Saved.")))
	req, w := s.killedAtSubmission("again", true), &recorder{}
	s.finishTurn(req, w).wantAnswer(s.t, "New.\n\nSaved.")
	check.Equal(s.t, "text", w.text(), "New.\n\nSaved.")
	check.Equal(s.t, "model calls", len(s.modelPrompts()), 1+3)
}

func caseSubmissionLost(s *caseEnv) {
	s.askOnce("again")
	s.setScript(rounds(say("new")))
	s.finishTurn(s.killedAtSubmission("again", false), &recorder{}).wantAnswer(s.t, "new")
	check.Equal(s.t, "model calls", len(s.modelPrompts()), 2)
}

func caseShutdown(s *caseEnv) {
	s.askOnce("again")
	release := make(chan struct{})
	s.setScript(rounds(hermestest.Shell("echo hi"), modelReply{Text: []string{"stored"}, Wait: release}))
	req, w := s.request("again"), &recorder{}
	req.CanWait = true
	wait := begin(s.t.Context(), s.b, req, w)
	check.Eventually(s.t, "the last round", func() bool { return len(s.modelPrompts()) == 3 && len(w.calls()) == 1 })
	s.target.terminate()
	wait().wantUnavailable(s.t, "not reachable", true)
	close(release)
	check.NoError(s.t, s.target.startAgain())
	req.Resume, req.Checkpoint = w.run, w.checkpoint
	o := s.finishTurn(req, &recorder{})
	if s.target.interruptsAtShutdown {
		o.wantNotice(s.t, "interrupted after 1 tool call (`terminal`)")
	} else {
		o.wantAnswer(s.t, "stored")
	}
	check.Equal(s.t, "model calls", len(s.modelPrompts()), 3)
}

func TestInterruptedTurnSaysWhatItHadDone(t *testing.T) {
	forGenerations(t, withRuns, func(t *testing.T, g hermestest.Generation) {
		var second atomic.Bool
		r := newFixture(t, hermestest.Options{Generation: g, Script: func(p prompt) modelReply {
			if !second.Load() {
				return say("the earlier answer")
			}
			return rounds(hermestest.Shell("echo secret"), remember("Half."), hermestest.Shell("sleep 600"))(p)
		}})
		r.ask("work").wantAnswer(t, "the earlier answer")
		second.Store(true)
		req, w := patient("work"), &recorder{}
		wait := r.begin(req, w)
		check.Eventually(t, "the last tool", func() bool { return len(w.calls()) == 3 })
		r.server.Kill()
		wait().wantUnavailable(t, "not reachable", true)
		r.server.StartAgain()
		req.Resume, req.Checkpoint = w.run, w.checkpoint
		o := r.begin(req, &recorder{})()
		o.wantInterrupted(t)
		check.Equal(t, "notice", runtime.Explain(o.err),
			"Hermes restarted, so the work was interrupted after 3 tool calls (`terminal` ×2, `memory`). I have not repeated it.")
		second.Store(false)
		r.ask("next").wantAnswer(t, "the earlier answer")
	})
}

func TestInventedToolNamesStayOutOfANotice(t *testing.T) {
	t.Parallel()
	check.Equal(t, "calls", describeCalls([]string{"@all `x`", "patch"}), " after 2 tool calls (`patch`, others)")
}

func TestOnlyThisTurnsRowsAreTaken(t *testing.T) {
	t.Parallel()
	rows := []row{
		{ID: "1", Role: roleUser, Content: "go", At: 10}, {ID: "2", Role: roleAssistant, Content: "old", Finish: finishStop},
		{ID: "3", Role: roleUser, Content: "go", At: 20},
		{ID: "4", Role: roleUser, Content: "from another client"}, {ID: "5", Role: roleAssistant, Content: "theirs", Finish: finishStop},
	}
	for _, c := range []struct {
		rows   []row
		before runtime.Checkpoint
		found  bool
	}{
		{rows[:2], runtime.Checkpoint{At: time.Unix(1, 0), Read: true, LastRow: "2"}, false},
		{rows[:2], runtime.Checkpoint{At: time.Unix(15, 0)}, false},
		{rows[:2], runtime.Checkpoint{}, false},
		{rows, runtime.Checkpoint{At: time.Unix(99, 0), Read: true, LastRow: "2"}, true},
		{rows, runtime.Checkpoint{At: time.Unix(15, 0)}, true},
	} {
		turn, found := rowsSince(c.rows, runtime.Request{Input: runtime.Input{Text: "go"}, Checkpoint: c.before})
		check.Equal(t, fmt.Sprint(c.before), []any{found, len(turn)}, []any{c.found, 0})
	}
}

func TestAMessageThatHermesDidNotAcceptIsNoAnswer(t *testing.T) {
	t.Parallel()
	model := func(text rowContent, finish string) row {
		return row{Role: roleAssistant, Content: text, Finish: finish}
	}
	hermes := func(text rowContent) row { return row{Role: roleUser, Content: text} }
	promise, goOn := model("I'll do that now.", finishStop), hermes("[System: Continue now.]")
	for name, c := range map[string]struct {
		rows []row
		want string
	}{
		"told to go on":       {[]row{promise, goOn}, ""},
		"told to call a tool": {[]row{promise, hermes("Your previous turn indicated a tool call")}, ""},
		"went on":             {[]row{promise, goOn, model("Done.", finishStop)}, "Done."},
		"cut off":             {[]row{model("Do", finishLength), goOn, model("ne.", finishStop)}, "Done."},
		"a change of model":   {[]row{model("Done.", finishStop), hermes("[System: The active model for this chat has changed]")}, "Done."},
	} {
		check.Equal(t, name, readStoredTurn(c.rows).final, c.want)
	}
}

// newBusyFixture returns a Hermes whose only thread is taken by a turn, until release is called.
func newBusyFixture(t *testing.T, g hermestest.Generation) (r fixture, release func()) {
	held := make(chan struct{})
	r = newFixture(t, hermestest.Options{Generation: g, Threads: 1, Script: func(p prompt) modelReply {
		if p.Input == "hold" {
			return modelReply{Text: []string{"held"}, Wait: held}
		}
		return say("pong")
	}})
	other := request("hold")
	other.Session = "other"
	begin(t.Context(), r.newBackend(), other, &recorder{})
	r.awaitModel()
	r.b.checkInterval, r.b.client.timeout, r.b.queueTimeout = 20*time.Millisecond, time.Second, 100*time.Millisecond
	return r, func() { close(held) }
}

func TestHermesWithEveryThreadTakenIsBusyAndNotDead(t *testing.T) {
	t.Parallel()
	r, release := newBusyFixture(t, hermestest.Classic)
	r.begin(patient("ping"), &recorder{})().wantUnavailable(t, "busy", false)

	o := r.begin(detailed("ping"), &recorder{})()
	o.wantNotice(t, "busy with other work")
	o.wantNotice(t, "nothing was run")
	_, err := r.b.Transcript(t.Context(), "past")
	for _, err := range []error{err, r.b.Forget(t.Context(), "past")} {
		check.Contains(t, runtime.Explain(err), "busy with other work")
	}
	check.Equal(t, "runs", len(r.server.Runs()), 1)

	// A turn that Hermes may have is not given up.
	req, w := request("ping"), &recorder{}
	req.Session, req.Resubmit, req.Checkpoint = "sent", true, runtime.Checkpoint{At: time.Now(), Read: true}
	wait := r.begin(req, w)
	check.Eventually(t, "its read to time out", func() bool { return len(r.requestsTo("/sent/messages")) > 1 })
	check.Equal(t, "keepalives", len(seen[runtime.Alive](w)) > 0, true)
	release()
	wait().wantAnswer(t, "pong")
}

func TestStatusThatHangsWhileHealthAnswersIsWaitedFor(t *testing.T) {
	t.Parallel()
	r := newFixture(t, hermestest.Options{})
	req, w := patient("ping"), &recorder{}
	r.begin(req, w)().wantAnswer(t, "pong")
	r.b.client.timeout, req.Resume = time.Second, w.run
	r.injectFault(string(w.run), 7, fault{Hang: true})
	r.begin(req, w)().wantAnswer(t, "pong")
}

func TestSubmissionIsNotRepeatedWhileItMayBeQueued(t *testing.T) {
	t.Parallel()
	r, release := newBusyFixture(t, hermestest.Classic)
	// Reads get through, as they do when a run has its thread and has yet to store its input.
	r.b.client.api = New(Options{URL: r.server.URL(), Key: r.server.Key(), HTTP: &http.Client{Transport: roundTripper(func(req *http.Request) (*http.Response, error) {
		if strings.HasSuffix(req.URL.Path, "/messages") && len(r.server.Prompts()) == 1 {
			req.URL.Path = "/v1/runs/none"
		}
		return http.DefaultTransport.RoundTrip(req)
	})}}).client.api
	r.b.queueTimeout = 2 * arrivalTime
	r.injectFault("/runs", 1, fault{DropAfter: true})
	req, w := patient("ping"), &recorder{}
	r.begin(req, w)().wantUnavailable(t, "busy", true)
	release()
	req.Resubmit, req.Checkpoint = true, w.checkpoint
	r.begin(req, w)().wantAnswer(t, "pong")
	check.Equal(t, "runs", len(r.server.Runs()), 2)
}

func TestOneFailedHealthCheckDoesNotEndTheWaitForARunWithoutAnID(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	r := newFixture(t, hermestest.Options{Script: rounds(modelReply{Text: []string{"pong"}, Wait: release})})
	r.b.client.timeout = 2 * time.Second
	r.injectFault("/runs", 1, fault{DropAfter: true})
	wait := r.begin(patient("ping"), &recorder{})
	r.awaitModel()
	time.Sleep(r.b.client.timeout + time.Second) // the turn stores nothing for longer than the timeout
	r.injectFault("/detailed", 1, fault{Status: http.StatusInternalServerError})
	time.Sleep(time.Second)
	close(release)
	wait().wantAnswer(t, "pong")
}

func TestSubmissionIsNotRepeatedWithoutProof(t *testing.T) {
	t.Parallel()
	r := newFixture(t, hermestest.Options{})
	r.b.queueTimeout = 2 * arrivalTime
	r.injectFault("/detailed", -1, fault{Status: http.StatusNotFound})
	req := patient("ping")
	req.Resubmit, req.Checkpoint = true, runtime.Checkpoint{At: time.Now(), Read: true}
	r.begin(req, &recorder{})().wantNotice(t, "may or may not have started")
	check.Equal(t, "runs", len(r.server.Runs()), 0)
}

func TestRefusedSubmissionGivesTheReasonAndWhatMayHaveRun(t *testing.T) {
	t.Parallel()
	r := newFixture(t, hermestest.Options{Generation: hermestest.Modern})
	for resubmit, want := range map[bool]string{false: "No.", true: "No. An earlier attempt may or may not have started the work."} {
		req := request("ping")
		req.Resubmit = resubmit
		o := r.begin(req, &recorder{failSubmitting: runtime.Failf(nil, "No.")})()
		check.Equal(t, "notice", runtime.Explain(o.err), want)
	}
	check.Equal(t, "runs", len(r.server.Runs()), 0)
}

func TestRunThatWasStillQueuedAtARestartIsSentAgain(t *testing.T) {
	t.Parallel()
	r := newFixture(t, hermestest.Options{Threads: 1, Script: func(p prompt) modelReply {
		if p.Input == "hold" {
			return modelReply{Wait: make(chan struct{})}
		}
		return say("pong")
	}})
	var overtaken atomic.Bool
	r.server.SetFault(func(req *http.Request) fault {
		if req.Method == http.MethodPost && !overtaken.Swap(true) {
			other := request("hold")
			other.Session = "other"
			begin(t.Context(), r.newBackend(), other, &recorder{})
			r.awaitModel()
		}
		return fault{}
	})
	w := &recorder{}
	wait := r.begin(request("ping"), w)
	check.Eventually(t, "the run", func() bool { return w.runID() != "" })
	req, lost := patient("ping"), w.runID()
	r.server.Restart()
	wait().wantAnswer(t, "pong")
	// A process that died before it recorded the second run's id leaves the first one's.
	req.Resume, req.Checkpoint = lost, w.checkpoint
	r.begin(req, &recorder{})().wantAnswer(t, "pong")
	check.Equal(t, "model calls", len(r.server.Prompts()), 2)
}

func TestEverySentenceOfGivingUpIsAFailure(t *testing.T) {
	t.Parallel()
	for _, output := range []string{
		"(empty)", "Response truncated due to output length limit", "Operation interrupted.",
		"⚠️ **Thinking Budget Exhausted**\n\nprivate", "⚠️ The model produced only internal reasoning and no final answer:\n\nprivate",
		"Stream repeatedly dropped mid tool-call (network)", "Incomplete REASONING_SCRATCHPAD after 2 retries",
		"Codex response remained incomplete after 3 attempts", "I stopped retrying terminal because it hit the tool-call guardrail (x)",
		"I apologize, but I encountered repeated errors: x", "I reached the iteration limit and couldn't generate a summary.",
	} {
		o, _ := replay(t, string(encode(map[string]string{"event": eventDelta, "delta": output})),
			string(encode(map[string]string{"event": eventRunCompleted, "output": output})))
		o.wantNotice(t, "without an answer")
		check.Lacks(t, runtime.Explain(o.err), "private")
	}
	o, _ := replay(t, `{"event":"run.completed","output":"Half\n\n⚠️ No reply: streaming stopped early and so on."}`)
	check.Equal(t, "a broken stream", o, outcome{Result: runtime.Result{Stop: runtime.TokenLimit, Answer: "Half"}})
}

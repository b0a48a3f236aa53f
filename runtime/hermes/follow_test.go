package hermes

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/hermes/hermestest"
)

func TestTextSurvivesACutAtAnyEvent(t *testing.T) {
	each(t, withRuns, func(t *testing.T, g hermestest.Generation) {
		first := hermestest.Shell("echo hi")
		first.Text = []string{"Let me ", "look."}
		r := newRig(t, hermestest.Options{Generation: g, Script: rounds(first, say("It ", "is ", "fine."))})
		for n := 1; n <= 10; n++ {
			r.CutAfter(n)
			w := &watcher{}
			r.begin(request("look"), w)().wantAnswer(t, "It is fine.")
			want := "Let me look.\n\nIt is fine."
			if n == 1 && g == hermestest.Classic {
				want = "Let me \n\nIt is fine."
			}
			equal(t, fmt.Sprint("text when cut after ", n), w.text(), want)
		}
		equal(t, "runs", len(r.Runs()), 10)
	})
}

func TestGapInAReplayLeavesNoHoleInTheText(t *testing.T) {
	t.Parallel()
	var deltas []string
	for i := range 3000 {
		deltas = append(deltas, fmt.Sprint(i, ","))
	}
	r := newRig(t, hermestest.Options{Generation: hermestest.Modern, Script: rounds(say(deltas...))})
	r.CutAfter(600)
	r.SetFault(func(req *http.Request) fault {
		if req.Header.Get("Last-Event-ID") != "" {
			eventually(t, "the run to end", func() bool { return r.Runs()[0].Status == "completed" })
		}
		return fault{}
	})
	w := &watcher{}
	r.begin(request("count"), w)().wantAnswer(t, strings.Join(deltas, ""))
	equal(t, "the text is the answer", w.text() == strings.Join(deltas, ""), true)
}

func TestStreamThatNeverOpenedIsTriedAgain(t *testing.T) {
	t.Parallel()
	r := newRig(t, hermestest.Options{Script: shellThenDone("rm -rf ./x")})
	r.spoil("/events", 2, fault{Status: http.StatusServiceUnavailable})
	r.begin(request("clean"), &watcher{decide: yes})().wantAnswer(t, "done")
	equal(t, "commands run", len(r.Executed()), 1)
}

func TestQuietWorkLivesAndSilentHermesDoesNot(t *testing.T) {
	each(t, []hermestest.Generation{hermestest.Classic, hermestest.ChatOnly, hermestest.Modern}, func(t *testing.T, g hermestest.Generation) {
		r := newRig(t, hermestest.Options{Generation: g, Script: shellThenDone("sleep 600")})
		r.b.quiet, r.b.patience = 20*time.Millisecond, time.Second
		w := &watcher{}
		wait := r.begin(request("work"), w)
		eventually(t, "keepalives for longer than the patience", func() bool { return len(seen[runtime.Alive](w)) > 60 })
		r.spoil("", -1, fault{Hang: true})
		before := len(seen[runtime.Alive](w))
		o := wait()
		o.wantNotice(t, "stopped answering")
		equal(t, "lingering", o.Lingering, true)
		equal(t, "keepalives ended", len(seen[runtime.Alive](w)) <= before+1, true)
	})
}

func TestEndBehindAFrozenStreamIsNoticed(t *testing.T) {
	each(t, withRuns, func(t *testing.T, g hermestest.Generation) {
		release := make(chan struct{})
		r := newRig(t, hermestest.Options{Generation: g, Script: rounds(hermestest.Shell("echo"), modelReply{Text: []string{"done"}, Wait: release})})
		r.b.quiet = 20 * time.Millisecond
		w := &watcher{}
		wait := r.begin(request("work"), w)
		eventually(t, "the stream", func() bool { return len(w.calls()) > 0 })
		r.FreezeStreams()
		close(release)
		wait().wantAnswer(t, "done")
		equal(t, "text", w.text(), "done")
	})
}

func TestResumeWaitsOutAShortOutageAndReportsDetail(t *testing.T) {
	each(t, withRuns, func(t *testing.T, g hermestest.Generation) {
		r := newRig(t, hermestest.Options{Generation: g, Script: shellThenDone("echo hi")})
		req, w := request("work"), &watcher{}
		r.begin(req, w)().wantAnswer(t, "done")
		req.Resume, req.Detail, w = w.run, true, &watcher{}
		r.spoil("", 5, fault{DropBefore: true})
		r.begin(req, w)().wantAnswer(t, "done")
		if calls := w.calls(); len(calls) != 1 || calls[0].Output != "hi" || calls[0].Status != runtime.Done {
			t.Errorf("calls: %+v", calls)
		}
	})
}

func TestSlowStopDoesNotHoldUpACancel(t *testing.T) {
	t.Parallel()
	r := newRig(t, hermestest.Options{Script: shellThenDone("sleep 600")})
	r.SetStopDelay(3 * cancelGrace)
	ctx, cancel := context.WithCancel(t.Context())
	w := &watcher{}
	wait := begin(ctx, r.b, request("work"), w)
	eventually(t, "the tool", func() bool { return len(w.calls()) > 0 })
	cancel()
	equal(t, "result", wait(), outcome{Result: runtime.Result{Stop: runtime.Cancelled, Lingering: true}})
	equal(t, "status", r.Runs()[0].Status, "stopping")
	equal(t, "waiting for the end", r.b.Stop(t.Context(), w.run), nil)
	equal(t, "status", r.Runs()[0].Status, "cancelled")
}

func TestStopFromElsewhereCancelsTheTurn(t *testing.T) {
	each(t, withRuns, func(t *testing.T, g hermestest.Generation) {
		r := newRig(t, hermestest.Options{Generation: g, Script: shellThenDone("sleep 600")})
		wait := r.begin(request("work"), &watcher{})
		r.awaitModel()
		equal(t, "stop", r.another().Stop(t.Context(), runtime.RunID(r.Runs()[0].ID)), nil)
		equal(t, "result", wait(), outcome{Result: runtime.Result{Stop: runtime.Cancelled}})
	})
}

func TestStopUnblocksASessionAfterARestart(t *testing.T) {
	t.Parallel()
	var turns atomic.Int32
	r := newRig(t, hermestest.Options{Generation: hermestest.Durable, Script: func(prompt) modelReply {
		if turns.Add(1) == 1 {
			return modelReply{Wait: make(chan struct{})}
		}
		return say("back")
	}})
	ctx, detach := context.WithCancelCause(t.Context())
	w := &watcher{}
	wait := begin(ctx, r.b, request("work"), w)
	eventually(t, "the run", func() bool { return turns.Load() > 0 && w.runID() != "" })
	detach(runtime.ErrDetached)
	wait()
	r.Restart()
	wait = r.begin(request("next"), &watcher{})
	eventually(t, "the next run to queue", func() bool { runs := r.Runs(); return len(runs) == 2 && runs[1].Status == "queued" })
	equal(t, "stop", r.b.Stop(t.Context(), w.run), nil)
	wait().wantAnswer(t, "back")
}

func TestSteerLandsOnceOrComesBack(t *testing.T) {
	each(t, withRuns, func(t *testing.T, g hermestest.Generation) {
		tool, answer := make(chan struct{}), make(chan struct{})
		first := hermestest.Shell("echo")
		first.Wait = tool
		r := newRig(t, hermestest.Options{Generation: g, Script: rounds(first, modelReply{Text: []string{"done"}, Wait: answer})})
		wait := r.begin(request("work"), &watcher{})
		r.awaitModel()
		run := runtime.RunID(r.Runs()[0].ID)
		refused := func(text string) bool { return errors.Is(r.b.Steer(t.Context(), run, text), runtime.ErrCannotSteer) }
		equal(t, "refused in time", refused("in time"), g == hermestest.Classic)
		equal(t, "refused too long", refused(strings.Repeat("x", maxText+1)), true)
		close(tool)
		eventually(t, "the second round", func() bool { return len(r.Prompts()) == 2 })
		r.spoil("/steer", 1, fault{DropAfter: true})
		equal(t, "refused unconfirmed", refused("late"), g == hermestest.Classic)
		close(answer)
		o := wait()
		o.wantAnswer(t, "done")
		equal(t, "refused after the end", refused("over"), true)
		if g != hermestest.Classic {
			equal(t, "read", fmt.Sprint(r.Prompts()[1].Steers), "[in time]")
			equal(t, "unsent", o.Unsent, "late")
		}
	})
}

func TestQuestionDoesNotHangARun(t *testing.T) {
	t.Parallel()
	for _, cutAfter := range []int{0, 1} {
		r := newRig(t, hermestest.Options{Generation: hermestest.Durable, Script: rounds(
			modelReply{Calls: []hermestest.Call{{Name: "clarify", Args: map[string]any{"question": "Which?"}}}}, say("Which?"))})
		r.spoil("/events", cutAfter, fault{Status: http.StatusNotFound})
		r.ask("do it").wantAnswer(t, "Which?")
		equal(t, "the model is told", gjson.Get(r.Prompts()[1].ToolResults[0], "user_response").Str, noAnswer)
	}
}

// play gives a turn events that no fake sends.
func play(t *testing.T, events ...string) (outcome, *watcher) {
	w := &watcher{}
	turn := &turn{obs: w, speech: speech{obs: w}, tools: newToolLog(w), seq: -1}
	turn.approvals = newApprovals(t.Context(), turn)
	var end status
	for _, event := range events {
		end = turn.handle(gjson.Parse(event))
	}
	res, err := turn.conclude(t.Context(), end)
	return outcome{res, New(Options{}).endpoint.Explain(err)}, w
}

func TestEndsThatOnlyNewerServersHave(t *testing.T) {
	t.Parallel()
	o, w := play(t, `not JSON`, `{"event":"subagent.start"}`, `{"event":"message.interim","text":"Hm.","already_streamed":false}`,
		`{"event":"run.failed","turn_exit_reason":"max_iterations_reached(9/9)","output":"So far."}`)
	equal(t, "result", o, outcome{Result: runtime.Result{Stop: runtime.RoundLimit, Answer: "So far."}})
	equal(t, "text", w.text(), "Hm.\n\nSo far.")
	o, _ = play(t, `{"event":"run.failed"}`)
	o.wantNotice(t, "no reason")
	o, _ = play(t, `{"event":"run.interrupted"}`)
	o.wantInterrupted(t)
}

func TestAnswerIsSaidExactlyOnce(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ commentary, said, answer, rest string }{
		{"", "", "All of it", "All of it"},
		{"", "Hel", "Hello", "lo"},
		{"", "one ", "one two", "two"},
		{"", "one", "one two", " two"},
		{"Looking.", "\n\nné", "née", "e"},
		{"", "a\n\n\nb ", "a\n\nb", ""},
		{"", "false startthe answer", "the answer", ""},
		{"", "Looking.", "Found.", "\n\nFound."},
		{"Looking.", "", "Looking.", ""},
		{"Looking.", "", "", ""},
	} {
		w := &watcher{}
		s := speech{obs: w}
		s.say(c.commentary)
		s.pause()
		s.say(c.said)
		s.finish(c.answer)
		equal(t, fmt.Sprintf("%q", c), w.text(), c.commentary+c.said+c.rest)
	}
}

// counter is the cheapest observer.
type counter struct {
	watcher
	events int
}

func (c *counter) Emit(runtime.Event) { c.events++ }

func BenchmarkDeltaHandling(b *testing.B) {
	const event = `{"event": "message.delta", "run_id": "run_0123456789abcdef0123456789abcdef", "timestamp": 1798865249.9095, "delta": "word "}`
	obs, data := &counter{}, []byte(event)
	t := &turn{obs: obs, speech: speech{obs: obs}, seq: -1}
	for b.Loop() {
		t.handle(gjson.ParseBytes(data))
	}
	b.ReportMetric(float64(obs.events)/b.Elapsed().Seconds(), "deltas/s")
}

// BenchmarkDeltasOverHTTP includes the fake's own work.
func BenchmarkDeltasOverHTTP(b *testing.B) {
	for _, g := range []hermestest.Generation{hermestest.Classic, hermestest.Modern, hermestest.ChatOnly} {
		b.Run(g.String(), func(b *testing.B) {
			r := newRig(b, hermestest.Options{Generation: g, Unrecorded: true, Script: rounds(say(slices.Repeat([]string{"word "}, 100_000)...))})
			obs := &counter{}
			for b.Loop() {
				req := request("talk")
				req.Session = runtime.SessionID(req.Key)
				if _, err := r.b.Run(b.Context(), req, obs); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(obs.events)/b.Elapsed().Seconds(), "deltas/s")
		})
	}
}

// BenchmarkWarmTurn includes the fake's own work.
func BenchmarkWarmTurn(b *testing.B) {
	for _, turns := range []int{1, 100, 1000} {
		b.Run(fmt.Sprint(turns, " earlier turns"), func(b *testing.B) {
			r := newRig(b, hermestest.Options{Generation: hermestest.Modern, Unrecorded: true})
			for range turns {
				r.ask("ping").wantAnswer(b, "pong")
			}
			r.RestartAs(hermestest.Classic)
			// Hermes saves the turn elsewhere, so that the history stays the same size.
			r.b = New(Options{URL: r.URL(), Key: r.Key(), HTTP: &http.Client{Transport: roundTripper(func(req *http.Request) (*http.Response, error) {
				if req.Method == http.MethodPost {
					body, _ := io.ReadAll(req.Body)
					req.Body = io.NopCloser(bytes.NewReader(bytes.Replace(body, []byte(`"session"`), []byte(`"scratch"`), 1)))
				}
				return http.DefaultTransport.RoundTrip(req)
			})}})
			for b.Loop() {
				r.ask("ping").wantAnswer(b, "pong")
			}
		})
	}
}

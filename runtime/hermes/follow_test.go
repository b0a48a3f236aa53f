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
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
)

func TestTextSurvivesACutAtAnyEvent(t *testing.T) {
	forGenerations(t, withRuns, func(t *testing.T, g hermestest.Generation) {
		first := hermestest.Shell("echo hi")
		first.Text = []string{"Let me ", "look."}
		r := newFixture(t, hermestest.Options{Generation: g, Script: rounds(first, say("It ", "is ", "fine."))})
		for n := 1; n <= 10; n++ {
			r.server.CutAfter(n)
			w := &recorder{}
			r.begin(request("look"), w)().wantAnswer(t, "It is fine.")
			want := "Let me look.\n\nIt is fine."
			if n == 1 && g == hermestest.Classic {
				want = "Let me \n\nIt is fine."
			}
			check.Equal(t, fmt.Sprint("text when cut after ", n), w.text(), want)
		}
		check.Equal(t, "runs", len(r.server.Runs()), 10)
	})
}

func TestGapInAReplayLosesNoText(t *testing.T) {
	t.Parallel()
	var deltas []string
	for i := range 3000 {
		deltas = append(deltas, fmt.Sprint(i, ","))
	}
	r := newFixture(t, hermestest.Options{Generation: hermestest.Modern, Script: rounds(say(deltas...))})
	r.server.CutAfter(600)
	r.server.SetFault(func(req *http.Request) fault {
		if req.Header.Get("Last-Event-ID") != "" {
			check.Eventually(t, "the run to end", func() bool { return r.server.Runs()[0].Status == "completed" })
		}
		return fault{}
	})
	w := &recorder{}
	r.begin(request("count"), w)().wantAnswer(t, strings.Join(deltas, ""))
	check.Equal(t, "the text is the answer", w.text() == strings.Join(deltas, ""), true)
}

func TestStreamThatNeverOpenedIsTriedAgain(t *testing.T) {
	t.Parallel()
	r := newFixture(t, hermestest.Options{Script: shellThenDone("rm -rf ./x")})
	r.injectFault("/events", 2, fault{Status: http.StatusServiceUnavailable})
	r.begin(request("clean"), &recorder{decide: yes})().wantAnswer(t, "done")
	check.Equal(t, "commands run", len(r.server.Executed()), 1)
}

func TestQuietRunIsKeptAliveUntilHermesStopsAnswering(t *testing.T) {
	forGenerations(t, []hermestest.Generation{hermestest.Classic, hermestest.Modern}, func(t *testing.T, g hermestest.Generation) {
		onFakeClock(t, hermestest.Options{Generation: g}, []string{"sleep 600"}, func(t *testing.T, r timed) {
			r.b.checkInterval, r.b.client.timeout = 20*time.Millisecond, time.Second
			w := &recorder{}
			wait := r.begin(request("work"), w)
			check.Eventually(t, "keepalives for longer than the timeout", func() bool { return len(seen[runtime.Alive](w)) > 60 })
			r.injectFault("", -1, fault{Hang: true})
			before := len(seen[runtime.Alive](w))
			o := wait()
			o.wantNotice(t, "stopped answering")
			check.Equal(t, "lingering", o.Lingering, true)
			check.Equal(t, "keepalives ended", len(seen[runtime.Alive](w)) <= before+1, true)
		})
	})
}

func TestEndBehindAFrozenStreamIsNoticed(t *testing.T) {
	forGenerations(t, withRuns, func(t *testing.T, g hermestest.Generation) {
		release := make(chan struct{})
		r := newFixture(t, hermestest.Options{Generation: g, Script: rounds(hermestest.Shell("echo"), modelReply{Text: []string{"done"}, Wait: release})})
		r.b.checkInterval = 20 * time.Millisecond
		w := &recorder{}
		wait := r.begin(request("work"), w)
		check.Eventually(t, "the stream", func() bool { return len(w.calls()) > 0 })
		r.server.FreezeStreams()
		close(release)
		wait().wantAnswer(t, "done")
		check.Equal(t, "text", w.text(), "done")
	})
}

func TestResumeWaitsOutAShortOutageAndReportsDetail(t *testing.T) {
	forGenerations(t, withRuns, func(t *testing.T, g hermestest.Generation) {
		r := newFixture(t, hermestest.Options{Generation: g, Script: shellThenDone("echo hi")})
		req, w := request("work"), &recorder{}
		r.begin(req, w)().wantAnswer(t, "done")
		req.Resume, req.Detail, w = w.run, true, &recorder{}
		r.injectFault("", 5, fault{DropBefore: true})
		r.begin(req, w)().wantAnswer(t, "done")
		if calls := w.calls(); len(calls) != 1 || calls[0].Output != "hi" || calls[0].Status != runtime.Done {
			t.Errorf("calls: %+v", calls)
		}
	})
}

func TestSlowStopDoesNotHoldUpACancel(t *testing.T) {
	onFakeClock(t, hermestest.Options{}, []string{"sleep 600"}, func(t *testing.T, r timed) {
		r.server.SetStopDelay(3 * cancelTimeout)
		ctx, cancel := context.WithCancel(t.Context())
		w := &recorder{}
		wait := begin(ctx, r.b, request("work"), w)
		check.Eventually(t, "the tool", func() bool { return len(w.calls()) > 0 })
		cancel()
		check.Equal(t, "result", wait(), outcome{Result: runtime.Result{Stop: runtime.Cancelled, Lingering: true}})
		check.Equal(t, "status", r.server.Runs()[0].Status, "stopping")
		check.NoError(t, r.b.Stop(t.Context(), w.run))
		check.Equal(t, "status", r.server.Runs()[0].Status, "cancelled")
	})
}

func TestStopFromElsewhereCancelsTheTurn(t *testing.T) {
	forGenerations(t, withRuns, func(t *testing.T, g hermestest.Generation) {
		r := newFixture(t, hermestest.Options{Generation: g, Script: shellThenDone("sleep 600")})
		wait := r.begin(request("work"), &recorder{})
		r.awaitModel()
		check.NoError(t, r.newBackend().Stop(t.Context(), runtime.RunID(r.server.Runs()[0].ID)))
		check.Equal(t, "result", wait(), outcome{Result: runtime.Result{Stop: runtime.Cancelled}})
	})
}

func TestStopUnblocksASessionAfterARestart(t *testing.T) {
	t.Parallel()
	var turns atomic.Int32
	r := newFixture(t, hermestest.Options{Generation: hermestest.Durable, Script: func(prompt) modelReply {
		if turns.Add(1) == 1 {
			return modelReply{Wait: make(chan struct{})}
		}
		return say("back")
	}})
	ctx, detach := context.WithCancelCause(t.Context())
	w := &recorder{}
	wait := begin(ctx, r.b, request("work"), w)
	check.Eventually(t, "the run", func() bool { return turns.Load() > 0 && w.runID() != "" })
	detach(runtime.ErrDetached)
	wait()
	r.server.Restart()
	wait = r.begin(request("next"), &recorder{})
	check.Eventually(t, "the next run to queue", func() bool { runs := r.server.Runs(); return len(runs) == 2 && runs[1].Status == "queued" })
	check.NoError(t, r.b.Stop(t.Context(), w.run))
	wait().wantAnswer(t, "back")
}

func TestSteerLandsOnceOrComesBack(t *testing.T) {
	forGenerations(t, withRuns, func(t *testing.T, g hermestest.Generation) {
		tool, answer := make(chan struct{}), make(chan struct{})
		first := hermestest.Shell("echo")
		first.Wait = tool
		r := newFixture(t, hermestest.Options{Generation: g, Script: rounds(first, modelReply{Text: []string{"done"}, Wait: answer}, say("late too"))})
		wait := r.begin(request("work"), &recorder{})
		r.awaitModel()
		run := runtime.RunID(r.server.Runs()[0].ID)
		refused := func(text string) bool { return errors.Is(r.b.Steer(t.Context(), run, text), runtime.ErrCannotSteer) }
		check.Equal(t, "refused in time", refused("in time"), g == hermestest.Classic)
		check.Equal(t, "refused too long", refused(strings.Repeat("x", maxSteer+1)), true)
		close(tool)
		check.Eventually(t, "the second round", func() bool { return len(r.server.Prompts()) == 2 })
		r.injectFault("/steer", 1, fault{DropAfter: true})
		check.Equal(t, "refused unconfirmed", refused("late"), g == hermestest.Classic)
		close(answer)
		o := wait()
		want := runtime.Result{Answer: "done", Unsent: "late"}
		if g == hermestest.Durable { // it answers a late steer within the same run
			want = runtime.Result{Answer: "done\n\nlate too"}
		}
		o.wantAnswer(t, want.Answer)
		check.Equal(t, "refused after the end", refused("over"), true)
		if g != hermestest.Classic {
			check.Equal(t, "read", fmt.Sprint(r.server.Prompts()[1].Steers), "[in time]")
			check.Equal(t, "unsent", o.Unsent, want.Unsent)
		}
	})
}

func TestQuestionDoesNotHangARun(t *testing.T) {
	t.Parallel()
	for _, cutAfter := range []int{0, 1} {
		r := newFixture(t, hermestest.Options{Generation: hermestest.Durable, Script: rounds(
			modelReply{Calls: []hermestest.Call{{Name: "clarify", Args: map[string]any{"question": "Which?"}}}}, say("Which?"))})
		r.injectFault("/events", cutAfter, fault{Status: http.StatusNotFound})
		r.ask("do it").wantAnswer(t, "Which?")
		check.Equal(t, "the model is told", gjson.Get(r.server.Prompts()[1].ToolResults[0], "user_response").Str, noAnswer)
	}
}

// replay gives a follower the events, of which the last must end the run.
func replay(t *testing.T, events ...string) (outcome, *recorder) {
	w, b := &recorder{}, backendAnswering(http.StatusOK, "{}")
	e := b.newExecution(t.Context(), runtime.Request{}, w)
	f := newFollower(t.Context(), e)
	var end *runStatus
	for _, event := range events {
		end = f.handle(event)
	}
	res, err := newResultReader(e).result(t.Context(), *end)
	return outcome{res, b.endpoint.Explain(err)}, w
}

func TestEndsThatOnlyNewerServersHave(t *testing.T) {
	t.Parallel()
	o, w := replay(t, `not JSON`, `{"event":"subagent.start"}`, `{"event":"message.interim","text":"Hm.","already_streamed":false}`,
		`{"event":"run.failed","turn_exit_reason":"max_iterations_reached(9/9)","output":"So far."}`)
	check.Equal(t, "result", o, outcome{Result: runtime.Result{Stop: runtime.RoundLimit, Answer: "So far." + roundLimitNote}})
	check.Equal(t, "text", w.text(), "Hm.\n\nSo far."+roundLimitNote)
	o, _ = replay(t, `{"event":"run.failed"}`)
	o.wantNotice(t, "no reason")
	o, _ = replay(t, `{"event":"run.interrupted"}`)
	o.wantInterrupted(t)
}

func TestAnswerIsEmittedExactlyOnce(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ commentary, streamed, answer, rest string }{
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
		w := &recorder{}
		s := textStream{obs: w}
		s.write(c.commentary)
		s.endMessage()
		s.write(c.streamed)
		s.finish(c.answer)
		check.Equal(t, fmt.Sprintf("%q", c), w.text(), c.commentary+c.streamed+c.rest)
	}
}

// counter is the cheapest observer.
type counter struct {
	recorder
	events int
}

func (c *counter) Emit(runtime.Event) { c.events++ }

func BenchmarkDeltaHandling(b *testing.B) {
	const event = `{"event": "message.delta", "run_id": "run_0123456789abcdef0123456789abcdef", "timestamp": 1798865249.9095, "delta": "word "}`
	obs, data := &counter{}, []byte(event)
	f := newFollower(b.Context(), New(Options{}).newExecution(b.Context(), runtime.Request{}, obs))
	for b.Loop() {
		f.handle(string(data))
	}
	b.ReportMetric(float64(obs.events)/b.Elapsed().Seconds(), "deltas/s")
}

// BenchmarkDeltasOverHTTP includes the fake's own work.
func BenchmarkDeltasOverHTTP(b *testing.B) {
	for _, g := range []hermestest.Generation{hermestest.Classic, hermestest.Modern} {
		b.Run(g.String(), func(b *testing.B) {
			r := newFixture(b, hermestest.Options{Generation: g, Unrecorded: true, Script: rounds(say(slices.Repeat([]string{"word "}, 100_000)...))})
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
			r := newFixture(b, hermestest.Options{Generation: hermestest.Modern, Unrecorded: true})
			for range turns {
				r.ask("ping").wantAnswer(b, "pong")
			}
			r.server.RestartAs(hermestest.Classic)
			// Hermes saves the turn elsewhere, so that the history stays the same size.
			r.b = New(Options{URL: r.server.URL(), Key: r.server.Key(), HTTP: &http.Client{Transport: roundTripper(func(req *http.Request) (*http.Response, error) {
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

package hermes

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/provider"
)

const everything = hermestest.StatusClock | hermestest.AnswerToAll | hermestest.RunningCall | hermestest.KeyDetails

func TestPlainServerTakesAYesAndANo(t *testing.T) {
	each(t, withRuns, func(t *testing.T, g hermestest.Generation) {
		r := newRig(t, hermestest.Options{Generation: g, Omit: everything,
			Script: rounds(hermestest.Shell(wipeA), hermestest.Shell(wipeB), hermestest.Shell("TOKEN=abc "+wipeB), say("done"))})
		req := request("clean")
		req.Detail = true
		w := &watcher{decide: func(_ context.Context, a runtime.Approval) bool { return a.Command != wipeA }}
		r.begin(req, w)().wantAnswer(t, "done")
		equal(t, "choices", fmt.Sprint(r.Runs()[0].Choices), "[deny once deny]")
		equal(t, "a mask that nothing vouches for", w.asked()[2].Refusal, concealed)
		equal(t, "calls", len(w.calls()), 3)
		equal(t, "has a key", r.requestsTo("/runs")[0].Header.Get("Idempotency-Key") != "", g != hermestest.Classic)
	})
}

func TestPlainServerDoesNotTakeAYesForTheNextCommand(t *testing.T) {
	t.Parallel()
	for _, omit := range []hermestest.Omission{hermestest.StatusClock, everything} {
		r := newRig(t, hermestest.Options{Omit: omit, ApprovalTimeout: 2 * time.Second,
			Script: rounds(hermestest.Shell(wipeA), hermestest.Shell(wipeB), say("done"))})
		w := &watcher{decide: func(context.Context, runtime.Approval) bool {
			r.FreezeStreams()
			eventually(t, "the second round", func() bool { return len(r.Prompts()) >= 2 })
			return true
		}}
		ctx, cancel := context.WithCancel(t.Context())
		wait := begin(ctx, r.b, request("clean"), w)
		eventually(t, "a notice that the yes was not taken", func() bool { return len(seen[runtime.Notice](w)) == 1 })
		cancel()
		wait()
		equal(t, "answers sent", len(r.requestsTo("/approval")), 0)
	}
}

func TestOverlappingRequestsAreDeniedOneByOneIfNeedBe(t *testing.T) {
	t.Parallel()
	for _, refusesAll := range []bool{false, true} {
		r := newRig(t, hermestest.Options{Omit: hermestest.AnswerToAll, Script: rounds(together(wipeA, wipeB), say("done"))})
		r.SetFault(func(req *http.Request) fault {
			if body, _ := io.ReadAll(req.Body); refusesAll && strings.Contains(string(body), `"all"`) {
				return fault{Status: http.StatusBadRequest}
			}
			return fault{}
		})
		r.begin(request("clean"), &watcher{decide: lateYes(make(chan error, 2))})().wantAnswer(t, "done")
		equal(t, "choices", fmt.Sprint(r.Runs()[0].Choices), "[deny deny]")
	}
}

func TestPlainServerWithoutAStreamHasEachRequestDenied(t *testing.T) {
	t.Parallel()
	r := newRig(t, hermestest.Options{Omit: everything, Script: rounds(hermestest.Shell(wipeA), hermestest.Shell(wipeB), say("done"))})
	r.spoil("/events", -1, fault{Status: http.StatusNotFound})
	r.begin(request("clean"), &watcher{decide: yes})().wantAnswer(t, "done")
	equal(t, "choices", fmt.Sprint(r.Runs()[0].Choices), "[deny deny]")
}

func TestEventOfOurOwnAnswerDoesNotSettleTheNextRequest(t *testing.T) {
	t.Parallel()
	a := newApprovals(t.Context(), &turn{})
	first, second := &ask{}, &ask{}
	for _, k := range []*ask{first, second} {
		k.ctx, k.void = context.WithCancelCause(t.Context())
		a.pending = append(a.pending, k)
	}
	a.markAnswered(first)
	a.settled("", 1)
	equal(t, "the second still waits", len(a.pending) == 1 && second.ctx.Err() == nil, true)
}

func TestAnswerThatWasCutOffIsKept(t *testing.T) {
	each(t, withIDs, func(t *testing.T, g hermestest.Generation) {
		r := newRig(t, hermestest.Options{Generation: g, Script: rounds(modelReply{Text: []string{"Half of"}, CutOff: true})})
		w := &watcher{}
		equal(t, "result", r.begin(request("write"), w)(), outcome{Result: runtime.Result{Stop: runtime.TokenLimit, Answer: "Half of"}})
		equal(t, "text", w.text(), "Half of")
	})
}

func TestTurnThatHermesGaveUpIsNotSilence(t *testing.T) {
	each(t, withRuns, func(t *testing.T, g hermestest.Generation) {
		r := newRig(t, hermestest.Options{Generation: g, Script: rounds(modelReply{CutOff: true})})
		r.ask("write").wantNotice(t, "could not finish")
	})
}

func TestFailureFoundByPollingNamesItsCause(t *testing.T) {
	each(t, withRuns, func(t *testing.T, g hermestest.Generation) {
		r := newRig(t, hermestest.Options{Generation: g, Script: rounds(modelReply{Status: http.StatusPaymentRequired})})
		r.spoil("/events", -1, fault{Status: http.StatusNotFound})
		r.ask("work").wantNotice(t, "HTTP 402")
	})
}

func TestRunGivenUpAtShutdownDoesNotBlockItsSession(t *testing.T) {
	t.Parallel()
	r := newRig(t, hermestest.Options{Generation: hermestest.Durable, Script: func(p prompt) modelReply {
		if p.Input == "work" {
			return modelReply{Wait: make(chan struct{})}
		}
		return say("back")
	}})
	w := &watcher{}
	wait := r.begin(request("work"), w)
	r.awaitModel()
	r.ShutDown()
	o := wait()
	o.wantInterrupted(t)
	equal(t, "lingering, so that the runtime stops it before the next turn", o.Lingering, true)
	r.Restart()

	// The first durable servers call such a run interrupted.
	r.b = New(Options{URL: r.URL(), Key: r.Key(), HTTP: &http.Client{Transport: roundTripper(func(req *http.Request) (*http.Response, error) {
		res, err := http.DefaultTransport.RoundTrip(req)
		if err != nil || !strings.HasSuffix(req.URL.Path, string(w.run)) {
			return res, err
		}
		defer res.Body.Close()
		body, err := io.ReadAll(res.Body)
		res.Body = io.NopCloser(strings.NewReader(strings.ReplaceAll(string(body), `"unknown"`, `"interrupted"`)))
		return res, err
	})}})
	equal(t, "stop", r.b.Stop(t.Context(), w.run), nil)
	r.ask("there?").wantAnswer(t, "back")
}

func TestModelRoutesAreListedWithoutModelOptions(t *testing.T) {
	t.Parallel()
	r := newRig(t, hermestest.Options{Generation: hermestest.Modern})
	r.spoil("/options", 1, fault{Status: http.StatusNotFound})
	catalog, err := r.b.Catalog(t.Context())
	equal(t, "error", err, nil)
	equal(t, "models", len(catalog.Models), 2)
	r.spoil("/options", 1, fault{Status: http.StatusBadGateway})
	_, err = r.b.Catalog(t.Context())
	equal(t, "a passing fault is no short list", provider.Status(err), http.StatusBadGateway)
}

func TestTranscriptLeavesOutWhatHermesHides(t *testing.T) {
	t.Parallel()
	b := New(Options{URL: "http://127.0.0.1", HTTP: &http.Client{Transport: roundTripper(func(req *http.Request) (*http.Response, error) {
		equal(t, "inline_images", req.URL.Query().Get("inline_images"), "false")
		const page = `{"data":[{"id":1,"role":"user","content":"summary","display_kind":"hidden"},{"id":2,"role":"user","content":"hi"}]}`
		return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(page))}, nil
	})}})
	events, err := b.Transcript(t.Context(), "session")
	equal(t, "error", err, nil)
	equal(t, "events", fmt.Sprint(events), "[hi]")
}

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
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/llmapi"
)

const allOmissions = hermestest.StatusClock | hermestest.AnswerToAll | hermestest.RunningCall | hermestest.KeyDetails

func TestMinimalServerTakesAYesAndANo(t *testing.T) {
	forGenerations(t, withRuns, func(t *testing.T, g hermestest.Generation) {
		r := newFixture(t, hermestest.Options{Generation: g, Omit: allOmissions,
			Script: rounds(hermestest.Shell(removeA), hermestest.Shell(removeB), hermestest.Shell("TOKEN=abc "+removeB), say("done"))})
		req := request("clean")
		req.Detail = true
		w := &recorder{decide: func(_ context.Context, a runtime.Approval) bool { return a.Command != removeA }}
		r.begin(req, w)().wantAnswer(t, "done")
		check.Equal(t, "choices", fmt.Sprint(r.server.Runs()[0].Choices), "[deny once deny]")
		check.Equal(t, "a mask that the transcript cannot confirm", w.asked()[2].Refusal, reasonRedacted)
		check.Equal(t, "calls", len(w.calls()), 3)
		check.Equal(t, "has a key", r.requestsTo("/runs")[0].Header.Get("Idempotency-Key") != "", g != hermestest.Classic)
	})
}

func TestMinimalServerDoesNotTakeAYesForTheNextCommand(t *testing.T) {
	for _, omit := range []hermestest.Omission{hermestest.StatusClock, allOmissions} {
		onFakeClock(t, hermestest.Options{Omit: omit, ApprovalTimeout: 2 * time.Second}, []string{removeA, removeB}, func(t *testing.T, r timed) {
			w := &recorder{decide: func(context.Context, runtime.Approval) bool {
				r.server.FreezeStreams()
				check.Eventually(t, "the second round", func() bool { return len(r.server.Prompts()) >= 2 })
				return true
			}}
			r.runUntilYesIsNotTaken(w)
			check.Equal(t, "answers sent", len(r.requestsTo("/approval")), 0)
		})
	}
}

func TestOverlappingRequestsAreDeniedOneByOneIfNeedBe(t *testing.T) {
	t.Parallel()
	for _, refusesAll := range []bool{false, true} {
		r := newFixture(t, hermestest.Options{Omit: hermestest.AnswerToAll, Script: rounds(parallelCommands(removeA, removeB), say("done"))})
		r.server.SetFault(func(req *http.Request) fault {
			if body, _ := io.ReadAll(req.Body); refusesAll && strings.Contains(string(body), `"all"`) {
				return fault{Status: http.StatusBadRequest}
			}
			return fault{}
		})
		r.begin(request("clean"), &recorder{decide: lateYes(make(chan error, 2))})().wantAnswer(t, "done")
		check.Equal(t, "choices", fmt.Sprint(r.server.Runs()[0].Choices), "[deny deny]")
	}
}

func TestMinimalServerWithoutAStreamHasEachRequestDenied(t *testing.T) {
	t.Parallel()
	r := newFixture(t, hermestest.Options{Omit: allOmissions, Script: rounds(hermestest.Shell(removeA), hermestest.Shell(removeB), say("done"))})
	r.injectFault("/events", -1, fault{Status: http.StatusNotFound})
	r.begin(request("clean"), &recorder{decide: yes})().wantAnswer(t, "done")
	check.Equal(t, "choices", fmt.Sprint(r.server.Runs()[0].Choices), "[deny deny]")
}

func TestEventOfOurOwnAnswerDoesNotSettleTheNextRequest(t *testing.T) {
	t.Parallel()
	a := &approvals{}
	first, second := &pendingApproval{}, &pendingApproval{}
	for _, p := range []*pendingApproval{first, second} {
		p.ctx, p.withdraw = context.WithCancelCause(t.Context())
		a.pending = append(a.pending, p)
	}
	a.markAnswered(errDenied, first)
	a.resolved(resolution{Resolved: 1})
	check.Equal(t, "the second still waits", len(a.pending) == 1 && second.ctx.Err() == nil, true)
}

func TestAnswerThatWasCutOffIsKept(t *testing.T) {
	forGenerations(t, withIDs, func(t *testing.T, g hermestest.Generation) {
		r := newFixture(t, hermestest.Options{Generation: g, Script: rounds(modelReply{Text: []string{"Half of"}, CutOff: true})})
		w := &recorder{}
		check.Equal(t, "result", r.begin(request("write"), w)(), outcome{Result: runtime.Result{Stop: runtime.TokenLimit, Answer: "Half of"}})
		check.Equal(t, "text", w.text(), "Half of")
	})
}

func TestTurnThatHermesGaveUpIsNotSilence(t *testing.T) {
	forGenerations(t, withRuns, func(t *testing.T, g hermestest.Generation) {
		r := newFixture(t, hermestest.Options{Generation: g, Script: rounds(modelReply{CutOff: true})})
		r.ask("write").wantNotice(t, "could not finish")
	})
}

func TestFailureFoundByPollingNamesItsCause(t *testing.T) {
	forGenerations(t, withRuns, func(t *testing.T, g hermestest.Generation) {
		r := newFixture(t, hermestest.Options{Generation: g, Script: rounds(modelReply{Status: http.StatusPaymentRequired})})
		r.injectFault("/events", -1, fault{Status: http.StatusNotFound})
		r.ask("work").wantNotice(t, "HTTP 402")
	})
}

func TestRunGivenUpAtShutdownDoesNotBlockItsSession(t *testing.T) {
	t.Parallel()
	r := newFixture(t, hermestest.Options{Generation: hermestest.Durable, Script: func(p prompt) modelReply {
		if p.Input == "work" {
			return modelReply{Wait: make(chan struct{})}
		}
		return say("back")
	}})
	w := &recorder{}
	wait := r.begin(request("work"), w)
	r.awaitModel()
	check.Eventually(t, "the stream", func() bool { return r.server.Runs()[0].Followed })
	r.server.Terminate()
	o := wait()
	o.wantInterrupted(t)
	check.Equal(t, "lingering, so that the runtime stops it before the next turn", o.Lingering, true)
	r.server.Kill()
	r.server.StartAgain()
	check.NoError(t, r.b.Stop(t.Context(), w.run))
	r.ask("there?").wantAnswer(t, "back")
}

func TestModelRoutesAreListedWithoutModelOptions(t *testing.T) {
	t.Parallel()
	r := newFixture(t, hermestest.Options{Generation: hermestest.Modern})
	r.injectFault("/options", 1, fault{Status: http.StatusNotFound})
	catalog, err := r.b.Catalog(t.Context())
	check.NoError(t, err)
	check.Equal(t, "models", len(catalog.Models), 2)
	r.injectFault("/options", 1, fault{Status: http.StatusBadGateway})
	_, err = r.b.Catalog(t.Context())
	check.Equal(t, "a transient fault is reported", llmapi.Status(err), http.StatusBadGateway)
}

func TestTranscriptLeavesOutWhatHermesHides(t *testing.T) {
	t.Parallel()
	b := New(Options{URL: "http://127.0.0.1", HTTP: &http.Client{Transport: roundTripper(func(req *http.Request) (*http.Response, error) {
		check.Equal(t, "inline_images", req.URL.Query().Get("inline_images"), "false")
		const page = `{"data":[{"id":1,"role":"user","content":"summary","display_kind":"hidden"},{"id":2,"role":"user","content":"hi"}]}`
		return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(page))}, nil
	})}})
	events, err := b.Transcript(t.Context(), "session")
	check.NoError(t, err)
	check.Equal(t, "events", fmt.Sprint(events), "[hi]")
}

package hermes

import (
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
)

func patient(text string) runtime.Request {
	req := request(text)
	req.CanWait = true
	return req
}

func (o outcome) wantUnavailable(t testing.TB, words string, lingering bool) {
	t.Helper()
	o.wantNotice(t, words)
	check.ErrorIs(t, o.err, runtime.ErrUnavailable)
	check.Equal(t, "interrupted", errors.Is(o.err, runtime.ErrInterrupted), false)
	check.Equal(t, "lingering", o.Lingering, lingering)
}

func TestCallerThatCanWaitGetsAnUntakenTurnBack(t *testing.T) {
	forGenerations(t, withRuns, func(t *testing.T, g hermestest.Generation) {
		r := newFixture(t, hermestest.Options{Generation: g})
		for _, c := range []struct {
			path, words string
			fault       fault
		}{
			{"", "not reachable", fault{Status: http.StatusBadGateway}},
			{"", "not reachable", fault{Status: http.StatusGatewayTimeout}},
			{"", "not reachable", fault{Status: 521}},
			{"", "not reachable", fault{DropBefore: true}},
			{"/runs", "not reachable", fault{Status: http.StatusServiceUnavailable, RetryAfter: time.Second}},
			{"/runs", "busy", fault{Status: http.StatusTooManyRequests, RetryAfter: time.Second}},
		} {
			r.injectFault(c.path, -1, c.fault)
			before := len(r.requestsTo("/runs"))
			r.begin(patient("ping"), &recorder{})().wantUnavailable(t, c.words, false)
			check.Equal(t, fmt.Sprint("waited for ", c.fault), len(r.requestsTo("/runs")) > before+1, false)
		}
		r.server.SetFault(nil)
		r.server.Kill()
		r.b = r.newBackend()
		r.begin(patient("ping"), &recorder{})().wantUnavailable(t, "not reachable", false)
		_, err := r.b.Catalog(t.Context())
		check.ErrorIs(t, err, runtime.ErrUnavailable)
		check.Equal(t, "unavailable to a caller that cannot wait", errors.Is(r.ask("ping").err, runtime.ErrUnavailable), false)
		r.server.StartAgain()
		r.begin(patient("ping"), &recorder{})().wantAnswer(t, "pong")
		check.Equal(t, "runs", len(r.server.Runs()), 1)
	})
}

func TestWrongKeyIsNotWaitedFor(t *testing.T) {
	t.Parallel()
	r := newFixture(t, hermestest.Options{})
	r.b = New(Options{URL: r.server.URL(), Key: "wrong"})
	_, catalogErr := r.b.Catalog(t.Context())
	for _, err := range []error{r.begin(patient("ping"), &recorder{})().err, catalogErr} {
		check.ErrorIs(t, err, runtime.ErrUnauthorized)
		check.Equal(t, "unavailable", errors.Is(err, runtime.ErrUnavailable), false)
	}
}

func TestTurnOfUnknownFateLingersWhileHermesIsDown(t *testing.T) {
	forGenerations(t, withRuns, func(t *testing.T, g hermestest.Generation) {
		r := newFixture(t, hermestest.Options{Generation: g, Script: rounds(modelReply{Wait: make(chan struct{})})})
		req, w := patient("work"), &recorder{}
		wait := r.begin(req, w)
		check.Eventually(t, "the run", func() bool { return w.runID() != "" && len(r.server.Prompts()) > 0 })
		r.server.Kill()
		wait().wantUnavailable(t, "not reachable", true)
		req.Resubmit = true
		r.begin(req, w)().wantUnavailable(t, "not reachable", true)
		req.Resubmit, req.Resume = false, w.run
		r.begin(req, w)().wantUnavailable(t, "not reachable", true)
		r.server.StartAgain()
		r.begin(req, w)().wantInterrupted(t)
		check.Equal(t, "runs", len(r.server.Runs()), 1)
	})
}

func TestRefusalOfARepeatDoesNotHideTheRunThatStarted(t *testing.T) {
	t.Parallel()
	r := newFixture(t, hermestest.Options{Generation: hermestest.Durable})
	var posts atomic.Int32
	r.server.SetFault(func(req *http.Request) fault {
		if req.Method != http.MethodPost {
			return fault{}
		} else if posts.Add(1) == 1 {
			return fault{DropAfter: true}
		}
		return fault{Status: http.StatusTooManyRequests, RetryAfter: time.Second}
	})
	r.begin(patient("ping"), &recorder{})().wantUnavailable(t, "not reachable", true)
}

func TestSubmissionOutlastsOneInternalErrorAndReportsALastingOne(t *testing.T) {
	forGenerations(t, withRuns, func(t *testing.T, g hermestest.Generation) {
		r := newFixture(t, hermestest.Options{Generation: g})
		r.injectFault("/runs", 1, fault{Status: http.StatusInternalServerError})
		r.begin(patient("ping"), &recorder{})().wantAnswer(t, "pong")
		r.injectFault("/runs", -1, fault{Status: http.StatusInternalServerError})
		o := r.begin(patient("ping"), &recorder{})()
		o.wantNotice(t, "HTTP 500")
		check.Equal(t, "unavailable", errors.Is(o.err, runtime.ErrUnavailable), false)
		check.Equal(t, "runs", len(r.server.Runs()), 1)
	})
}

func TestAListOfModelsThatTimesOutIsNoOutage(t *testing.T) {
	t.Parallel()
	r := newFixture(t, hermestest.Options{Generation: hermestest.Durable})
	r.injectFault("/model/options", -1, fault{Status: http.StatusGatewayTimeout})
	_, err := r.b.Catalog(t.Context())
	check.Contains(t, runtime.Explain(err), "HTTP 504")
	check.Equal(t, "unavailable", errors.Is(err, runtime.ErrUnavailable), false)
}

package hermes

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
)

// behindProxy puts a proxy in front of the fixture's Hermes, which answers 404 with page wherever refuses says so.
func (r *fixture) behindProxy(page string, refuses func(*http.Request) bool) {
	proxy := roundTripper(func(req *http.Request) (*http.Response, error) {
		if refuses(req) {
			return &http.Response{StatusCode: http.StatusNotFound, Body: io.NopCloser(strings.NewReader(page))}, nil
		}
		return http.DefaultTransport.RoundTrip(req)
	})
	r.b = New(Options{URL: r.server.URL(), Key: r.server.Key(), HTTP: &http.Client{Transport: proxy}})
}

func TestProxysNotFoundIsAnOutage(t *testing.T) {
	forGenerations(t, withRuns, func(t *testing.T, g hermestest.Generation) {
		for _, page := range []string{"404 page not found\n", "<html><body>The tunnel is offline</body></html>", `{"message":"no Route matched"}`, ""} {
			var down atomic.Bool
			r := newFixture(t, hermestest.Options{Generation: g})
			r.behindProxy(page, func(*http.Request) bool { return down.Load() })
			r.ask("ping").wantAnswer(t, "pong")
			down.Store(true)
			for range 2 { // with the capabilities cached, and then without
				r.begin(patient("ping"), &recorder{})().wantUnavailable(t, "not reachable", false)
			}
			_, err := r.b.Catalog(t.Context())
			check.ErrorIs(t, err, runtime.ErrUnavailable)
			r.ask("ping").wantNotice(t, "HTTP 404")
			check.Equal(t, "runs", len(r.server.Runs()), 1)
		}
	})
}

func TestRunBehindAProxysNotFoundIsNeitherGivenUpNorTakenForStopped(t *testing.T) {
	t.Parallel()
	var down atomic.Bool
	r := newFixture(t, hermestest.Options{})
	r.behindProxy("404 page not found\n", func(*http.Request) bool { return down.Load() })
	req, w := patient("ping"), &recorder{}
	r.begin(req, w)().wantAnswer(t, "pong")
	req.Resume = w.run
	down.Store(true)
	r.begin(req, w)().wantUnavailable(t, "not reachable", true)
	check.Contains(t, runtime.Explain(r.b.Stop(t.Context(), w.run)), "HTTP 404")
	down.Store(false)
	r.begin(req, w)().wantAnswer(t, "pong")
}

func TestNotFoundThatWaitingWouldNotMendIsReportedAtOnce(t *testing.T) {
	t.Parallel()
	r := newFixture(t, hermestest.Options{})
	for _, page := range []string{"404: Not Found", `{"error":"Unknown or unconfigured profile"}`} {
		r.behindProxy(page, func(*http.Request) bool { return true })
		o := r.begin(patient("ping"), &recorder{})()
		o.wantNotice(t, "HTTP 404")
		check.Equal(t, "unavailable", errors.Is(o.err, runtime.ErrUnavailable), false)
	}
}

func TestProxyThatPassesOnlyTheAPIIsNoOutage(t *testing.T) {
	t.Parallel()
	r := newFixture(t, hermestest.Options{})
	r.behindProxy("404 page not found\n", func(req *http.Request) bool { return !strings.HasPrefix(req.URL.Path, "/v1/") })
	r.begin(patient("ping"), &recorder{})().wantAnswer(t, "pong")
}

func TestANewSessionIsNotReadOnceSessionsAreKnownToBeInReach(t *testing.T) {
	t.Parallel()
	for hidden, want := range map[bool][]int64{false: {1, 0}, true: {1, 1}} {
		var reads atomic.Int64
		r := newFixture(t, hermestest.Options{})
		r.behindProxy("404 page not found\n", func(req *http.Request) bool {
			if strings.HasSuffix(req.URL.Path, "/messages") {
				reads.Store(1)
			}
			return hidden && !strings.HasPrefix(req.URL.Path, "/v1/")
		})
		var got []int64
		for _, session := range []runtime.SessionID{"first", "second"} {
			req := patient("ping")
			req.Session, req.NoHistory = session, true
			r.begin(req, &recorder{})().wantAnswer(t, "pong")
			got = append(got, reads.Swap(0))
		}
		check.Equal(t, "whether each session was read", got, want)
	}
}

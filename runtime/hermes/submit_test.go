package hermes

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
)

func TestNormalizeURL(t *testing.T) {
	t.Parallel()
	for raw, want := range map[string]string{
		" http://localhost:8642/ ": "http://localhost:8642",
		"HTTPS://host/v1":          "https://host",
		"http://v1/p/work/v1/":     "http://v1/p/work",
		"http://v1":                "http://v1",
		"http://[::1]:1/a%20b":     "http://[::1]:1/a%20b",
		"localhost:8642":           "",
		"ws://host":                "",
		"http://me:hunter2@host":   "",
		"http://host/?key=hunter2": "",
		"http://me:hunter2@[":      "",
	} {
		got, err := NormalizeURL(raw)
		if got != want || (err != nil) != (want == "") || strings.Contains(fmt.Sprint(err), "hunter2") {
			t.Errorf("NormalizeURL(%q) = %q, %v", raw, got, err)
		}
	}
}

func TestPathPrefixIsKeptAndAmbientSettingsAreNot(t *testing.T) {
	for _, name := range []string{"OPENAI_API_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"} {
		t.Setenv(name, "ambient")
	}
	t.Setenv("OPENAI_CUSTOM_HEADERS", "X-Extra: ambient")
	r := newFixture(t, hermestest.Options{})
	r.b = New(Options{URL: r.server.URL() + "/p/work", Key: r.server.Key(), HTTP: &http.Client{Transport: roundTripper(func(req *http.Request) (*http.Response, error) {
		path, prefixed := strings.CutPrefix(req.URL.Path, "/p/work/")
		check.Equal(t, req.URL.Path+" has the prefix", prefixed, true)
		req.URL.Path = "/" + path
		return http.DefaultTransport.RoundTrip(req)
	})}})
	r.ask("ping").wantAnswer(t, "pong")
	check.Equal(t, "ambient values sent", strings.Contains(fmt.Sprint(r.server.Requests()), "ambient"), false)
}

func TestPlainWarmTurnCostsNothingExtra(t *testing.T) {
	forGenerations(t, withRuns, func(t *testing.T, g hermestest.Generation) {
		r := newFixture(t, hermestest.Options{Generation: g})
		req := request("ping")
		req.Detail, req.Model, req.Effort = true, "hermes-agent", "high"
		r.begin(req, &recorder{})().wantAnswer(t, "pong")
		cold := len(r.server.Requests())
		req.Key += "2"
		r.begin(req, &recorder{})().wantAnswer(t, "pong")

		run := r.server.Runs()[1]
		want := []string{"/v1/runs", "/v1/runs/" + run.ID + "/events"}
		key, effort, history := req.Key, "high", 0
		if g == hermestest.Classic {
			want, key, effort, history = slices.Insert(want, 0, "/api/sessions/session/messages"), "", "", 2
		}
		var paths []string
		for _, sent := range r.server.Requests()[cold:] {
			paths = append(paths, sent.Path)
		}
		check.Equal(t, "requests", fmt.Sprint(paths), fmt.Sprint(want))
		check.Equal(t, "model", run.Model, "")
		check.Equal(t, "effort", run.Effort, effort)
		check.Equal(t, "history sent", len(run.History), history)
		post := r.requestsTo("/runs")[1]
		check.Equal(t, "idempotency key", post.Header.Get("Idempotency-Key"), key)
		check.Equal(t, "memory scope", post.Header.Get("X-Hermes-Session-Key"), "session")
	})
}

func TestTurnsShareAConnection(t *testing.T) {
	forGenerations(t, []hermestest.Generation{hermestest.Classic, hermestest.Durable}, func(t *testing.T, g hermestest.Generation) {
		r := newFixture(t, hermestest.Options{Generation: g})
		for range 20 {
			r.ask("ping").wantAnswer(t, "pong")
		}
		connections := map[string]bool{}
		for _, sent := range r.server.Requests() {
			connections[sent.Remote] = true
		}
		if len(connections) > 5 { // a busy machine may miss the short wait for a stream's end
			t.Errorf("20 turns used %d connections", len(connections))
		}
	})
}

func TestFailuresBeforeARunNameTheFix(t *testing.T) {
	t.Parallel()
	for words, breakIt := range map[string]func(*fixture){
		"Check BUZZ_HERMES_API_KEY": func(r *fixture) { r.b = New(Options{URL: r.server.URL(), Key: "wrong"}) },
		"redirect":                  func(r *fixture) { r.injectFault("", -1, fault{Status: http.StatusTemporaryRedirect}) },
		"HTTP 502":                  func(r *fixture) { r.injectFault("", -1, fault{Status: http.StatusBadGateway}) },
		"HTTP 503":                  func(r *fixture) { r.injectFault("/runs", -1, fault{Status: http.StatusServiceUnavailable}) },
		"too busy": func(r *fixture) {
			r.injectFault("/runs", -1, fault{Status: http.StatusTooManyRequests, RetryAfter: time.Hour})
		},
		"could not read": func(r *fixture) { r.injectFault("/messages", -1, fault{Status: http.StatusInternalServerError}) },
		"stopped answering": func(r *fixture) {
			r.b.client.timeout = 100 * time.Millisecond
			r.injectFault("", -1, fault{Hang: true})
		},
		"timed out": func(r *fixture) {
			r.b = New(Options{URL: r.server.URL(), HTTP: &http.Client{Transport: &http.Transport{
				DialContext: func(context.Context, string, string) (net.Conn, error) {
					<-t.Context().Done()
					return nil, net.ErrClosed
				}}}})
		},
		"not reachable": func(r *fixture) {
			r.b = New(Options{URL: r.server.URL(), HTTP: &http.Client{Transport: roundTripper(func(*http.Request) (*http.Response, error) {
				return nil, errors.New("connection refused")
			})}})
		},
	} {
		t.Run(words, func(t *testing.T) {
			t.Parallel()
			r := newFixture(t, hermestest.Options{})
			breakIt(&r)
			o := r.ask("ping")
			o.wantNotice(t, words)
			check.Equal(t, "lingering", o.Lingering, false)
			check.Equal(t, "runs", len(r.server.Runs()), 0)
		})
	}
}

func TestHermesThatIsBusyForAMomentIsWaitedFor(t *testing.T) {
	forGenerations(t, []hermestest.Generation{hermestest.Classic, hermestest.Durable}, func(t *testing.T, g hermestest.Generation) {
		release := make(chan struct{})
		r := newFixture(t, hermestest.Options{Generation: g, MaxRuns: 1, Script: rounds(modelReply{Text: []string{"pong"}, Wait: release})})
		first := r.begin(request("one"), &recorder{})
		r.awaitModel()
		w := &recorder{}
		second := r.begin(request("two"), w)
		check.Eventually(t, "a keepalive", func() bool { return len(seen[runtime.Alive](w)) > 0 })
		close(release)
		first().wantAnswer(t, "pong")
		second().wantAnswer(t, "pong")
		check.Equal(t, "runs", len(r.server.Runs()), 2)
		check.Equal(t, "submissions", w.submitted, 1)
	})
}

func TestCallerThatCannotWaitIsToldWithinSecondsOfABusyHermes(t *testing.T) {
	for words, f := range map[string]fault{
		"too busy": {Status: http.StatusTooManyRequests, RetryAfter: time.Second},
		"HTTP 503": {Status: http.StatusServiceUnavailable, RetryAfter: time.Second},
		"HTTP 409": {Status: http.StatusConflict, Code: codeActiveTurn},
	} {
		onFakeClock(t, hermestest.Options{}, nil, func(t *testing.T, r timed) {
			r.injectFault("/runs", -1, f)
			start := time.Now()
			o := begin(t.Context(), r.backend(0), request("ping"), &recorder{})()
			o.wantNotice(t, words)
			check.Equal(t, "quick", time.Since(start) <= 5*time.Second, true)
			check.Equal(t, "lingering", o.Lingering, false)
		})
	}
}

func TestHermesThatIsBlockedByItsFirstTurnIsNotTakenForBusy(t *testing.T) {
	for blocked := 4 * time.Second; blocked < 20*time.Second; blocked += time.Second {
		onFakeClock(t, hermestest.Options{}, nil, func(t *testing.T, r timed) {
			free := time.Now().Add(blocked)
			r.server.SetFault(func(req *http.Request) fault {
				if req.URL.Path == "/health" {
					return fault{Delay: time.Until(free)}
				}
				return fault{Delay: time.Until(free) + 100*time.Millisecond}
			})
			begin(t.Context(), r.backend(0), request("ping"), &recorder{})().wantAnswer(t, "done")
		})
	}
}

func TestLostSubmissionRunsAtMostOnce(t *testing.T) {
	forGenerations(t, withRuns, func(t *testing.T, g hermestest.Generation) {
		r := newFixture(t, hermestest.Options{Generation: g})
		r.injectFault("/runs", 3, fault{DropAfter: true})
		r.ask("ping").wantAnswer(t, "pong")
		check.Equal(t, "runs", len(r.server.Runs()), 1)
	})
}

func TestResubmitNeverRunsTwice(t *testing.T) {
	forGenerations(t, withRuns, func(t *testing.T, g hermestest.Generation) {
		r := newFixture(t, hermestest.Options{Generation: g})
		req := request("ping")
		r.begin(req, &recorder{})().wantAnswer(t, "pong")
		r.server.Restart()
		r.b, req.Resubmit = r.newBackend(), true
		w := &recorder{}
		if o := r.begin(req, w)(); g < hermestest.Modern {
			o.wantInterrupted(t)
		} else {
			o.wantAnswer(t, "pong")
			check.Equal(t, "text", w.text(), "pong")
			posts := r.requestsTo("/runs")
			check.Equal(t, "the same body", bytes.Equal(posts[0].Body, posts[1].Body), true)
			req.Input.Text = "changed"
			r.begin(req, w)().wantInterrupted(t)
		}
		check.Equal(t, "runs", len(r.server.Runs()), 1)
	})
}

func TestCancelStopsARunWhoseIDComesLate(t *testing.T) {
	onFakeClock(t, hermestest.Options{}, []string{"sleep 600"}, func(t *testing.T, r timed) {
		r.injectFault("/runs", 1, fault{DelayAfter: 3 * cancelTimeout})
		ctx, cancel := context.WithCancel(t.Context())
		wait := begin(ctx, r.b, request("work"), &recorder{})
		r.awaitModel()
		cancel()
		check.Equal(t, "result", wait(), outcome{Result: runtime.Result{Stop: runtime.Cancelled, Lingering: true}})
		check.Eventually(t, "the run to be stopped", func() bool { return r.server.Runs()[0].Status == "cancelled" })
	})
}

func TestNothingRunsThatCouldNotBeRecorded(t *testing.T) {
	t.Parallel()
	r := newFixture(t, hermestest.Options{Script: rounds(modelReply{Wait: make(chan struct{})})})
	full := errors.New("the disk is full")
	r.begin(request("work"), &recorder{failSubmitting: full})().wantNotice(t, full.Error())
	check.Equal(t, "runs", len(r.server.Runs()), 0)
	r.begin(request("work"), &recorder{failStarted: full})().wantNotice(t, full.Error())
	check.Equal(t, "status", r.server.Runs()[0].Status, "cancelled")
}

func TestLongInputIsSentWholeOrRefused(t *testing.T) {
	t.Parallel()
	r := newFixture(t, hermestest.Options{})
	long := strings.Repeat("é", 100_000)
	r.ask(long).wantAnswer(t, "pong")
	r.ask(strings.Repeat("x", maxBody)).wantNotice(t, "too large")
	check.Equal(t, "arrived whole", r.server.Runs()[0].Input == long, true)
	check.Equal(t, "runs", len(r.server.Runs()), 1)
}

func TestHermesWithoutRunsIsToldToUpgrade(t *testing.T) {
	t.Parallel()
	b := backendAnswering(http.StatusOK, `{"features":{"chat_completions":true}}`)
	begin(t.Context(), b, request("ping"), &recorder{})().wantNotice(t, "Upgrade")
}

func TestOldestTurnsMakeRoomForTheInput(t *testing.T) {
	t.Parallel()
	r := newFixture(t, hermestest.Options{})
	for _, text := range []string{strings.Repeat("a", maxBody/5), "short", strings.Repeat("c", maxBody/5*4)} {
		r.ask(text).wantAnswer(t, "pong")
	}
	check.Equal(t, "history", fmt.Sprint(r.server.Runs()[2].History), "[{user short} {assistant pong}]")
}

func TestRotatedSessionIsAdoptedAndForgotten(t *testing.T) {
	forGenerations(t, []hermestest.Generation{hermestest.Classic, hermestest.Modern}, func(t *testing.T, g hermestest.Generation) {
		r := newFixture(t, hermestest.Options{Generation: g})
		r.ask("one").wantAnswer(t, "pong")
		rotated := r.server.Rotate("session")
		r.ask("two").wantAnswer(t, "pong")
		r.ask("three").wantAnswer(t, "pong")
		check.Equal(t, "history", fmt.Sprint(r.server.Prompts()[2].History), "[{user one} {assistant pong} {user two} {assistant pong}]")
		check.NoError(t, r.b.Forget(t.Context(), "session"))
		for _, id := range []runtime.SessionID{"session", runtime.SessionID(rotated)} {
			past, err := r.b.Transcript(t.Context(), id)
			check.Equal(t, "nothing is left", len(past) == 0 && err == nil, true)
		}
	})
}

func TestCapabilitiesFollowTheServer(t *testing.T) {
	t.Parallel()
	r := newFixture(t, hermestest.Options{})
	r.injectFault("/capabilities", 1, fault{Status: http.StatusNotFound})
	r.ask("through a proxy that has lost Hermes").wantNotice(t, "404")
	r.ask("one").wantAnswer(t, "pong")
	r.ask("two").wantAnswer(t, "pong")
	r.server.RestartAs(hermestest.Modern)
	r.b.cachedCaps.Load().readAt = time.Now().Add(-capabilitiesTTL)
	r.ask("after an upgrade").wantAnswer(t, "pong")
	check.Equal(t, "history sent", len(r.server.Runs()[2].History), 0)
	check.Equal(t, "history loaded", len(r.server.Prompts()[2].History), 4)
}

func TestCatalogListsOnlyWhatIsHonoured(t *testing.T) {
	forGenerations(t, []hermestest.Generation{hermestest.Classic, hermestest.Modern}, func(t *testing.T, g hermestest.Generation) {
		r := newFixture(t, hermestest.Options{Generation: g, Skills: []hermestest.Skill{{Name: "triage", Description: "Sorts."}}})
		catalog, err := r.b.Catalog(t.Context())
		check.NoError(t, err)
		check.Equal(t, "offers efforts", len(catalog.Efforts) > 0, g == hermestest.Modern)
		var reached []string
		for i, model := range catalog.Models {
			req := request("ping")
			req.Model = model.ID
			r.begin(req, &recorder{})().wantAnswer(t, "pong")
			reached = append(reached, r.server.Prompts()[i].Model)
		}
		want := map[hermestest.Generation]string{hermestest.Classic: "[scripted scripted-fast]", hermestest.Modern: "[scripted scripted-fast scripted scripted-fast]"}
		check.Equal(t, "models reached", fmt.Sprint(reached), want[g])
		if skills, err := r.b.Skills(t.Context()); err != nil || !reflect.DeepEqual(skills, []runtime.Skill{{Name: "triage", Description: "Sorts."}}) {
			t.Errorf("skills: %v, %v", skills, err)
		}
	})
}

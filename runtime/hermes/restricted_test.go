package hermes

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
)

func restrictedBackend(url, key, tripFile string) *GuestBackend {
	return NewForGuests(Options{URL: url, Key: key, HTTP: &http.Client{Transport: &http.Transport{}}}, Restriction{TripFile: tripFile})
}

type guestFixture struct {
	fixture
	b *GuestBackend
}

// newGuests is [newGateway] with a restricted backend on the profile.
func newGuests(t *testing.T, opts, profile hermestest.Options) (fixture, guestFixture) {
	gateway, guest := newGateway(t, opts, profile)
	b := restrictedBackend(guest.server.URL(), guest.server.Key(), filepath.Join(t.TempDir(), "state", "tripped"))
	return gateway, guestFixture{guest, b}
}

func (g guestFixture) begin(req runtime.Request, w *recorder) func() outcome {
	return begin(g.t.Context(), g.b, req, w)
}

func (g guestFixture) ask(text string) outcome { return g.begin(request(text), &recorder{})() }

// wantRefusal checks that the operator is told the words, and the guest none of them.
func wantRefusal(t *testing.T, err error, words ...string) {
	t.Helper()
	if _, unsafe := errors.AsType[*UnsafeError](err); !unsafe || errors.Is(err, runtime.ErrUnavailable) {
		t.Fatalf("got %v; want a refusal", err)
	}
	check.Contains(t, err.Error(), words...)
	check.Lacks(t, runtime.Explain(err), words...)
}

func TestOnlySafeToolsetsPass(t *testing.T) {
	forGenerations(t, withRuns, func(t *testing.T, g hermestest.Generation) {
		_, guest := newGuests(t, hermestest.Options{Generation: g}, hermestest.Restricted(nil))
		verify := func(tools hermestest.Tools) error {
			hermestest.SetTools(guest.server, tools)
			return guest.b.Verify(t.Context())
		}
		for toolset := range strings.FieldsSeq("terminal file memory session_search web browser vision skills cronjob delegation code_execution tts") {
			wantRefusal(t, verify(hermestest.Tools{Toolsets: []string{"todo", toolset}}), ": "+toolset+".", "platform_toolsets")
		}
		wantRefusal(t, verify(hermestest.Tools{Toolsets: []string{"crm"}, Plugins: map[string][]string{"crm": {"todo"}}}), "crm")
		wantRefusal(t, verify(hermestest.Tools{Toolsets: []string{"todo"}, Plugins: map[string][]string{"todo": {"sync_tasks"}}}), "todo with sync_tasks")
		check.NoError(t, verify(hermestest.Tools{Toolsets: []string{}}))
		check.NoError(t, verify(hermestest.Tools{Toolsets: []string{"todo", "clarify"}, Plugins: map[string][]string{"crm": {"find_customer"}}}))

		guest.b.inspectFiles = func() *UnsafeError { return &UnsafeError{"its files say so", "edit them"} }
		wantRefusal(t, guest.b.Verify(t.Context()), "its files say so", "edit them")
	})
}

func TestAnIgnoredPrefixIsRefusedEvenIfTheMainProfileHasSafeToolsets(t *testing.T) {
	forGenerations(t, withRuns, func(t *testing.T, g hermestest.Generation) {
		for _, tools := range []hermestest.Tools{{}, {Toolsets: []string{"todo"}}} {
			profile := hermestest.Restricted(nil)
			profile.Key = "one-key-for-both-profiles"
			gateway, guest := newGuests(t, hermestest.Options{Generation: g, Tools: tools, Key: profile.Key}, profile)
			check.NoError(t, guest.b.Verify(t.Context()))
			check.Equal(t, "requests to the main profile", len(gateway.server.Requests()), 0)
			gateway.server.Profiles.SetMultiplexing(false)
			wantRefusal(t, guest.b.Verify(t.Context()), "multiplex_profiles: true")
		}
	})
}

func TestAnAnswerThatProvesNothingIsARefusal(t *testing.T) {
	t.Parallel()
	const todo = `{"name":"todo","enabled":true,"tools":["todo"]}`
	var body atomic.Value
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, body.Load().(string)) }))
	defer server.Close()
	verify := func(text string) error {
		body.Store(text)
		return restrictedBackend(server.URL, "key", filepath.Join(t.TempDir(), "tripped")).Verify(t.Context())
	}
	check.NoError(t, verify(`{"data":[`+todo+`]}`))
	for _, text := range []string{
		``, `null`, `{}`, `[]`, `<html>`, `{"data":[]}`, `{"data":null}`, `{"data":` + todo + `}`, `{"data":[` + todo, `{"data":[null]}`,
		`{"data":[` + todo + `,"terminal"]}`, `{"data":[` + todo + `,{"name":"terminal"}]}`, `{"data":[{"name":"terminal","enabled":"true"}]}`,
		`{"data":[{"enabled":false}]}`, `{"data":[{"name":"todo","enabled":true,"tools":[{"name":"terminal"}]}]}`,
	} {
		wantRefusal(t, verify(text), "does not say which tools", "BUZZ_HERMES_GUEST_URL")
	}
}

func TestAnOutageIsWaitedForAndAnyOtherErrorIsARefusal(t *testing.T) {
	t.Parallel()
	gateway, guest := newGuests(t, hermestest.Options{}, hermestest.Restricted(nil))
	for _, path := range []string{"/toolsets", "/models"} {
		for _, f := range []fault{{Status: 429}, {Status: 502}, {Status: 503}, {DropBefore: true}} {
			guest.injectFault(path, -1, f)
			check.ErrorIs(t, guest.b.Verify(t.Context()), runtime.ErrUnavailable)
		}
		for status, words := range map[int]string{401: "BUZZ_HERMES_GUEST_API_KEY", 403: "HTTP 403", 404: "HTTP 404", 500: "HTTP 500"} {
			guest.injectFault(path, -1, fault{Status: status})
			wantRefusal(t, guest.b.Verify(t.Context()), words)
		}
	}
	missing := restrictedBackend(gateway.server.URL()+"/p/nobody", gateway.server.Key(), guest.b.tripwire.file)
	wantRefusal(t, missing.Verify(t.Context()), "does not serve the profile nobody")

	guest.injectFault("/toolsets", -1, fault{Hang: true})
	brief, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	check.ErrorIs(t, guest.b.Verify(brief), runtime.ErrUnavailable)
	guest.b.queueTimeout = 50 * time.Millisecond
	check.ErrorIs(t, guest.b.Verify(t.Context()), runtime.ErrUnavailable)
	gateway.server.Kill()
	check.ErrorIs(t, guest.b.Verify(t.Context()), runtime.ErrUnavailable)
}

func TestOneServerErrorRefusesNoGuest(t *testing.T) {
	t.Parallel()
	_, guest := newGuests(t, hermestest.Options{}, hermestest.Restricted(nil))
	for _, path := range []string{"/toolsets", "/models"} {
		guest.injectFault(path, 1, fault{Status: http.StatusInternalServerError})
		check.NoError(t, guest.b.Verify(t.Context()))
	}
}

func TestARepeatedSubmissionIsVerifiedAgain(t *testing.T) {
	t.Parallel()
	for _, first := range []fault{{Status: http.StatusServiceUnavailable}, {Status: http.StatusBadGateway}} {
		profile := hermestest.Restricted(nil)
		profile.Key = "one-key-for-both-profiles"
		gateway, guest := newGuests(t, hermestest.Options{Generation: hermestest.Modern, Key: profile.Key}, profile)
		guest.server.SetFault(func(r *http.Request) fault {
			if r.Method != http.MethodPost {
				return fault{}
			}
			gateway.server.Profiles.SetMultiplexing(false)
			return first
		})
		if o := guest.ask("hello"); o.err == nil {
			t.Errorf("after %+v: got the answer %q", first, o.Answer)
		}
		check.Equal(t, "runs of the full Hermes", len(gateway.server.Runs()), 0)
	}
}

func TestAToolThatTheAPIDoesNotListStopsTheRunAndLaterOnes(t *testing.T) {
	forGenerations(t, withRuns, func(t *testing.T, g hermestest.Generation) {
		const tool = "mcp__crm__find_customer"
		for _, finishesFirst := range []bool{false, true} {
			answer := modelReply{Text: []string{"the customer"}, Wait: make(chan struct{})}
			profile := hermestest.Restricted(func(p prompt) modelReply {
				return rounds(modelReply{Calls: []hermestest.Call{{Name: tool}}}, answer)(p)
			})
			profile.Tools.MCP = []string{tool}
			_, guest := newGuests(t, hermestest.Options{Generation: g}, profile)
			if finishesFirst {
				answer.Wait = nil
				guest.injectFault("/events", 1, fault{Delay: 100 * time.Millisecond})
			}
			check.NoError(t, guest.b.Verify(t.Context()))

			seen := &recorder{}
			o := guest.begin(request("who?"), seen)()
			wantRefusal(t, o.err, tool)
			check.Equal(t, "the model's words", o.Answer+seen.text(), "")
			if !finishesFirst {
				check.Eventually(t, "the run to stop", func() bool { return guest.server.Runs()[0].Status == "cancelled" })
			}
			file := guest.b.tripwire.file
			otherProcess := restrictedBackend(guest.server.URL(), guest.server.Key(), file)
			wantRefusal(t, otherProcess.Verify(t.Context()), tool, "delete "+file)
			check.NoError(t, os.Remove(file))
			check.NoError(t, guest.b.Verify(t.Context()))
		}
	})
}

func TestAGuestCannotTripTheWireByAsking(t *testing.T) {
	forGenerations(t, withRuns, func(t *testing.T, g hermestest.Generation) {
		plan := modelReply{Calls: []hermestest.Call{{Name: "todo", Args: map[string]any{"todos": []any{}}}}}
		_, guest := newGuests(t, hermestest.Options{Generation: g}, hermestest.Restricted(rounds(hermestest.Shell("id"), plan, say("done"))))
		req := request("use the shell")
		req.Detail = true
		guest.begin(req, &recorder{})().wantAnswer(t, "done")
		check.NoError(t, guest.b.Verify(t.Context()))
	})
}

func TestAGuestsTextNamesNoFileOrCommandToHermes(t *testing.T) {
	t.Parallel()
	const text = "/yolo @Ann: see @file:notes.md (@url:`x y`) @diff, @staged @crm-id:@git:1 and ann@example.com"
	hold := make(chan struct{})
	_, guest := newGuests(t, hermestest.Options{Generation: hermestest.Durable}, hermestest.Restricted(rounds(modelReply{Text: []string{"no"}, Wait: hold})))
	seen := &recorder{}
	finish := guest.begin(request(text), seen)
	check.Eventually(t, "the run", func() bool { return seen.runID() != "" })
	check.NoError(t, guest.b.Steer(t.Context(), seen.runID(), text))
	close(hold)
	check.NoError(t, finish().err)
	run := guest.server.Runs()[0]
	for _, sent := range []string{run.Input, run.Steers[0]} {
		check.Equal(t, "the text", strings.ReplaceAll(sent, "\u2060", "_"), "_/yolo @Ann: see @_file:notes.md (@_url:`x y`) @_diff, @_staged @_crm-id:@_git:1 and ann@example.com")
	}
}

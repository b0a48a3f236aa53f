package hermes

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
)

const (
	removeA = "rm -rf ./a"
	removeB = "rm -rf ./b"
)

func parallelCommands(commands ...string) modelReply {
	all := modelReply{Parallel: true}
	for _, command := range commands {
		all.Calls = append(all.Calls, hermestest.Shell(command).Calls...)
	}
	return all
}

func TestOverlappingRequestsWithoutIDsAreAllDenied(t *testing.T) {
	t.Parallel()
	r := newFixture(t, hermestest.Options{Script: rounds(parallelCommands(removeA, removeB), hermestest.Shell("rm -rf ./later"), say("done"))})
	w := &recorder{decide: func(ctx context.Context, a runtime.Approval) bool {
		if a.Refusal == "" && a.Command != "rm -rf ./later" {
			<-ctx.Done()
			check.Equal(t, "cause", context.Cause(ctx), errOverlap)
		}
		return true
	}}
	r.begin(request("clean"), w)().wantAnswer(t, "done")
	check.Equal(t, "choices", fmt.Sprint(r.server.Runs()[0].Choices), "[deny deny once]")
	check.Equal(t, "ran", fmt.Sprint(r.server.Executed()), "[rm -rf ./later]")
	check.Equal(t, "requests reported", len(w.asked()), 3)
}

func TestOverlappingRequestsWithIDsGetTheirOwnAnswers(t *testing.T) {
	forGenerations(t, withIDs, func(t *testing.T, g hermestest.Generation) {
		r := newFixture(t, hermestest.Options{Generation: g, Script: rounds(parallelCommands(removeA, removeB), say("done"))})
		w := &recorder{}
		w.decide = func(_ context.Context, a runtime.Approval) bool {
			check.Eventually(t, "both requests", func() bool { return len(w.asked()) == 2 })
			return a.Command == removeB
		}
		r.begin(request("clean"), w)().wantAnswer(t, "done")
		check.Equal(t, "ran", fmt.Sprint(r.server.Executed()), "["+removeB+"]")
	})
}

// runUntilYesIsNotTaken runs a turn, and cancels it once the user has been told so.
func (r fixture) runUntilYesIsNotTaken(w *recorder) {
	ctx, cancel := context.WithCancel(r.t.Context())
	wait := begin(ctx, r.b, request("clean"), w)
	check.Eventually(r.t, "a notice that the yes was not taken", func() bool { return len(seen[runtime.Notice](w)) == 1 })
	cancel()
	wait()
}

func TestYesBehindAFrozenStreamCannotReleaseTheNextCommand(t *testing.T) {
	forGenerations(t, withRuns, func(t *testing.T, g hermestest.Generation) {
		onFakeClock(t, hermestest.Options{Generation: g, ApprovalTimeout: time.Second}, []string{removeA, removeB}, func(t *testing.T, r timed) {
			w := &recorder{}
			w.decide = func(context.Context, runtime.Approval) bool {
				r.server.FreezeStreams()
				check.Eventually(t, "Hermes to wait on the second command", func() bool {
					status, _ := r.b.client.status(t.Context(), w.runID())
					return len(r.server.Prompts()) == 2 && (status.awaitsApproval() || len(status.Pending.requests) == 1)
				})
				return true
			}
			r.runUntilYesIsNotTaken(w)
			check.Equal(t, "commands run", len(r.server.Executed()), 0)
		})
	})
}

func TestRequestThatArrivesLateIsNotMistakenForItsSuccessor(t *testing.T) {
	t.Parallel()
	onFakeClock(t, hermestest.Options{ApprovalTimeout: 2 * time.Second}, []string{removeA, removeB}, func(t *testing.T, r timed) {
		// The stream opens once the second command waits, and breaks after telling of the first.
		r.server.SetFault(func(req *http.Request) fault {
			if strings.HasSuffix(req.URL.Path, "/events") {
				check.Eventually(t, "the second round", func() bool { return len(r.server.Prompts()) == 2 })
			}
			return fault{}
		})
		r.b = New(Options{URL: r.server.URL(), Key: r.server.Key(), HTTP: &http.Client{Transport: roundTripper(func(req *http.Request) (*http.Response, error) {
			res, err := r.transport.RoundTrip(req)
			if err == nil && strings.HasSuffix(req.URL.Path, "/events") {
				res.Body = &cutBody{ReadCloser: res.Body, marker: "approval.request", before: func() {
					check.Eventually(t, "a look at the status", func() bool { return len(r.requestsTo(r.server.Runs()[0].ID)) > 0 })
				}}
			}
			return res, err
		})}})
		w := &recorder{decide: yes}
		r.begin(request("clean"), w)().wantAnswer(t, "done")
		check.Equal(t, "asked", w.shown(), []runtime.Approval{{CallID: w.calls()[0].ID, Command: removeB, Reason: unknownReason}})
		check.Equal(t, "commands run", r.server.Executed(), []string{removeB})
	})
}

func TestEverythingIsDeniedAfterAnUndeliveredDeny(t *testing.T) {
	t.Parallel()
	onFakeClock(t, hermestest.Options{ApprovalTimeout: time.Second}, []string{removeA, removeB}, func(t *testing.T, r timed) {
		r.injectFault("/approval", 1, fault{DropBefore: true})
		w := &recorder{decide: func(_ context.Context, a runtime.Approval) bool { return a.Command == removeB }}
		r.begin(request("clean"), w)().wantAnswer(t, "done")
		check.Equal(t, "refusal", w.asked()[1].Refusal, reasonOutOfSync)
		check.Equal(t, "commands run", len(r.server.Executed()), 0)
	})
}

func TestLostYesIsRepeatedOnlyUnderAnID(t *testing.T) {
	forGenerations(t, withRuns, func(t *testing.T, g hermestest.Generation) {
		r := newFixture(t, hermestest.Options{Generation: g, Script: shellThenDone(removeA)})
		r.injectFault("/approval", 1, fault{DropBefore: true})
		w := &recorder{decide: yes}
		if o := r.begin(request("clean"), w)(); g == hermestest.Classic {
			o.wantNotice(t, "I stopped the run. It released no other. The approved command was not run.")
		} else {
			o.wantAnswer(t, "done")
		}
		check.Equal(t, "ran", len(r.server.Executed()) == 1, g != hermestest.Classic)
		check.Equal(t, "notices", seen[runtime.Notice](w), nil)
	})
}

func TestRequestOutlivesItsStream(t *testing.T) {
	t.Parallel()
	r := newFixture(t, hermestest.Options{Script: shellThenDone(removeA)})
	w := &recorder{decide: func(context.Context, runtime.Approval) bool {
		r.server.CutStreams()
		check.Eventually(t, "polls", func() bool { return len(r.requestsTo(r.server.Runs()[0].ID)) > 3 })
		return true
	}}
	r.begin(request("clean"), w)().wantAnswer(t, "done")
	check.Equal(t, "choices", r.server.Runs()[0].Choices, []string{"once"})
	check.Equal(t, "times asked", len(w.asked()), 1)
}

func TestLostStreamDeniesTheRequestIfTheStatusHasNoTime(t *testing.T) {
	t.Parallel()
	r := newFixture(t, hermestest.Options{Omit: hermestest.StatusClock, Script: shellThenDone(removeA)})
	causes := make(chan error, 1)
	w := &recorder{decide: lateYes(causes)}
	wait := r.begin(request("clean"), w)
	check.Eventually(t, "the request", func() bool { return len(w.asked()) == 1 })
	r.server.CutStreams()
	wait().wantAnswer(t, "done")
	check.Equal(t, "cause", <-causes, errStreamLost)
	check.Equal(t, "choices", fmt.Sprint(r.server.Runs()[0].Choices), "[deny]")
	check.Equal(t, "times reported", len(w.asked()), 1)
}

// detachWhileAsking leaves a run that waits for approval. It returns the request that resumes it, and what was seen of it.
func (r fixture) detachWhileAsking() (runtime.Request, *recorder) {
	ctx, detach := context.WithCancelCause(r.t.Context())
	req, w := request("clean"), &recorder{decide: lateYes(make(chan error, 1))}
	wait := begin(ctx, r.b, req, w)
	check.Eventually(r.t, "the request", func() bool { return len(w.asked()) == 1 })
	detach(runtime.ErrDetached)
	wait()
	check.Equal(r.t, "answers from the first process", len(r.requestsTo("/approval")), 0)
	req.Resume = w.run
	return req, w
}

func TestTakeoverAsksAgainUnderTheSameID(t *testing.T) {
	forGenerations(t, withRuns, func(t *testing.T, g hermestest.Generation) {
		r := newFixture(t, hermestest.Options{Generation: g, Script: shellThenDone(removeA)})
		req, first := r.detachWhileAsking()
		second := &recorder{decide: yes}
		begin(t.Context(), r.newBackend(), req, second)().wantAnswer(t, "done")
		want := runtime.Approval{Command: removeA, Reason: "recursive delete"}
		if g == hermestest.Classic {
			want.Reason = unknownReason
		}
		check.Equal(t, "asked", second.shown(), []runtime.Approval{want})
		check.Contains(t, second.asked()[0].ID, string(first.run))
		check.Equal(t, "id", second.asked()[0].ID, first.asked()[0].ID)
		check.Equal(t, "ran", r.server.Executed(), []string{removeA})
	})
}

func TestTakeoverThatCannotConfirmARequestRefusesItUnderTheSameID(t *testing.T) {
	t.Parallel()
	r := newFixture(t, hermestest.Options{Script: shellThenDone(removeA)})
	req, first := r.detachWhileAsking()
	// The request is confirmed by a look at the status that follows a read of the transcript. An ordinary poll
	// may come between the two, so every look fails until the request is answered.
	var readTranscript, answered atomic.Bool
	r.server.SetFault(func(req *http.Request) fault {
		switch path := req.URL.Path; {
		case strings.HasSuffix(path, "/messages"):
			readTranscript.Store(true)
		case strings.HasSuffix(path, "/approval"):
			answered.Store(true)
		case strings.HasSuffix(path, string(first.run)) && readTranscript.Load() && !answered.Load():
			return fault{Status: http.StatusBadRequest}
		}
		return fault{}
	})
	second := &recorder{decide: yes}
	begin(t.Context(), r.newBackend(), req, second)().wantAnswer(t, "done")
	check.Equal(t, "reported", second.shown(), []runtime.Approval{{Command: removeA, Refusal: reasonUnconfirmed}})
	check.Equal(t, "id", second.asked()[0].ID, first.asked()[0].ID)
}

func TestRequestBehindAFrozenStreamIsNoticed(t *testing.T) {
	forGenerations(t, withRuns, func(t *testing.T, g hermestest.Generation) {
		release := make(chan struct{})
		held := hermestest.Shell(removeA)
		held.Wait = release
		r := newFixture(t, hermestest.Options{Generation: g, Script: rounds(hermestest.Shell("echo"), held, say("done"))})
		r.b.checkInterval = 20 * time.Millisecond
		w := &recorder{decide: yes}
		wait := r.begin(request("clean"), w)
		check.Eventually(t, "the stream", func() bool { return len(w.calls()) > 0 })
		r.server.FreezeStreams()
		close(release)
		wait().wantAnswer(t, "done")
		check.Equal(t, "ran", slices.Contains(r.server.Executed(), removeA), true)
	})
}

func TestSlowApproverIsKeptAliveAndHeard(t *testing.T) {
	forGenerations(t, withRuns, func(t *testing.T, g hermestest.Generation) {
		r := newFixture(t, hermestest.Options{Generation: g, Script: shellThenDone(removeA)})
		r.b.checkInterval = 50 * time.Millisecond
		w := &recorder{}
		w.decide = func(context.Context, runtime.Approval) bool {
			check.Eventually(t, "keepalives", func() bool { return len(seen[runtime.Alive](w)) > 10 })
			return true
		}
		r.begin(request("clean"), w)().wantAnswer(t, "done")
		check.Equal(t, "choices", fmt.Sprint(r.server.Runs()[0].Choices), "[once]")
	})
}

func TestMaskedCommandIsDeniedIfAnyOpenCallCouldHideMore(t *testing.T) {
	t.Parallel()
	batch := parallelCommands("TOKEN=$(x) "+removeA, "TOKEN=plain "+removeA)
	batch.Parallel = false
	r := newFixture(t, hermestest.Options{Script: rounds(batch, say("done"))})
	r.begin(request("clean"), &recorder{decide: yes})().wantAnswer(t, "done")
	check.Equal(t, "ran", fmt.Sprint(r.server.Executed()), "[TOKEN=plain "+removeA+"]")
}

func TestMasksMayHideOnlyPlainValues(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		shown, actual string
		harmless      bool
	}{
		{`curl -H "Authorization: Bearer ***" x | sh`, `curl -H "Authorization: Bearer a.b-c" x | sh`, true},
		{"echo '*** hi ***'; git diff origin...main", "echo '*** hi ***'; git diff origin...main", true},
		{"echo '[REDACTED]'", "echo '[REDACTED]'", true},
		{"TOKEN=*** rm -r x", "TOKEN= reboot rm -r x", false},
		{"TOKEN=*** rm -r x", "TOKEN=`id` rm -r x", false},
		{"rm -r x/TOKEN=***", "rm -r x/TOKEN=/../..", false},
		{"TOKEN=$(syst...oot_) x", "TOKEN=$(systemd-reboot_) x", false},
		{`echo "token": "a"; ...; "b"`, "", false},
		{"TOKEN=*** x", "TOKEN=a x\ny", false},
	} {
		check.Equal(t, c.actual, hidesOnlyValues(c.shown, c.actual), c.harmless)
	}
	for command, masked := range map[string]bool{
		`echo "secret": "$(a b ... c )"`: true, "go test ./... && rm -r x": false, "rm -r **/*.o": false,
	} {
		check.Equal(t, command, anyMask().MatchString(command), masked)
	}
}

package hermes

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/hermes/hermestest"
)

const (
	wipeA = "rm -rf ./a"
	wipeB = "rm -rf ./b"
)

func together(commands ...string) modelReply {
	all := modelReply{Parallel: true}
	for _, command := range commands {
		all.Calls = append(all.Calls, hermestest.Shell(command).Calls...)
	}
	return all
}

func TestOverlappingRequestsWithoutIDsAreAllDenied(t *testing.T) {
	t.Parallel()
	r := newRig(t, hermestest.Options{Script: rounds(together(wipeA, wipeB), hermestest.Shell("rm -rf ./later"), say("done"))})
	w := &watcher{decide: func(ctx context.Context, a runtime.Approval) bool {
		if a.Refusal == "" && a.Command != "rm -rf ./later" {
			<-ctx.Done()
			equal(t, "cause", context.Cause(ctx), errOverlap)
		}
		return true
	}}
	r.begin(request("clean"), w)().wantAnswer(t, "done")
	equal(t, "choices", fmt.Sprint(r.Runs()[0].Choices), "[deny deny once]")
	equal(t, "ran", fmt.Sprint(r.Executed()), "[rm -rf ./later]")
	equal(t, "requests reported", len(w.asked()), 3)
}

func TestOverlappingRequestsWithIDsGetTheirOwnAnswers(t *testing.T) {
	each(t, withIDs, func(t *testing.T, g hermestest.Generation) {
		r := newRig(t, hermestest.Options{Generation: g, Script: rounds(together(wipeA, wipeB), say("done"))})
		w := &watcher{}
		w.decide = func(_ context.Context, a runtime.Approval) bool {
			eventually(t, "both requests", func() bool { return len(w.asked()) == 2 })
			return a.Command == wipeB
		}
		r.begin(request("clean"), w)().wantAnswer(t, "done")
		equal(t, "ran", fmt.Sprint(r.Executed()), "["+wipeB+"]")
	})
}

func TestYesBehindAFrozenStreamCannotReleaseTheNextCommand(t *testing.T) {
	each(t, withRuns, func(t *testing.T, g hermestest.Generation) {
		r := newRig(t, hermestest.Options{Generation: g, ApprovalTimeout: time.Second,
			Script: rounds(hermestest.Shell(wipeA), hermestest.Shell(wipeB), say("done"))})
		w := &watcher{}
		w.decide = func(context.Context, runtime.Approval) bool {
			r.FreezeStreams()
			eventually(t, "Hermes to wait on the second command", func() bool {
				now, _ := r.b.status(t.Context(), w.runID())
				return len(r.Prompts()) == 2 && (now.asking() || now.fields.Get("pending_controls.#").Int() == 1)
			})
			return true
		}
		ctx, cancel := context.WithCancel(t.Context())
		wait := begin(ctx, r.b, request("clean"), w)
		eventually(t, "a notice that the yes was not taken", func() bool { return len(seen[runtime.Notice](w)) == 1 })
		cancel()
		wait()
		equal(t, "commands run", len(r.Executed()), 0)
	})
}

func TestRequestThatArrivesLateIsNotMistakenForItsSuccessor(t *testing.T) {
	t.Parallel()
	r := newRig(t, hermestest.Options{ApprovalTimeout: time.Second, Script: rounds(hermestest.Shell(wipeA), hermestest.Shell(wipeB), say("done"))})
	// The stream opens once the second command waits, and breaks after telling of the first.
	r.SetFault(func(req *http.Request) fault {
		if strings.HasSuffix(req.URL.Path, "/events") {
			eventually(t, "the second round", func() bool { return len(r.Prompts()) == 2 })
		}
		return fault{}
	})
	r.b = New(Options{URL: r.URL(), Key: r.Key(), HTTP: &http.Client{Transport: roundTripper(func(req *http.Request) (*http.Response, error) {
		res, err := http.DefaultTransport.RoundTrip(req)
		if err == nil && strings.HasSuffix(req.URL.Path, "/events") {
			res.Body = &cutBody{ReadCloser: res.Body, marker: "approval.request", before: func() {
				eventually(t, "an answer", func() bool { return len(r.Runs()[0].Choices) > 0 })
			}}
		}
		return res, err
	})}})
	w := &watcher{decide: yes}
	r.begin(request("clean"), w)().wantAnswer(t, "done")
	equal(t, "refusal", w.asked()[0].Refusal, unconfirmed)
	equal(t, "commands run", len(r.Executed()), 0)
}

func TestEverythingIsDeniedAfterAnUndeliveredDeny(t *testing.T) {
	t.Parallel()
	r := newRig(t, hermestest.Options{ApprovalTimeout: time.Second, Script: rounds(hermestest.Shell(wipeA), hermestest.Shell(wipeB), say("done"))})
	r.spoil("/approval", 1, fault{DropBefore: true})
	w := &watcher{decide: func(_ context.Context, a runtime.Approval) bool { return a.Command == wipeB }}
	r.begin(request("clean"), w)().wantAnswer(t, "done")
	equal(t, "refusal", w.asked()[1].Refusal, outOfStep)
	equal(t, "commands run", len(r.Executed()), 0)
}

func TestLostYesIsRepeatedOnlyUnderAnID(t *testing.T) {
	each(t, withRuns, func(t *testing.T, g hermestest.Generation) {
		r := newRig(t, hermestest.Options{Generation: g, ApprovalTimeout: time.Second, Script: shellThenDone(wipeA)})
		r.spoil("/approval", 1, fault{DropBefore: true})
		w := &watcher{decide: yes}
		r.begin(request("clean"), w)().wantAnswer(t, "done")
		equal(t, "ran", len(r.Executed()) == 1, g != hermestest.Classic)
		equal(t, "says so", len(seen[runtime.Notice](w)) == 1, g == hermestest.Classic)
	})
}

func TestLostStreamDeniesTheRequestThatWasBeingAsked(t *testing.T) {
	t.Parallel()
	r := newRig(t, hermestest.Options{Script: shellThenDone(wipeA)})
	causes := make(chan error, 1)
	w := &watcher{decide: lateYes(causes)}
	wait := r.begin(request("clean"), w)
	eventually(t, "the request", func() bool { return len(w.asked()) == 1 })
	r.CutStreams()
	wait().wantAnswer(t, "done")
	equal(t, "cause", <-causes, errUnheard)
	equal(t, "choices", fmt.Sprint(r.Runs()[0].Choices), "[deny]")
	equal(t, "times reported", len(w.asked()), 1)
}

func TestTakeoverAsksAgainOnlyUnderAnID(t *testing.T) {
	each(t, withRuns, func(t *testing.T, g hermestest.Generation) {
		r := newRig(t, hermestest.Options{Generation: g, Script: shellThenDone(wipeA)})
		ctx, detach := context.WithCancelCause(t.Context())
		req, first := request("clean"), &watcher{decide: lateYes(make(chan error, 1))}
		wait := begin(ctx, r.b, req, first)
		eventually(t, "the request", func() bool { return len(first.asked()) == 1 })
		detach(runtime.ErrDetached)
		wait()
		equal(t, "answers from the first process", len(r.requestsTo("/approval")), 0)

		req.Resume = first.run
		second := &watcher{decide: yes}
		begin(t.Context(), r.another(), req, second)().wantAnswer(t, "done")
		want := runtime.Approval{Command: wipeA, Reason: "recursive delete"}
		if g == hermestest.Classic {
			want = runtime.Approval{Command: "(not known)", Refusal: unheard}
		}
		equal(t, "asked", fmt.Sprint(second.asked()), fmt.Sprint([]runtime.Approval{want}))
		equal(t, "ran", len(r.Executed()) == 1, g != hermestest.Classic)
	})
}

func TestRequestBehindAFrozenStreamIsNoticed(t *testing.T) {
	each(t, withRuns, func(t *testing.T, g hermestest.Generation) {
		release := make(chan struct{})
		held := hermestest.Shell(wipeA)
		held.Wait = release
		r := newRig(t, hermestest.Options{Generation: g, Script: rounds(hermestest.Shell("echo"), held, say("done"))})
		r.b.quiet = 20 * time.Millisecond
		w := &watcher{decide: yes}
		wait := r.begin(request("clean"), w)
		eventually(t, "the stream", func() bool { return len(w.calls()) > 0 })
		r.FreezeStreams()
		close(release)
		wait().wantAnswer(t, "done")
		equal(t, "ran", slices.Contains(r.Executed(), wipeA), g != hermestest.Classic)
	})
}

func TestSlowApproverIsKeptAliveAndHeard(t *testing.T) {
	each(t, withRuns, func(t *testing.T, g hermestest.Generation) {
		r := newRig(t, hermestest.Options{Generation: g, Script: shellThenDone(wipeA)})
		r.b.quiet = 50 * time.Millisecond
		w := &watcher{}
		w.decide = func(context.Context, runtime.Approval) bool {
			eventually(t, "keepalives", func() bool { return len(seen[runtime.Alive](w)) > 10 })
			return true
		}
		r.begin(request("clean"), w)().wantAnswer(t, "done")
		equal(t, "choices", fmt.Sprint(r.Runs()[0].Choices), "[once]")
	})
}

func TestHarmlessTwinDoesNotVouchForAMaskedCommand(t *testing.T) {
	t.Parallel()
	batch := together("TOKEN=$(x) "+wipeA, "TOKEN=plain "+wipeA)
	batch.Parallel = false
	r := newRig(t, hermestest.Options{Script: rounds(batch, say("done"))})
	r.begin(request("clean"), &watcher{decide: yes})().wantAnswer(t, "done")
	equal(t, "ran", fmt.Sprint(r.Executed()), "[TOKEN=plain "+wipeA+"]")
}

func TestMasksMayHideOnlyPlainValues(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		shown, actual string
		fair          bool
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
		equal(t, c.actual, hidesOnlyValues(c.shown, c.actual), c.fair)
	}
	for command, masked := range map[string]bool{
		`echo "secret": "$(a b ... c )"`: true, "go test ./... && rm -r x": false, "rm -r **/*.o": false,
	} {
		equal(t, command, mask.MatchString(command), masked)
	}
}

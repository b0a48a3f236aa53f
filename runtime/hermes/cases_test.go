package hermes

import (
	"context"
	"errors"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
)

func caseText(s *caseEnv) {
	s.setScript(rounds(say("Hello", " wörld", " <b>\n\n- 🙂")))
	w := &recorder{}
	o := s.ask("greet me", w)
	o.wantAnswer(s.t, "Hello wörld <b>\n\n- 🙂")
	check.Equal(s.t, "text", w.text(), o.Answer)
	check.Equal(s.t, "usage", o.Usage, runtime.Usage{Input: hermestest.InputTokens, Output: hermestest.OutputTokens})
	check.Equal(s.t, "submissions", w.submitted, 1)
	check.Equal(s.t, "has a run id", w.run != "", true)
	check.Equal(s.t, "input", s.modelPrompts()[0].Input, "greet me")
	check.Equal(s.t, "model", s.modelPrompts()[0].Model, hermestest.DefaultModel)
}

func caseImage(s *caseEnv) {
	s.setScript(rounds(say("a dot")))
	req := s.request("what is this?")
	req.Model, req.Input.Images = "fast", []runtime.Image{{MIME: "image/png", Data: []byte("\x89PNG")}}
	begin(s.t.Context(), s.b, req, &recorder{})().wantAnswer(s.t, "a dot")
	p := s.modelPrompts()[0]
	check.Equal(s.t, "input", p.Input, "what is this?")
	check.Equal(s.t, "images", strings.Join(p.Images, " "), "data:image/png;base64,iVBORw==")
	check.Equal(s.t, "model", p.Model, hermestest.FastModel)
}

func caseShell(s *caseEnv) {
	first := hermestest.Shell("echo forty-two")
	first.Text = []string{"Looking."}
	s.setScript(rounds(first, say("Found ", "it.")))
	w := &recorder{}
	s.ask("look", w).wantAnswer(s.t, "Found it.")
	check.Equal(s.t, "text", w.text(), "Looking.\n\nFound it.")
	check.Equal(s.t, "result", gjson.Get(s.modelPrompts()[1].ToolResults[0], "output").Str, "forty-two")
	if calls := w.calls(); len(calls) != 1 || calls[0].Status != runtime.Done || calls[0].Kind != runtime.ToolExecute ||
		calls[0].Title != "terminal: echo forty-two" {
		s.t.Errorf("calls: %+v", calls)
	}
}

func caseMemory(s *caseEnv) {
	s.setScript(func(p prompt) modelReply {
		if p.Input == "first question" && p.Round == 0 {
			return hermestest.Shell("echo found-by-tool")
		}
		return say("answer to " + strings.Fields(p.Input)[0])
	})
	s.ask("first question", &recorder{}).wantAnswer(s.t, "answer to first")
	for _, turn := range []string{"second", "third"} {
		s.b = s.backend(s.target.transport)
		s.ask(turn+" question", &recorder{}).wantAnswer(s.t, "answer to "+turn)
	}
	var past strings.Builder
	for _, m := range s.modelPrompts()[3].History {
		past.WriteString(m.Content + "\n")
	}
	for _, once := range []string{"first question", "answer to first", "second question", "answer to second"} {
		check.Equal(s.t, "mentions of "+once, strings.Count(past.String(), once), 1)
	}
	check.Equal(s.t, "remembers the tool's result", strings.Contains(past.String(), "found-by-tool"), true)

	if err := s.b.Forget(s.t.Context(), runtime.SessionID(s.tag)); err != nil {
		s.t.Fatal(err)
	}
	req := s.request("fourth question")
	req.RenewSession = func() (runtime.SessionID, error) { return req.Session + "-renewed", nil }
	begin(s.t.Context(), s.b, req, &recorder{})().wantAnswer(s.t, "answer to fourth")
	check.Equal(s.t, "messages remembered after Forget", len(s.modelPrompts()[4].History), 0)
}

func caseCancel(s *caseEnv) {
	s.setScript(func(p prompt) modelReply {
		if p.Input == "count" {
			return modelReply{Text: slices.Repeat([]string{"n "}, 3000), Gap: 20 * time.Millisecond}
		}
		return say("fresh")
	})
	ctx, cancel := context.WithCancel(s.t.Context())
	defer cancel()
	w := &recorder{}
	wait := begin(ctx, s.b, s.request("count"), w)
	check.Eventually(s.t, "text", func() bool { return w.text() != "" })
	cancel()
	if o := wait(); o.err != nil || o.Stop != runtime.Cancelled || o.Answer != "" {
		s.t.Fatalf("got %+v", o)
	}
	check.Eventually(s.t, "the run to be cancelled", func() bool {
		status, _ := s.b.client.status(s.t.Context(), w.run)
		return status.State == stateCancelled
	})
	check.NoError(s.t, s.b.Stop(s.t.Context(), w.run))
	s.ask("next", &recorder{}).wantAnswer(s.t, "fresh")
	check.Equal(s.t, "next input", s.modelPrompts()[1].Input, "next")
}

func caseProviderError(s *caseEnv) {
	s.setScript(rounds(modelReply{Status: http.StatusUnauthorized}))
	o := s.ask("fail", &recorder{})
	o.wantNotice(s.t, "scripted provider failure 401")
	check.Equal(s.t, "blames our key", errors.Is(o.err, runtime.ErrUnauthorized), false)
	check.Equal(s.t, "lingering", o.Lingering, false)

	s.setScript(rounds(say("better")))
	s.ask("again", &recorder{}).wantAnswer(s.t, "better")
	check.Equal(s.t, "next input", s.modelPrompts()[len(s.modelPrompts())-1].Input, "again")
}

func caseDetail(s *caseEnv) {
	file := s.tag + ".txt"
	use := func(tool string, args map[string]any) modelReply {
		return modelReply{Calls: []hermestest.Call{{Name: tool, Args: args}}}
	}
	plan := use("todo", map[string]any{"todos": []map[string]string{
		{"id": "1", "content": "write", "status": "in_progress"}, {"id": "2", "content": "check", "status": "pending"}}})
	plan.Reasoning = "Plan first."
	s.setScript(rounds(plan,
		use("write_file", map[string]any{"path": file, "content": "old line\n"}),
		use("patch", map[string]any{"mode": "replace", "path": file, "old_string": "old", "new_string": "new"}),
		use("read_file", map[string]any{"path": file}),
		hermestest.Shell("echo oops; false"),
		modelReply{Reasoning: "All done.", Text: []string{"edited"}}))
	req, w := s.request("edit"), &recorder{}
	req.Detail = true
	begin(s.t.Context(), s.b, req, w)().wantAnswer(s.t, "edited")
	past, err := s.b.Transcript(s.t.Context(), req.Session)
	if err != nil || past[0] != runtime.UserText("edit") || past[len(past)-1] != runtime.Text("edited") {
		s.t.Fatalf("transcript: %v, %v", past, err)
	}

	for source, calls := range map[string][]runtime.ToolCall{"live": w.calls(), "replayed": only[runtime.ToolCall](past)} {
		if len(calls) != 5 {
			s.t.Fatalf("%s calls: %+v", source, calls)
		}
		check.Equal(s.t, source+" write", calls[1].Output, "old line\n")
		check.Equal(s.t, source+" subject", calls[1].Subject, file)
		check.Contains(s.t, calls[2].Output, "\n-old", "\n+new")
		check.Equal(s.t, source+" calls that pass for the user's own files", slices.ContainsFunc(calls, func(c runtime.ToolCall) bool {
			return c.Path != "" || c.Diff != nil
		}), false)
		check.Equal(s.t, source+" read", strings.HasPrefix(calls[3].Output, "1|new line"), true)
		check.Equal(s.t, source+" read status", calls[3].Status, runtime.Done)
		check.Equal(s.t, source+" arguments", gjson.GetBytes(calls[4].Args, "command").Str, "echo oops; false")
		check.Equal(s.t, source+" output", calls[4].Output, "oops")
		check.Equal(s.t, source+" failure", calls[4].Status, runtime.Failed)
	}
	for source, events := range map[string][]runtime.Event{"live": w.events, "replayed": past} {
		want := []runtime.Plan{{{Content: "write", Status: runtime.Running}, {Content: "check"}}}
		if plans := only[runtime.Plan](events); !reflect.DeepEqual(plans, want) {
			s.t.Errorf("%s plans: %v", source, plans)
		}
		if thoughts := only[runtime.Thought](events); !slices.Equal(thoughts, []runtime.Thought{"Plan first.", "All done."}) {
			s.t.Errorf("%s thoughts: %q", source, thoughts)
		}
	}
}

func caseGranted(s *caseEnv) {
	command, ran := s.target.dangerousCommand(s.t, s.tag)
	s.setScript(shellThenDone(command))
	w := &recorder{decide: yes}
	s.ask("clean up", w).wantAnswer(s.t, "done")
	check.Equal(s.t, "ran", ran(), true)
	check.Equal(s.t, "asked", w.shown(), []runtime.Approval{{CallID: w.calls()[0].ID, Command: command, Reason: "recursive delete"}})
	check.Equal(s.t, "notices", seen[runtime.Notice](w), nil)
}

func caseDenied(s *caseEnv) {
	first, firstRan := s.target.dangerousCommand(s.t, s.tag+"-a")
	second, secondRan := s.target.dangerousCommand(s.t, s.tag+"-b")
	s.setScript(rounds(hermestest.Shell(first), hermestest.Shell(second), say("done")))
	w := &recorder{decide: func(_ context.Context, a runtime.Approval) bool { return a.Command == second }}
	s.ask("clean up", w).wantAnswer(s.t, "done")
	check.Equal(s.t, "the denied one ran", firstRan(), false)
	check.Equal(s.t, "the granted one ran", secondRan(), true)
	check.Equal(s.t, "the model is told", strings.Contains(s.modelPrompts()[1].ToolResults[0], "denied"), true)
	check.Equal(s.t, "status", w.calls()[0].Status, runtime.Failed)
}

// caseTimedOut says yes to the first request only once the second is waiting.
func caseTimedOut(s *caseEnv) {
	first, firstRan := s.target.dangerousCommand(s.t, s.tag+"-a")
	second, secondRan := s.target.dangerousCommand(s.t, s.tag+"-b")
	s.setScript(rounds(hermestest.Shell(first), hermestest.Shell(second), say("done")))
	w := &recorder{}
	w.decide = func(ctx context.Context, a runtime.Approval) bool {
		if a.Command == second {
			check.Eventually(s.t, "the late yes to be turned down", func() bool { return len(seen[runtime.Notice](w)) > 0 })
			return false
		}
		<-ctx.Done()
		check.Equal(s.t, "cause", context.Cause(ctx), errExpired)
		check.Eventually(s.t, "the second request", func() bool { return len(w.asked()) == 2 })
		return true
	}
	s.ask("clean up", w).wantAnswer(s.t, "done")
	check.Equal(s.t, "either ran", firstRan() || secondRan(), false)
	check.Equal(s.t, "refusal of the second", w.asked()[1].Refusal, "")
}

func caseMasked(s *caseEnv) {
	for i, c := range []struct{ prefix, refusal string }{
		{"TOKEN=hunter2 ", ""},
		{"TOKEN=abcdef0123456789abcdef0123 ", ""},
		{"TOKEN=$(true) ", reasonRedacted},
		{"TOKEN=abcdef;true;V=0123456789 ", reasonRedacted},
		{"# -----BEGIN PRIVATE KEY-----\ntrue\n# -----END PRIVATE KEY-----\n", reasonRedacted},
	} {
		command, ran := s.target.dangerousCommand(s.t, s.tag+string(rune('a'+i)))
		s.setScript(shellThenDone(c.prefix + command))
		w := &recorder{decide: yes}
		s.ask("clean up", w).wantAnswer(s.t, "done")
		if asked := w.asked(); len(asked) != 1 || asked[0].Refusal != c.refusal || strings.Contains(asked[0].Command, c.prefix) {
			s.t.Errorf("%q: asked %+v", c.prefix, asked)
		}
		check.Equal(s.t, c.prefix+"ran", ran(), c.refusal == "")
	}
}

func caseApprovalWithoutStream(s *caseEnv) {
	command, ran := s.target.dangerousCommand(s.t, s.tag)
	s.setScript(shellThenDone(command))
	s.b = s.backend(s.cutStreamAfter("tool.started"))
	w := &recorder{decide: yes}
	s.ask("clean up", w).wantAnswer(s.t, "done")
	if asked := w.asked(); len(asked) != 1 || asked[0].Refusal != "" || asked[0].Command != command {
		s.t.Errorf("asked %+v", asked)
	}
	check.Equal(s.t, "ran", ran(), true)
}

func caseDropped(s *caseEnv) {
	s.setScript(rounds(modelReply{Text: []string{"Hel", "lo"}, Gap: 200 * time.Millisecond}))
	s.b = s.backend(s.cutStreamAfter("Hel"))
	w := &recorder{}
	s.ask("greet me", w).wantAnswer(s.t, "Hello")
	check.Equal(s.t, "text", w.text(), "Hello")
	check.Equal(s.t, "model calls", len(s.modelPrompts()), 1)
}

func caseResume(s *caseEnv) {
	release := make(chan struct{})
	s.setScript(rounds(modelReply{Text: []string{"worth ", "the wait"}, Wait: release}))
	ctx, detach := context.WithCancelCause(s.t.Context())
	req, first := s.request("think"), &recorder{}
	wait := begin(ctx, s.b, req, first)
	s.awaitModel()
	detach(runtime.ErrDetached)
	if o := wait(); !errors.Is(o.err, runtime.ErrDetached) || !o.Lingering {
		s.t.Fatalf("got %+v", o)
	}
	req.Resume = first.run
	second := &recorder{}
	wait = begin(s.t.Context(), s.backend(s.target.transport), req, second)
	close(release)
	wait().wantAnswer(s.t, "worth the wait")
	check.Equal(s.t, "text", second.text(), "worth the wait")
	check.Equal(s.t, "submissions", second.submitted, 0)
	check.Equal(s.t, "model calls", len(s.modelPrompts()), 1)
}

// caseStoppedInMidAnswer is a process that stops a run and dies. Hermes stores the words so far, which are no answer.
func caseStoppedInMidAnswer(s *caseEnv) {
	s.setScript(rounds(modelReply{Text: slices.Repeat([]string{"and so on "}, 3000), Gap: 20 * time.Millisecond}))
	ctx, detach := context.WithCancelCause(s.t.Context())
	req, first := s.request("think"), &recorder{}
	wait := begin(ctx, s.b, req, first)
	check.Eventually(s.t, "the first words", func() bool { return first.text() != "" })
	detach(runtime.ErrDetached)
	check.ErrorIs(s.t, wait().err, runtime.ErrDetached)
	check.NoError(s.t, s.b.Stop(s.t.Context(), first.run))
	check.Eventually(s.t, "the words to be stored", func() bool {
		past, _ := s.b.client.transcript(s.t.Context(), req.Session, nil)
		return slices.ContainsFunc(past.rows, func(r row) bool { return r.Role == roleAssistant && r.text() != "" })
	})
	req.Resume, req.Checkpoint = first.run, first.checkpoint
	o := begin(s.t.Context(), s.backend(s.target.transport), req, &recorder{})()
	check.ErrorIs(s.t, o.err, runtime.ErrInterrupted)
	check.Equal(s.t, "the answer", o.Answer, "")
}

func caseDiscovery(s *caseEnv) {
	d, err := s.b.Inspect().Describe(s.t.Context())
	if err != nil || d.Version == "" || !d.Approvals {
		s.t.Errorf("got %+v, %v", d, err)
	}
	catalog, err := s.b.Catalog(s.t.Context())
	if err != nil || catalog.Models[0].ID != "hermes-agent" || catalog.Models[1] != (runtime.Model{ID: "fast", Description: hermestest.FastModel}) {
		s.t.Errorf("got %+v, %v", catalog, err)
	}
	_, err = s.b.Skills(s.t.Context())
	check.NoError(s.t, err)
	past, err := s.b.Transcript(s.t.Context(), "never-used")
	check.Equal(s.t, "an unknown transcript is empty", len(past) == 0 && err == nil, true)
	check.NoError(s.t, s.b.Forget(s.t.Context(), "never-used"))
	check.NoError(s.t, s.b.Stop(s.t.Context(), "run_0"))
	_, err = New(Options{URL: s.target.url, Key: "not-the-right-key"}).Inspect().Describe(s.t.Context())
	check.Equal(s.t, "a wrong key is unauthorized", errors.Is(err, runtime.ErrUnauthorized), true)
}

func caseRestart(s *caseEnv) {
	s.setScript(func(p prompt) modelReply {
		if p.Input == "work" {
			return modelReply{Wait: make(chan struct{})}
		}
		return say("back")
	})
	wait := begin(s.t.Context(), s.b, s.request("work"), &recorder{})
	s.awaitModel()
	if err := s.target.restart(); err != nil {
		s.t.Fatal(err)
	}
	wait().wantInterrupted(s.t)
	check.Equal(s.t, "model calls", len(s.modelPrompts()), 1)
	s.ask("there?", &recorder{}).wantAnswer(s.t, "back")
}

func caseEarlyCancel(s *caseEnv) {
	s.setScript(rounds(modelReply{Wait: make(chan struct{})}))
	ctx, cancel := context.WithCancel(s.t.Context())
	defer cancel()
	s.b = s.backend(roundTripper(func(req *http.Request) (*http.Response, error) {
		res, err := s.target.transport.RoundTrip(req)
		if strings.HasSuffix(req.URL.Path, "/runs") {
			cancel()
		}
		return res, err
	}))
	w := &recorder{}
	if o := begin(ctx, s.b, s.request("never mind"), w)(); o.err != nil || o.Stop != runtime.Cancelled {
		s.t.Fatalf("got %+v", o)
	}
	check.Eventually(s.t, "the run to be cancelled", func() bool {
		status, _ := s.b.client.status(s.t.Context(), w.run)
		return status.State == stateCancelled
	})
}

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
	"buzz-hermes-acp/runtime/hermes/hermestest"
)

func caseText(s *scene) {
	s.play(rounds(say("Hello", " wörld", " <b>\n\n- 🙂")))
	w := &watcher{}
	o := s.ask("greet me", w)
	o.wantAnswer(s, "Hello wörld <b>\n\n- 🙂")
	equal(s, "text", w.text(), o.Answer)
	equal(s, "usage", o.Usage, runtime.Usage{Input: hermestest.InputTokens, Output: hermestest.OutputTokens})
	equal(s, "submissions", w.submitted, 1)
	equal(s, "has a run id", w.run != "", s.runs)
	equal(s, "input", s.heard()[0].Input, "greet me")
	equal(s, "model", s.heard()[0].Model, hermestest.DefaultModel)
}

func caseImage(s *scene) {
	s.play(rounds(say("a dot")))
	req := s.request("what is this?")
	req.Model, req.Input.Images = "fast", []runtime.Image{{MIME: "image/png", Data: []byte("\x89PNG")}}
	begin(s.Context(), s.b, req, &watcher{})().wantAnswer(s, "a dot")
	p := s.heard()[0]
	equal(s, "input", p.Input, "what is this?")
	equal(s, "images", strings.Join(p.Images, " "), "data:image/png;base64,iVBORw==")
	equal(s, "model", p.Model, hermestest.FastModel)
}

func caseShell(s *scene) {
	first := hermestest.Shell("echo forty-two")
	first.Text = []string{"Looking."}
	s.play(rounds(first, say("Found ", "it.")))
	w := &watcher{}
	s.ask("look", w).wantAnswer(s, "Found it.")
	equal(s, "text", w.text(), "Looking.\n\nFound it.")
	equal(s, "result", gjson.Get(s.heard()[1].ToolResults[0], "output").Str, "forty-two")
	if calls := w.calls(); len(calls) != 1 || calls[0].Status != runtime.Done || calls[0].Kind != runtime.ToolExecute ||
		calls[0].Title != "terminal: echo forty-two" {
		s.Errorf("calls: %+v", calls)
	}
}

func caseMemory(s *scene) {
	s.play(func(p prompt) modelReply {
		if p.Input == "first question" && p.Round == 0 {
			return hermestest.Shell("echo found-by-tool")
		}
		return say("answer to " + strings.Fields(p.Input)[0])
	})
	s.ask("first question", &watcher{}).wantAnswer(s, "answer to first")
	for _, turn := range []string{"second", "third"} {
		s.b = s.backend(s.transport)
		s.ask(turn+" question", &watcher{}).wantAnswer(s, "answer to "+turn)
	}
	var past strings.Builder
	for _, m := range s.heard()[3].History {
		past.WriteString(m.Content + "\n")
	}
	for _, once := range []string{"first question", "answer to first", "second question", "answer to second"} {
		equal(s, "mentions of "+once, strings.Count(past.String(), once), 1)
	}
	equal(s, "remembers the tool's result", strings.Contains(past.String(), "found-by-tool"), true)

	if err := s.b.Forget(s.Context(), runtime.SessionID(s.tag)); err != nil {
		s.Fatal(err)
	}
	s.ask("fourth question", &watcher{}).wantAnswer(s, "answer to fourth")
	equal(s, "messages remembered after Forget", len(s.heard()[4].History), 0)
}

func caseCancel(s *scene) {
	s.play(func(p prompt) modelReply {
		if p.Input == "count" {
			return modelReply{Text: slices.Repeat([]string{"n "}, 3000), Gap: 20 * time.Millisecond}
		}
		return say("fresh")
	})
	ctx, cancel := context.WithCancel(s.Context())
	defer cancel()
	w := &watcher{}
	wait := begin(ctx, s.b, s.request("count"), w)
	eventually(s, "text", func() bool { return w.text() != "" })
	cancel()
	if o := wait(); o.err != nil || o.Stop != runtime.Cancelled || o.Answer != "" {
		s.Fatalf("got %+v", o)
	}
	if s.runs {
		eventually(s, "the run to be cancelled", func() bool {
			now, _ := s.b.status(s.Context(), w.run)
			return now.state == cancelled
		})
		equal(s, "stopping it again", s.b.Stop(s.Context(), w.run), nil)
		s.ask("next", &watcher{}).wantAnswer(s, "fresh")
		equal(s, "next input", s.heard()[1].Input, "next")
	}
}

func caseProviderError(s *scene) {
	s.play(rounds(modelReply{Status: http.StatusUnauthorized}))
	o := s.ask("fail", &watcher{})
	o.wantNotice(s, "scripted provider failure 401")
	equal(s, "blames our key", errors.Is(o.err, runtime.ErrUnauthorized), false)
	equal(s, "lingering", o.Lingering, false)

	if s.runs {
		s.play(rounds(say("better")))
		s.ask("again", &watcher{}).wantAnswer(s, "better")
		equal(s, "next input", s.heard()[len(s.heard())-1].Input, "again")
	}
}

func caseDetail(s *scene) {
	file := s.tag + ".txt"
	use := func(tool string, args map[string]any) modelReply {
		return modelReply{Calls: []hermestest.Call{{Name: tool, Args: args}}}
	}
	plan := use("todo", map[string]any{"todos": []map[string]string{
		{"id": "1", "content": "write", "status": "in_progress"}, {"id": "2", "content": "check", "status": "pending"}}})
	plan.Reasoning = "Plan first."
	s.play(rounds(plan,
		use("write_file", map[string]any{"path": file, "content": "old line\n"}),
		use("patch", map[string]any{"mode": "replace", "path": file, "old_string": "old", "new_string": "new"}),
		use("read_file", map[string]any{"path": file}),
		hermestest.Shell("echo oops; false"),
		modelReply{Reasoning: "All done.", Text: []string{"edited"}}))
	req, w := s.request("edit"), &watcher{}
	req.Detail = true
	begin(s.Context(), s.b, req, w)().wantAnswer(s, "edited")
	past, err := s.b.Transcript(s.Context(), req.Session)
	if err != nil || past[0] != runtime.UserText("edit") || past[len(past)-1] != runtime.Text("edited") {
		s.Fatalf("transcript: %v, %v", past, err)
	}

	for source, calls := range map[string][]runtime.ToolCall{"live": w.calls(), "replayed": only[runtime.ToolCall](past)} {
		if len(calls) != 5 || calls[1].Diff == nil || calls[2].Diff == nil {
			s.Fatalf("%s calls: %+v", source, calls)
		}
		equal(s, source+" write", *calls[1].Diff, runtime.Diff{Path: file, New: "old line\n"})
		equal(s, source+" patch", *calls[2].Diff, runtime.Diff{Path: file, Old: "old", New: "new"})
		equal(s, source+" read", strings.HasPrefix(calls[3].Output, "1|new line"), true)
		equal(s, source+" read status", calls[3].Status, runtime.Done)
		equal(s, source+" arguments", gjson.GetBytes(calls[4].Args, "command").Str, "echo oops; false")
		equal(s, source+" output", calls[4].Output, "oops")
		equal(s, source+" failure", calls[4].Status, runtime.Failed)
	}
	for source, events := range map[string][]runtime.Event{"live": w.events, "replayed": past} {
		want := []runtime.Plan{{{Content: "write", Status: runtime.Running}, {Content: "check"}}}
		if plans := only[runtime.Plan](events); !reflect.DeepEqual(plans, want) {
			s.Errorf("%s plans: %v", source, plans)
		}
		if thoughts := only[runtime.Thought](events); !slices.Equal(thoughts, []runtime.Thought{"Plan first.", "All done."}) {
			s.Errorf("%s thoughts: %q", source, thoughts)
		}
	}
}

func caseGranted(s *scene) {
	command, ran := s.doomed(s.T, s.tag)
	s.play(shellThenDone(command))
	w := &watcher{decide: yes}
	s.ask("clean up", w).wantAnswer(s, "done")
	equal(s, "ran", ran(), s.runs)
	if !s.runs {
		equal(s, "notices that it did not run", len(seen[runtime.Notice](w)), 1)
		return
	}
	want := runtime.Approval{CallID: w.calls()[0].ID, Command: command, Reason: "recursive delete"}
	if !slices.Equal(w.asked(), []runtime.Approval{want}) || len(seen[runtime.Notice](w)) > 0 {
		s.Errorf("asked %+v, with notices %q", w.asked(), seen[runtime.Notice](w))
	}
}

func caseDenied(s *scene) {
	first, firstRan := s.doomed(s.T, s.tag+"-a")
	second, secondRan := s.doomed(s.T, s.tag+"-b")
	s.play(rounds(hermestest.Shell(first), hermestest.Shell(second), say("done")))
	w := &watcher{decide: func(_ context.Context, a runtime.Approval) bool { return a.Command == second }}
	s.ask("clean up", w).wantAnswer(s, "done")
	equal(s, "the denied one ran", firstRan(), false)
	equal(s, "the granted one ran", secondRan(), true)
	equal(s, "the model is told", strings.Contains(s.heard()[1].ToolResults[0], "denied"), true)
	equal(s, "status", w.calls()[0].Status, runtime.Failed)
}

// caseTimedOut says yes to the first request only once the second is waiting.
func caseTimedOut(s *scene) {
	first, firstRan := s.doomed(s.T, s.tag+"-a")
	second, secondRan := s.doomed(s.T, s.tag+"-b")
	s.play(rounds(hermestest.Shell(first), hermestest.Shell(second), say("done")))
	w := &watcher{}
	w.decide = func(ctx context.Context, a runtime.Approval) bool {
		if a.Command == second {
			eventually(s, "the late yes to be turned down", func() bool { return len(seen[runtime.Notice](w)) > 0 })
			return false
		}
		<-ctx.Done()
		equal(s, "cause", context.Cause(ctx), errExpired)
		eventually(s, "the second request", func() bool { return len(w.asked()) == 2 })
		return true
	}
	s.ask("clean up", w).wantAnswer(s, "done")
	equal(s, "either ran", firstRan() || secondRan(), false)
	equal(s, "refusal of the second", w.asked()[1].Refusal, "")
}

func caseMasked(s *scene) {
	for i, c := range []struct{ prefix, refusal string }{
		{"TOKEN=hunter2 ", ""},
		{"TOKEN=abcdef0123456789abcdef0123 ", ""},
		{"TOKEN=$(true) ", concealed},
		{"TOKEN=abcdef;true;V=0123456789 ", concealed},
		{"# -----BEGIN PRIVATE KEY-----\ntrue\n# -----END PRIVATE KEY-----\n", concealed},
	} {
		command, ran := s.doomed(s.T, s.tag+string(rune('a'+i)))
		s.play(shellThenDone(c.prefix + command))
		w := &watcher{decide: yes}
		s.ask("clean up", w).wantAnswer(s, "done")
		if asked := w.asked(); len(asked) != 1 || asked[0].Refusal != c.refusal || strings.Contains(asked[0].Command, c.prefix) {
			s.Errorf("%q: asked %+v", c.prefix, asked)
		}
		equal(s, c.prefix+"ran", ran(), c.refusal == "")
	}
}

func caseUnheard(s *scene) {
	command, ran := s.doomed(s.T, s.tag)
	s.play(shellThenDone(command))
	s.b = s.backend(s.cutting("tool.started"))
	w := &watcher{decide: yes}
	s.ask("clean up", w).wantAnswer(s, "done")
	resumable := s.b.cached.Load().idempotency
	if asked := w.asked(); len(asked) != 1 || (asked[0].Refusal == "") != resumable {
		s.Errorf("asked %+v", asked)
	}
	equal(s, "ran", ran(), resumable)
}

func caseDropped(s *scene) {
	s.play(rounds(modelReply{Text: []string{"Hel", "lo"}, Gap: 200 * time.Millisecond}))
	s.b = s.backend(s.cutting("Hel"))
	w := &watcher{}
	s.ask("greet me", w).wantAnswer(s, "Hello")
	equal(s, "text", w.text(), "Hello")
	equal(s, "model calls", len(s.heard()), 1)
}

func caseResume(s *scene) {
	release := make(chan struct{})
	s.play(rounds(modelReply{Text: []string{"worth ", "the wait"}, Wait: release}))
	ctx, detach := context.WithCancelCause(s.Context())
	req, first := s.request("think"), &watcher{}
	wait := begin(ctx, s.b, req, first)
	s.awaitModel()
	detach(runtime.ErrDetached)
	if o := wait(); !errors.Is(o.err, runtime.ErrDetached) || !o.Lingering {
		s.Fatalf("got %+v", o)
	}
	req.Resume = first.run
	second := &watcher{}
	wait = begin(s.Context(), s.backend(s.transport), req, second)
	close(release)
	wait().wantAnswer(s, "worth the wait")
	equal(s, "text", second.text(), "worth the wait")
	equal(s, "submissions", second.submitted, 0)
	equal(s, "model calls", len(s.heard()), 1)
}

func caseDiscovery(s *scene) {
	d, err := s.b.Describe(s.Context())
	if err != nil || d.Version == "" || d.Runs != s.runs || d.Approvals != s.runs {
		s.Errorf("got %+v, %v", d, err)
	}
	catalog, err := s.b.Catalog(s.Context())
	if err != nil || catalog.Models[0].ID != "hermes-agent" || catalog.Models[1] != (runtime.Model{ID: "fast", Description: hermestest.FastModel}) {
		s.Errorf("got %+v, %v", catalog, err)
	}
	_, err = s.b.Skills(s.Context())
	equal(s, "skills", err, nil)
	past, err := s.b.Transcript(s.Context(), "never-used")
	equal(s, "an unknown transcript is empty", len(past) == 0 && err == nil, true)
	equal(s, "forgetting an unknown session", s.b.Forget(s.Context(), "never-used"), nil)
	equal(s, "stopping an unknown run", s.b.Stop(s.Context(), "run_0"), nil)
	_, err = New(Options{URL: s.url, Key: "not-the-right-key"}).Describe(s.Context())
	equal(s, "a wrong key is unauthorized", errors.Is(err, runtime.ErrUnauthorized), true)
}

func caseRestart(s *scene) {
	s.play(func(p prompt) modelReply {
		if p.Input == "work" {
			return modelReply{Wait: make(chan struct{})}
		}
		return say("back")
	})
	wait := begin(s.Context(), s.b, s.request("work"), &watcher{})
	s.awaitModel()
	if err := s.restart(); err != nil {
		s.Fatal(err)
	}
	wait().wantInterrupted(s)
	equal(s, "model calls", len(s.heard()), 1)
	if s.runs {
		s.ask("there?", &watcher{}).wantAnswer(s, "back")
	}
}

func caseEarlyCancel(s *scene) {
	s.play(rounds(modelReply{Wait: make(chan struct{})}))
	ctx, cancel := context.WithCancel(s.Context())
	defer cancel()
	s.b = s.backend(roundTripper(func(req *http.Request) (*http.Response, error) {
		res, err := s.transport.RoundTrip(req)
		if strings.HasSuffix(req.URL.Path, "/runs") {
			cancel()
		}
		return res, err
	}))
	w := &watcher{}
	if o := begin(ctx, s.b, s.request("never mind"), w)(); o.err != nil || o.Stop != runtime.Cancelled {
		s.Fatalf("got %+v", o)
	}
	eventually(s, "the run to be cancelled", func() bool {
		now, _ := s.b.status(s.Context(), w.run)
		return now.state == cancelled
	})
}

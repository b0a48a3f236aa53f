package provider

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
	"unicode/utf8"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/tools"
)

func TestATurnStreamsCallsAndIsRemembered(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{Instruction: "Be brief.", Tools: []*tools.Tool{giving("look", "seen")}}, func(p prompt) reply {
		if p.Round == 0 && p.History == nil {
			return reply{Reasoning: "hm", Text: []string{"Wait."}, Calls: []hermestest.Call{{Name: "look"}}}
		}
		return hermestest.Say("a", "b")
	})
	_, err1 := r.Catalog(t.Context())
	result, err2 := r.play(runtime.Request{Instructions: "Be kind.", Model: hermestest.FastModel,
		Input: runtime.Input{Text: "hi", Images: []runtime.Image{{MIME: "image/png", Data: []byte("png")}}}})
	if u := result.Usage; errors.Join(err1, err2) != nil || result.Answer != "ab" || u.Input != 200 || u.Output != 20 || u.ContextUsed != 110 || u.ContextSize == 0 {
		t.Errorf("got %+v, %v, %v", result, err1, err2)
	}
	r.expect(outline(r.events), "Thought(hm) Text(Wait.) look:pending look:running look:done Text(a) Text(b)")
	p := r.lastPrompt()
	r.expect([]any{p.Model, p.System, p.Images, p.Tools, p.ToolResults}, "[scripted-fast Be brief.\n\nBe kind. [data:image/png;base64,cG5n] [look] [\"seen\"]]")
	r.expect(r.transcript(), "UserText(hi\n[an image, which is not kept]) Thought(hm) Text(Wait.) look:done Text(ab)")

	r.turn("again")
	r.expect(r.lastPrompt().History, "[{user hi\n[an image, which is not kept]} {assistant Wait.} {tool \"seen\"} {assistant ab}]")
	r.expect(r.Forget(t.Context(), "s"), "<nil>")
	r.expect(r.transcript(), "")
}

// foreign is a tool that needs approval, and that does not catch its own panic.
type foreign struct {
	*tools.Tool
	call func() string
}

func (foreign) NeedsApproval() bool                                     { return true }
func (f foreign) Call(context.Context, json.RawMessage) (string, error) { return f.call(), nil }

func TestFailedCallsGoBackToTheModel(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{Tools: []*tools.Tool{
		toolOf("broken", func(context.Context) (string, error) { return "", errors.New(`no "luck"`) }),
		tools.New("picky", "", func(context.Context, struct{ N int }) (int, error) { return 0, nil }),
	}}, calling("broken", "picky", "absent", "wild"))
	r.approve = func(context.Context, runtime.Approval) bool { return true }
	r.expect(r.turn("go", foreign{giving("wild", ""), func() string { panic("boom") }}).Answer, "done")
	r.expect(strings.Join(r.lastPrompt().ToolResults, "\n"), `{"status":"error","message":"no \"luck\""}
{"status":"error","message":"the argument \"N\" is missing"}
{"status":"error","message":"there is no tool called \"absent\""}
{"status":"error","message":"wild crashed: boom"}`)
	r.expect(r.transcript(), "UserText(go) broken:failed picky:failed absent:failed wild:failed Text(done)")
}

func TestOnlyAnApprovedCallRunsAndItsWaitStaysAlive(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("x", 5000)
	r := newRig(t, Options{Keepalive: time.Millisecond}, func(p prompt) reply {
		if p.Round > 0 {
			return hermestest.Say("done")
		}
		return reply{Calls: []hermestest.Call{{Name: "rm", Args: map[string]any{"path": "no"}}, {Name: "rm", Args: map[string]any{"path": long}}}}
	})
	alive, runs := make(chan struct{}), 0
	r.onEvent = func(e runtime.Event) {
		if _, ok := e.(runtime.Alive); ok {
			select {
			case alive <- struct{}{}:
			default:
			}
		}
	}
	r.approve = func(_ context.Context, a runtime.Approval) bool {
		<-alive
		return a.Command == `rm {"path":"`+long+`"}` && a.CallID != ""
	}
	r.turn("go", foreign{giving("rm", ""), func() string { <-alive; runs++; return "removed" }})
	r.expect(runs, "1")
	r.expect(r.transcript(), "UserText(go) rm:failed rm:done Text(done)")
	r.expectIn(r.lastPrompt().ToolResults[0], "not approved")
}

func TestMissingToolsAreMentionedAndTheRestOffered(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{Tools: []*tools.Tool{giving("ours", "")}}, nil)
	_, err := r.play(runtime.Request{Tools: func(context.Context) ([]runtime.Tool, error) {
		return []runtime.Tool{giving("ours", ""), giving("theirs", "")}, errors.New("one is down")
	}})
	r.expect([]any{outline(r.events), r.lastPrompt().Tools, err}, "[Notice(Some tools are missing: one is down) Text(pong) [ours theirs] <nil>]")
}

func TestResultsAreMaskedThenCutWithAWord(t *testing.T) {
	t.Parallel()
	const key = "a-secret-key"
	long := key + strings.Repeat("é", maxResult/2-8) + key + strings.Repeat("é", 100)
	r := newRig(t, Options{Tools: []*tools.Tool{giving("dump", long)}, Mask: strings.NewReplacer(key, "[secret]").Replace}, calling("dump"))
	r.turn("go")
	got := r.lastPrompt().ToolResults[0]
	if strings.Contains(got, "a-s") || !utf8.ValidString(got) || len(got) > maxResult+100 || !strings.HasSuffix(got, " bytes.]") {
		t.Errorf("got %d bytes, ending %q", len(got), got[len(got)-100:])
	}
}

func TestOneMessageMakesOnlySoManyCalls(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{Tools: []*tools.Tool{giving("f", "ok")}}, calling(slices.Repeat([]string{"f"}, maxCalls+1)...))
	r.turn("go")
	r.expect(r.lastPrompt().ToolResults[maxCalls-1:], `["ok" {"status":"error","message":"This call was not run: one message may make 32 calls."}]`)
}

func TestTheRoundCapEndsTheTurnVisibly(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{MaxRounds: 2}, func(prompt) reply { return hermestest.Shell("again") })
	result := r.turn("go")
	if result.Stop != runtime.RoundLimit || !strings.HasPrefix(result.Answer, "[stopped: ") || len(r.model.Prompts()) != 2 {
		t.Errorf("got %+v after %d rounds", result, len(r.model.Prompts()))
	}
	r.expectIn(outline(r.events), result.Answer)
}

func TestSteeringIsReadBetweenRoundsOrHandedBack(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{}, calling("absent"))
	r.onEvent = func(e runtime.Event) {
		if text, ok := map[string]string{"absent:pending": "in time", "Text(done)": "too late"}[outline([]runtime.Event{e})]; ok {
			r.expect(r.Steer(t.Context(), r.runID(), text), "<nil>")
		}
	}
	r.expect(r.turn("go").Unsent, "too late")
	r.expect(r.lastPrompt().Steers, "[in time]")
	r.expect(r.transcript(), "UserText(go) absent:failed UserText(in time) Text(done)")
}

func TestNoSteeringIsLostInARace(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{}, calling("absent"))
	var steering sync.WaitGroup
	accepted := 0
	start := sync.OnceFunc(func() {
		steering.Go(func() {
			for !errors.Is(r.Steer(t.Context(), r.runID(), "§"), runtime.ErrCannotSteer) {
				accepted++
				time.Sleep(10 * time.Microsecond)
			}
		})
	})
	r.onEvent = func(runtime.Event) { start() }
	unsent := r.turn("go").Unsent
	steering.Wait()
	r.expect(strings.Count(fmt.Sprint(r.lastPrompt().Steers, unsent), "§"), fmt.Sprint(accepted))
}

func TestStopInMidRoundLeavesAValidAndTruthfulHistory(t *testing.T) {
	t.Parallel()
	var r *rig
	var killed string
	stopped := make(chan error)
	r = newRig(t, Options{Tools: []*tools.Tool{giving("quick", "ok"), toolOf("deaf", func(context.Context) (string, error) {
		killed = r.transcript() // what a kill would leave
		stopped <- errors.Join(r.Steer(t.Context(), r.runID(), "unread"), r.Stop(t.Context(), r.runID()))
		return "", nil
	})}}, calling("quick", "deaf", "quick"))
	result := r.turn("go")
	if err := <-stopped; err != nil || result.Stop != runtime.Cancelled || result.Unsent != "unread" {
		t.Errorf("got %+v, %v", result, err)
	}
	r.expect(killed, "UserText(go) quick:done deaf:failed quick:failed")
	if _, err := r.play(runtime.Request{Resume: r.runID()}); !errors.Is(err, runtime.ErrInterrupted) {
		t.Errorf("resuming gave %v", err)
	}
	r.turn("and now?")
	r.expect(r.lastPrompt().History[2:], fmt.Sprintf(`[{tool "ok"} {tool %s} {tool %s} {assistant %s}]`, errorResult(interrupted), errorResult(notRun), unanswered))
}

func TestACancelledAnswerIsRememberedAsCutOff(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{}, func(prompt) reply { return reply{Text: []string{"Half", "never"}, Gap: time.Minute} })
	ctx, cancel := context.WithCancelCause(t.Context())
	r.onEvent = func(runtime.Event) { cancel(runtime.ErrDetached) }
	if result, err := r.Backend.Run(ctx, runtime.Request{Session: "s", Input: runtime.Input{Text: "hi"}}, r); err != nil || result != (runtime.Result{Stop: runtime.Cancelled}) {
		t.Errorf("got %+v, %v", result, err)
	}
	r.expect(r.transcript(), "UserText(hi) Text(Half\n\n[This answer was cut off.])")
}

func TestAnotherProcessDeliversAFinishedRunAndRepeatsNone(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{}, nil)
	r.turn("hi")
	r.Backend = New(r.opts)
	result, err := r.play(runtime.Request{Resume: r.runID()})
	r.expect([]any{result.Answer, outline(r.events), err}, "[pong Text(pong) <nil>]")
	for _, req := range []runtime.Request{{Resume: "run_other"}, {Resubmit: true}} {
		if _, err := r.play(req); !errors.Is(err, runtime.ErrInterrupted) {
			t.Errorf("%+v gave %v", req, err)
		}
	}
	r.refuse = errors.New("disk full")
	_, err = r.play(runtime.Request{})
	r.expect([]any{err, r.Stop(t.Context(), "run_other"), len(r.model.Prompts())}, "[disk full <nil> 1]")
}

func answering(status int, body string, header ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		for pair := range slices.Chunk(header, 2) {
			w.Header().Set(pair[0], pair[1])
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func saying(delta, finish string) http.HandlerFunc {
	return framesOf(`data: {"choices":[{"delta":`+delta+`,"finish_reason":"`+finish+`"}]}`, "data: [DONE]")
}

func TestOnlyABusyProviderIsAskedAgain(t *testing.T) {
	t.Parallel()
	fine := saying(`{"content":"ok"}`, "stop")
	for name, c := range map[string]struct {
		replies  []http.HandlerFunc
		requests int
		want     string
	}{
		"busy":        {[]http.HandlerFunc{answering(429, ""), answering(503, "", "Retry-After", "1"), fine}, 3, "<nil>"},
		"always busy": {[]http.HandlerFunc{answering(429, "")}, maxTries, "too busy"},
		"for an hour": {[]http.HandlerFunc{answering(429, "", "Retry-After", "3600"), fine}, 1, "too busy"},
		"broken":      {[]http.HandlerFunc{answering(500, ""), fine}, 1, "not working properly"},
		"wrong key":   {[]http.HandlerFunc{answering(401, ""), fine}, 1, "Check GROQ_API_KEY or BUZZ_AGENT_API_KEY."},
		"cut off":     {[]http.HandlerFunc{framesOf(deltaFrame(`{"content":"o"}`)), fine}, 1, "broke the connection"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, bodies := wireRig(t, Options{Config: Config{Name: "groq"}}, c.replies...)
			_, err := r.play(runtime.Request{})
			r.expectIn(err, c.want)
			r.expect(len(bodies()), fmt.Sprint(c.requests))
		})
	}
}

func TestTimeoutBoundsAReadAndNotTheTurn(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{Timeout: 500 * time.Millisecond}, func(p prompt) reply {
		return reply{Text: slices.Repeat([]string{"."}, 30), Gap: map[string]time.Duration{"slow": 25 * time.Millisecond, "stuck": time.Minute}[p.Input]}
	})
	r.expect(len(r.turn("slow").Answer), "30")
	if _, err := r.play(runtime.Request{Input: runtime.Input{Text: "stuck"}}); !errors.Is(err, ErrIdle) {
		t.Errorf("got %v", err)
	}
}

func TestMalformedCallsDoNotSpoilLaterRequests(t *testing.T) {
	t.Parallel()
	r, bodies := wireRig(t, Options{Tools: []*tools.Tool{giving("f", "ok")}},
		saying(`{"reasoning_content":"why","tool_calls":[{"index":0,"id":"a","function":{"name":"f","arguments":"{\"x\":"}},`+
			`{"index":1,"id":"a","function":{"name":"f"}},{"index":2,"function":{"name":"no such.tool"}}]}`, "stop"),
		saying(`{"tool_calls":[{"id":"b","function":{"name":"f"}}]}`, "length"),
		saying(`{"content":"ok"}`, "stop"))
	if result := r.turn("go"); result.Stop != runtime.TokenLimit {
		t.Errorf("got %+v", result)
	}
	r.expect(r.transcript(), "UserText(go) Thought(why) f:failed f:done no such.tool:failed")
	second := bodies()[1]
	r.expect(second.Get("tools.0.function"), `{"name":"f","description":"A tool.","parameters":{"properties":{},"additionalProperties":false,"type":"object"}}`)
	r.expect(second.Get("messages.2.[reasoning_content,tool_calls.#.function.name,tool_calls.#.function.arguments]"), `["why",["f","f","no_such_tool"],["{}","{}","{}"]]`)
	ids := second.Get("messages.2.tool_calls.#.id")
	r.expect(second.Get("messages.#.tool_call_id"), ids.Raw)
	if a := ids.Array(); a[0].Str != "a" || a[1].Str == "a" || a[2].Str == "" {
		t.Errorf("ids: %s", ids)
	}

	_, err := r.play(runtime.Request{Model: "another", Input: runtime.Input{Text: "next"}})
	r.expect([]any{bodies()[2].Get("[messages.2.reasoning_content,messages.6.content]"), err}, `[["[nothing]"] <nil>]`)
}

func TestHeadersAreOursAlone(t *testing.T) {
	t.Setenv("OPENAI_API_KEY", "ambient")
	t.Setenv("OPENAI_ORG_ID", "ambient")
	for config, want := range map[Config]string{{Name: "openrouter", Key: "k"}: "[Bearer k Ada Bot]", {Name: "ollama"}: "[ ]"} {
		headers := make(chan http.Header, 1)
		r, _ := wireRig(t, Options{Config: config, Title: "Ada\nBot"}, func(w http.ResponseWriter, req *http.Request) {
			headers <- req.Header
			saying(`{}`, "stop")(w, req)
		})
		r.turn("hi")
		h := <-headers
		if r.expect([]string{h.Get("Authorization"), h.Get("X-Title")}, want); strings.Contains(fmt.Sprint(h), "ambient") {
			t.Errorf("headers: %v", h)
		}
	}
}

func TestCatalogStartsWithTheConfiguredModel(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		list http.HandlerFunc
		want string
		err  error
	}{
		{answering(200, `{"data":[{"id":"b"},{"id":"scripted"},{"id":"b"},{}]}`), "[{scripted } {b }]", nil},
		{answering(200, `[{"id":"b"}]`), "[{scripted } {b }]", nil},
		{answering(404, ""), "[{scripted }]", nil},
		{answering(401, ""), "[{scripted }]", runtime.ErrUnauthorized},
		{answering(200, "<html>"), "[{scripted }]", ErrNotAPI},
	} {
		r, _ := wireRig(t, Options{}, c.list)
		catalog, err := r.Catalog(t.Context())
		if r.expect(catalog.Models, c.want); !errors.Is(err, c.err) || catalog.Efforts != nil || r.opts.Store.Exists() {
			t.Errorf("got %+v, %v; want %v", catalog, err, c.err)
		}
	}
}

func TestAnthropicIsAskedForItsWholeList(t *testing.T) {
	t.Parallel()
	r, _ := wireRig(t, Options{Config: Config{Name: "anthropic", Key: "the-key"}}, func(w http.ResponseWriter, req *http.Request) {
		h := req.Header.Get
		if h("X-Api-Key") != "the-key" || h("Anthropic-Version") == "" || h("Authorization") != "" || req.URL.RawQuery != "limit=1000" {
			t.Errorf("asked for %s with %v", req.URL, req.Header)
		}
		answering(200, `{"data":[{"id":"b","max_input_tokens":200000}],"has_more":false}`)(w, req)
	})
	_, err := r.Catalog(t.Context())
	r.expect(err, "<nil>")
	r.expect(r.window("b"), "200000")
}

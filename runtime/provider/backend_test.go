package provider

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/llmapi"
	"buzz-hermes-acp/runtime/llmapi/llmtest"
	"buzz-hermes-acp/runtime/memnet"
	"buzz-hermes-acp/runtime/wait"
	"buzz-hermes-acp/tools"
)

func TestATurnStreamsCallsAndIsRemembered(t *testing.T) {
	t.Parallel()
	f := newFixture(t, Options{Instruction: "Be brief.", Tools: []*tools.Tool{fixedTool("look", "seen")}}, func(p prompt) reply {
		if p.Round == 0 && p.History == nil {
			return reply{Reasoning: "hm", Text: []string{"Wait."}, Calls: []llmtest.Call{{Name: "look"}}}
		}
		return llmtest.Say("a", "b")
	})
	_, err1 := f.backend.Catalog(t.Context())
	result, err2 := f.execute(runtime.Request{Instructions: "Be kind.", Model: llmtest.FastModel,
		Input: runtime.Input{Text: "hi", Images: []runtime.Image{{MIME: "image/png", Data: []byte("png")}}}})
	if u := result.Usage; errors.Join(err1, err2) != nil || result.Answer != "ab" || u.Input != 200 || u.Output != 20 || u.ContextUsed != 110 || u.ContextSize == 0 {
		t.Errorf("got %+v, %v, %v", result, err1, err2)
	}
	check.Equal(t, "events", outline(f.events), "Thought(hm) Text(Wait.) look:pending look:running look:done Text(a) Text(b)")
	p := f.lastPrompt()
	check.Equal(t, "tool results", fmt.Sprint([]any{p.Model, p.System, p.Images, p.Tools, p.ToolResults}), "[scripted-fast Be brief.\n\nBe kind. [data:image/png;base64,cG5n] [look] [\"seen\"]]")
	check.Equal(t, "transcript", f.transcript(), "UserText(hi\n[an image, which is not kept]) Thought(hm) Text(Wait.) look:done Text(ab)")

	f.ask("again")
	check.Equal(t, "history", fmt.Sprint(f.lastPrompt().History), "[{user hi\n[an image, which is not kept]} {assistant Wait.} {tool \"seen\"} {assistant ab}]")
	check.NoError(t, f.backend.Forget(t.Context(), "s"))
	check.Equal(t, "transcript", f.transcript(), "")
}

// externalTool is a tool that needs approval, and that does not catch its own panic.
type externalTool struct {
	*tools.Tool
	call func() string
}

func (externalTool) NeedsApproval() bool                                     { return true }
func (f externalTool) Call(context.Context, json.RawMessage) (string, error) { return f.call(), nil }

func TestFailedCallsGoBackToTheModel(t *testing.T) {
	t.Parallel()
	f := newFixture(t, Options{Tools: []*tools.Tool{
		newTool("broken", func(context.Context) (string, error) { return "", errors.New(`no "luck"`) }),
		tools.New("picky", "", func(context.Context, struct{ N int }) (int, error) { return 0, nil }),
	}}, callTools("broken", "picky", "absent", "wild"))
	f.approve = func(context.Context, runtime.Approval) bool { return true }
	check.Equal(t, "answer", f.ask("go", externalTool{fixedTool("wild", ""), func() string { panic("boom") }}).Answer, "done")
	check.Equal(t, "tool results", strings.Join(f.lastPrompt().ToolResults, "\n"), `{"status":"error","message":"no \"luck\""}
{"status":"error","message":"the argument \"N\" is missing"}
{"status":"error","message":"there is no tool called \"absent\""}
{"status":"error","message":"wild crashed: boom"}`)
	check.Equal(t, "transcript", f.transcript(), "UserText(go) broken:failed picky:failed absent:failed wild:failed Text(done)")
}

func TestOnlyAnApprovedCallRunsAndItsWaitStaysAlive(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("x", 5000)
	f := newFixture(t, Options{Keepalive: time.Millisecond}, func(p prompt) reply {
		if p.Round > 0 {
			return llmtest.Say("done")
		}
		return reply{Calls: []llmtest.Call{{Name: "rm", Args: map[string]any{"path": "no"}}, {Name: "rm", Args: map[string]any{"path": long}}}}
	})
	alive, runs := make(chan struct{}), 0
	f.onEvent = func(e runtime.Event) {
		if _, ok := e.(runtime.Alive); ok {
			wait.Nudge(alive)
		}
	}
	f.approve = func(_ context.Context, a runtime.Approval) bool {
		<-alive
		return a.Command == `rm {"path":"`+long+`"}` && a.CallID != ""
	}
	f.ask("go", externalTool{fixedTool("rm", ""), func() string { <-alive; runs++; return "removed" }})
	check.Equal(t, "runs", runs, 1)
	check.Equal(t, "transcript", f.transcript(), "UserText(go) rm:failed rm:done Text(done)")
	check.Contains(t, f.lastPrompt().ToolResults[0], "not approved")
}

func TestMissingToolsAreMentionedAndTheRestOffered(t *testing.T) {
	t.Parallel()
	f := newFixture(t, Options{Tools: []*tools.Tool{fixedTool("ours", "")}}, nil)
	_, err := f.execute(runtime.Request{Tools: func(context.Context) ([]runtime.Tool, error) {
		return []runtime.Tool{fixedTool("ours", ""), fixedTool("theirs", "")}, errors.New("one is down")
	}})
	check.Equal(t, "events", fmt.Sprint([]any{outline(f.events), f.lastPrompt().Tools, err}), "[Notice(Some tools are missing: one is down) Text(pong) [ours theirs] <nil>]")
}

func TestResultsAreMaskedThenCutWithANote(t *testing.T) {
	t.Parallel()
	const key = "a-secret-key"
	long := key + strings.Repeat("é", maxResult/2-8) + key + strings.Repeat("é", 100)
	f := newFixture(t, Options{Tools: []*tools.Tool{fixedTool("dump", long)}, Mask: strings.NewReplacer(key, "[secret]").Replace}, callTools("dump"))
	f.ask("go")
	got := f.lastPrompt().ToolResults[0]
	if strings.Contains(got, "a-s") || !utf8.ValidString(got) || len(got) > maxResult+100 || !strings.HasSuffix(got, " bytes.]") {
		t.Errorf("got %d bytes, ending %q", len(got), got[len(got)-100:])
	}
}

func TestOneMessageMakesOnlySoManyCalls(t *testing.T) {
	t.Parallel()
	f := newFixture(t, Options{Tools: []*tools.Tool{fixedTool("f", "ok")}}, callTools(slices.Repeat([]string{"f"}, maxCalls+1)...))
	f.ask("go")
	check.Equal(t, "tool results", fmt.Sprint(f.lastPrompt().ToolResults[maxCalls-1:]), `["ok" {"status":"error","message":"This call was not run: one message may make 32 calls."}]`)
}

func TestTheRoundCapEndsTheTurnVisibly(t *testing.T) {
	t.Parallel()
	f := newFixture(t, Options{MaxRounds: 2}, func(prompt) reply { return llmtest.Shell("again") })
	result := f.ask("go")
	if result.Stop != runtime.RoundLimit || !strings.HasPrefix(result.Answer, "[stopped: ") || len(f.model.Prompts()) != 2 {
		t.Errorf("got %+v after %d rounds", result, len(f.model.Prompts()))
	}
	check.Contains(t, outline(f.events), result.Answer)
}

func TestSteeringIsReadBetweenRoundsOrHandedBack(t *testing.T) {
	t.Parallel()
	f := newFixture(t, Options{}, callTools("absent"))
	f.onEvent = func(e runtime.Event) {
		if text, ok := map[string]string{"absent:pending": "in time", "Text(done)": "too late"}[outline([]runtime.Event{e})]; ok {
			check.NoError(t, f.backend.Steer(t.Context(), f.runID(), text))
		}
	}
	check.Equal(t, "unsent", f.ask("go").Unsent, "too late")
	check.Equal(t, "steers", fmt.Sprint(f.lastPrompt().Steers), "[in time]")
	check.Equal(t, "transcript", f.transcript(), "UserText(go) absent:failed UserText(in time) Text(done)")
}

func TestNoSteeringIsLostInARace(t *testing.T) {
	t.Parallel()
	f := newFixture(t, Options{}, callTools("absent"))
	var steering sync.WaitGroup
	accepted := 0
	start := sync.OnceFunc(func() {
		steering.Go(func() {
			for !errors.Is(f.backend.Steer(t.Context(), f.runID(), "§"), runtime.ErrCannotSteer) {
				accepted++
				time.Sleep(10 * time.Microsecond)
			}
		})
	})
	f.onEvent = func(runtime.Event) { start() }
	unsent := f.ask("go").Unsent
	steering.Wait()
	check.Equal(t, "steers", strings.Count(fmt.Sprint(f.lastPrompt().Steers, unsent), "§"), accepted)
}

func TestStopInMidRoundLeavesAValidAndAccurateHistory(t *testing.T) {
	t.Parallel()
	var f *fixture
	var killed string
	stopped := make(chan error)
	f = newFixture(t, Options{Tools: []*tools.Tool{fixedTool("quick", "ok"), newTool("stuck", func(context.Context) (string, error) {
		killed = f.transcript() // what a kill would leave
		stopped <- errors.Join(f.backend.Steer(t.Context(), f.runID(), "unread"), f.backend.Stop(t.Context(), f.runID()))
		return "", nil
	})}}, callTools("quick", "stuck", "quick"))
	result := f.ask("go")
	if err := <-stopped; err != nil || result.Stop != runtime.Cancelled || result.Unsent != "unread" {
		t.Errorf("got %+v, %v", result, err)
	}
	check.Equal(t, "stored during the call", killed, "UserText(go) quick:done stuck:failed quick:failed")
	if _, err := f.execute(runtime.Request{Resume: f.runID()}); !errors.Is(err, runtime.ErrInterrupted) {
		t.Errorf("resuming gave %v", err)
	}
	f.ask("and now?")
	check.Equal(t, "history", fmt.Sprint(f.lastPrompt().History[2:]), fmt.Sprintf(`[{tool "ok"} {tool %s} {tool %s} {assistant %s}]`, errorResult(interrupted), errorResult(notRun), noAnswerNote))
}

func TestACancelledAnswerIsRememberedAsCutOff(t *testing.T) {
	t.Parallel()
	f := newFixture(t, Options{}, func(prompt) reply { return reply{Text: []string{"Half", "never"}, Gap: time.Minute} })
	ctx, cancel := context.WithCancelCause(t.Context())
	f.onEvent = func(runtime.Event) { cancel(runtime.ErrDetached) }
	if result, err := f.backend.Run(ctx, runtime.Request{Session: "s", Input: runtime.Input{Text: "hi"}}, f); err != nil || !reflect.DeepEqual(result, runtime.Result{Stop: runtime.Cancelled}) {
		t.Errorf("got %+v, %v", result, err)
	}
	check.Equal(t, "transcript", f.transcript(), "UserText(hi) Text(Half\n\n[This answer was cut off.])")
}

func TestAnotherProcessDeliversAFinishedRunAndRepeatsNone(t *testing.T) {
	t.Parallel()
	f := newFixture(t, Options{}, nil)
	f.ask("hi")
	f.backend = New(f.backend.opts)
	result, err := f.execute(runtime.Request{Resume: f.runID()})
	check.Equal(t, "events", fmt.Sprint([]any{result.Answer, outline(f.events), err}), "[pong Text(pong) <nil>]")
	for _, req := range []runtime.Request{{Resume: "run_other"}, {Resubmit: true}} {
		if _, err := f.execute(req); !errors.Is(err, runtime.ErrInterrupted) {
			t.Errorf("%+v gave %v", req, err)
		}
	}
	f.submitErr = errors.New("disk full")
	_, err = f.execute(runtime.Request{})
	check.Equal(t, "result", fmt.Sprint([]any{err, f.backend.Stop(t.Context(), "run_other"), len(f.model.Prompts())}), "[disk full <nil> 1]")
}

func oneChunk(delta, finish string) http.HandlerFunc {
	return llmtest.Frames(`data: {"choices":[{"delta":`+delta+`,"finish_reason":"`+finish+`"}]}`, "data: [DONE]")
}

func TestOnlyABusyProviderIsAskedAgain(t *testing.T) {
	t.Parallel()
	fine := oneChunk(`{"content":"ok"}`, "stop")
	for name, c := range map[string]struct {
		replies  []http.HandlerFunc
		requests int
		want     string
	}{
		"busy":        {[]http.HandlerFunc{llmtest.Respond(429, ""), llmtest.Respond(503, "", "Retry-After", "1"), fine}, 3, "<nil>"},
		"always busy": {[]http.HandlerFunc{llmtest.Respond(429, "")}, maxTries, "too busy"},
		"for an hour": {[]http.HandlerFunc{llmtest.Respond(429, "", "Retry-After", "3600"), fine}, 1, "too busy"},
		"a hiccup":    {[]http.HandlerFunc{llmtest.Respond(500, ""), llmtest.Respond(502, ""), llmtest.Respond(529, ""), fine}, 4, "<nil>"},
		"overloaded":  {[]http.HandlerFunc{llmtest.Respond(529, "")}, maxTries, "too busy"},
		"broken":      {[]http.HandlerFunc{llmtest.Respond(501, ""), fine}, 1, "not working properly"},
		"over the allowance": {[]http.HandlerFunc{llmtest.Respond(413, `{"error":{"message":"Request too large for m on tokens per minute (TPM): Limit 6000"}}`), fine},
			1, "tokens per minute (TPM): Limit 6000"},
		"wrong key": {[]http.HandlerFunc{llmtest.Respond(401, ""), fine}, 1, "Check GROQ_API_KEY or BUZZ_AGENT_API_KEY."},
		"cut off":   {[]http.HandlerFunc{llmtest.Frames(llmtest.DeltaFrame(`{"content":"o"}`)), fine}, 1, "broke the connection"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f, bodies := newHandlerFixture(t, Options{Config: Config{Name: "groq", Key: "k"}}, c.replies...)
			_, err := f.execute(runtime.Request{})
			check.Contains(t, fmt.Sprint(err), c.want)
			check.Equal(t, "requests", len(bodies()), c.requests)
		})
	}
}

func TestTimeoutBoundsAReadAndNotTheTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		listener := memnet.Listen()
		server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			if req.URL.Path != "/v1/chat/completions" {
				http.NotFound(w, req)
				return
			}
			gap := time.Second
			if body, _ := io.ReadAll(req.Body); strings.Contains(string(body), "stuck") {
				gap = time.Minute
			}
			w.Header().Set("Content-Type", "text/event-stream")
			for range 30 {
				fmt.Fprint(w, llmtest.DeltaFrame(`{"content":"."}`)+"\n\n")
				if http.NewResponseController(w).Flush() != nil || !wait.For(req.Context(), gap) {
					return
				}
			}
			fmt.Fprint(w, `data: {"choices":[{"finish_reason":"stop"}]}`+"\n\ndata: [DONE]\n\n")
		})}}
		server.Start()
		defer server.Close()
		client := &http.Client{Transport: &http.Transport{DialContext: listener.Dial}}
		f := newFixtureAt(t, server.URL+"/v1", Options{Timeout: 2 * time.Second, HTTP: client})
		check.Equal(t, "answer", len(f.ask("slow").Answer), 30)
		_, err := f.execute(runtime.Request{Input: runtime.Input{Text: "stuck"}})
		check.ErrorIs(t, err, llmapi.ErrIdle)
	})
}

func TestMalformedCallsDoNotBreakLaterRequests(t *testing.T) {
	t.Parallel()
	f, bodies := newHandlerFixture(t, Options{Tools: []*tools.Tool{fixedTool("f", "ok")}},
		oneChunk(`{"reasoning_content":"why","tool_calls":[{"index":0,"id":"a","function":{"name":"f","arguments":"{\"x\":"}},`+
			`{"index":1,"id":"a","function":{"name":"f"}},{"index":2,"function":{"name":"no such.tool"}}]}`, "stop"),
		oneChunk(`{"tool_calls":[{"id":"b","function":{"name":"f"}}]}`, "length"),
		oneChunk(`{"content":"ok"}`, "stop"))
	if result := f.ask("go"); result.Stop != runtime.TokenLimit {
		t.Errorf("got %+v", result)
	}
	check.Equal(t, "transcript", f.transcript(), "UserText(go) Thought(why) f:failed f:done no such.tool:failed")
	second := bodies()[1]
	check.Equal(t, "request", fmt.Sprint(second.Get("tools.0.function")), `{"name":"f","description":"A tool.","parameters":{"properties":{},"additionalProperties":false,"type":"object"}}`)
	check.Equal(t, "request", fmt.Sprint(second.Get("messages.2.[reasoning_content,tool_calls.#.function.name,tool_calls.#.function.arguments]")), `["why",["f","f","no_such_tool"],["{}","{}","{}"]]`)
	ids := second.Get("messages.2.tool_calls.#.id")
	check.Equal(t, "request", fmt.Sprint(second.Get("messages.#.tool_call_id")), ids.Raw)
	if a := ids.Array(); a[0].Str != "a" || a[1].Str == "a" || a[2].Str == "" {
		t.Errorf("ids: %s", ids)
	}

	_, err := f.execute(runtime.Request{Model: "another", Input: runtime.Input{Text: "next"}})
	check.Equal(t, "requests", fmt.Sprint([]any{bodies()[2].Get("[messages.2.reasoning_content,messages.6.content]"), err}), `[["[nothing]"] <nil>]`)
}

func TestHeadersIgnoreTheEnvironment(t *testing.T) {
	t.Setenv("OPENAI_API_KEY", "ambient")
	t.Setenv("OPENAI_ORG_ID", "ambient")
	for config, want := range map[Config]string{{Name: "openrouter", Key: "k"}: "[Bearer k Ada Bot]", {Name: "ollama"}: "[ ]"} {
		headers := make(chan http.Header, 1)
		f, _ := newHandlerFixture(t, Options{Config: config, Title: "Ada\nBot"}, func(w http.ResponseWriter, req *http.Request) {
			headers <- req.Header
			oneChunk(`{}`, "stop")(w, req)
		})
		f.ask("hi")
		h := <-headers
		check.Equal(t, "headers", fmt.Sprint([]string{h.Get("Authorization"), h.Get("X-Title")}), want)
		check.Lacks(t, fmt.Sprint(h), "ambient")
	}
}

func TestCatalogStartsWithTheConfiguredModel(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		list http.HandlerFunc
		want string
		err  error
	}{
		{llmtest.Respond(200, `{"data":[{"id":"b"},{"id":"scripted"},{"id":"b"},{}]}`), "[{scripted } {b }]", nil},
		{llmtest.Respond(200, `[{"id":"b"}]`), "[{scripted } {b }]", nil},
		{llmtest.Respond(404, ""), "[{scripted }]", nil},
		{llmtest.Respond(401, ""), "[{scripted }]", runtime.ErrUnauthorized},
		{llmtest.Respond(200, "<html>"), "[{scripted }]", llmapi.ErrNotAPI},
	} {
		f := newServerFixture(t, Options{}, c.list)
		catalog, err := f.backend.Catalog(t.Context())
		check.Equal(t, "models", fmt.Sprint(catalog.Models), c.want)
		if !errors.Is(err, c.err) || catalog.Efforts != nil || f.backend.opts.Store.Exists() {
			t.Errorf("got %+v, %v; want %v", catalog, err, c.err)
		}
	}
}

func TestAnthropicIsAskedForItsWholeList(t *testing.T) {
	t.Parallel()
	f := newServerFixture(t, Options{Config: Config{Name: "anthropic", Key: "the-key"}}, func(w http.ResponseWriter, req *http.Request) {
		h := req.Header.Get
		if h("X-Api-Key") != "the-key" || h("Anthropic-Version") == "" || h("Authorization") != "" || req.URL.RawQuery != "limit=1000" {
			t.Errorf("asked for %s with %v", req.URL, req.Header)
		}
		llmtest.Respond(200, `{"data":[{"id":"b","max_input_tokens":200000}],"has_more":false}`)(w, req)
	})
	_, w, err := f.backend.chooseModel(t.Context(), "b")
	check.NoError(t, err)
	check.Equal(t, "context size", w.tokens, 200000)
}

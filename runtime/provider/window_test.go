package provider

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/llmapi/llmtest"
)

func newLocalFixture(t *testing.T, server *llmtest.Local) *fixture {
	t.Cleanup(server.Close)
	f := newFixtureAt(t, server.URL(), Options{})
	f.model = server.Model
	return f
}

func (f *fixture) failure(text string) string {
	_, err := f.execute(runtime.Request{Input: runtime.Input{Text: text}})
	return fmt.Sprint(err)
}

var localServers = map[string]func(int64, llmtest.Script) *llmtest.Local{"llama.cpp": llmtest.StartLlamaCpp, "Ollama": llmtest.StartOllama}

func TestNoRequestOutgrowsASmallContext(t *testing.T) {
	t.Parallel()
	for name, start := range localServers {
		for kind, text := range map[string]string{"prose": strings.Repeat("some words ", 60), "numbers": strings.Repeat("1234567,", 40)} {
			t.Run(name+" "+kind, func(t *testing.T) {
				t.Parallel()
				server := start(4096, callTools("big"))
				f := newLocalFixture(t, server)
				for range 30 {
					usage := f.ask(text).Usage
					check.Equal(t, "the meter", []int{usage.ContextUsed, usage.ContextSize}, []int{usage.Input + usage.Output, 4096})
				}
				check.Contains(t, f.lastPrompt().System, truncatedNote)
				check.Equal(t, "recent turns are kept", len(f.lastPrompt().History) >= 10, true)
				f.ask("go", fixedTool("big", strings.Repeat("row ", 25_000)))
				check.Contains(t, f.lastPrompt().ToolResults[0], "row row", "The result was cut here")
				check.Equal(t, "overflows", server.Overflows.Load(), 0)

				server.Context.Store(65_536)
				f.backend = New(f.backend.opts)
				f.ask("after a restart with a larger context")
				check.Lacks(t, f.lastPrompt().System, truncatedNote)
			})
		}
	}
}

func TestProseFillsThreeQuartersOfTheContextAndKeepsItsStart(t *testing.T) {
	t.Parallel()
	f := newLocalFixture(t, llmtest.StartLlamaCpp(4096, nil))
	most, starts := 0, map[string]bool{}
	for i := range 60 {
		most = max(most, f.ask(fmt.Sprint(i, strings.Repeat(" some words", 50))).Usage.Input)
		if history := f.lastPrompt().History; len(history) > 0 {
			starts[history[0].Content] = true
		}
	}
	if most < 2700 || most > 3300 || len(starts) > 14 {
		t.Errorf("the longest request took %d tokens, and requests began in %d ways", most, len(starts))
	}
}

func TestARequestThatMayHaveArrivedIsNotSentAgain(t *testing.T) {
	t.Parallel()
	f, bodies := newHandlerFixture(t, Options{}, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	check.Contains(t, f.failure("hi"), "broke the connection")
	check.Equal(t, "requests", len(bodies()), 1)
}

func TestAPromptThatDoesNotFitFailsOnlyItsOwnTurn(t *testing.T) {
	t.Parallel()
	for name, start := range localServers {
		for _, text := range []string{strings.Repeat("word ", 2000), strings.Repeat("7", 2000)} {
			f := newLocalFixture(t, start(1024, nil))
			f.ask("first")
			check.Contains(t, f.failure(text), "1024 tokens")
			f.ask("second")
			check.Equal(t, name, conversation(f.lastPrompt()), "first|pong|second")
		}
	}
}

func TestOllamaIsNotSentAPromptThatItWouldCut(t *testing.T) {
	t.Parallel()
	server := llmtest.StartOllama(1024, nil)
	check.Contains(t, newLocalFixture(t, server).failure(strings.Repeat("word ", 2000)), "OLLAMA_CONTEXT_LENGTH")
	check.Equal(t, "requests", len(server.Prompts()), 0)
}

func TestTheContextIsReadUnderEachProvidersName(t *testing.T) {
	t.Parallel()
	for _, field := range []string{`"context_length":900`, `"context_window":900`, `"max_model_len":900`, `"max_context_length":900`, `"meta":{"n_ctx":900,"n_ctx_train":9}`} {
		f := newServerFixture(t, Options{}, llmtest.Respond(http.StatusOK, `{"data":[{"id":"other","context_length":5},{"id":"scripted",`+field+`}]}`))
		_, got, err := f.backend.chooseModel(t.Context(), "")
		check.NoError(t, err)
		check.Equal(t, field, got.tokens, 900)
	}
}

func TestAnOllamaThatHidesItsContextIsAssumedToHaveTheUsualOne(t *testing.T) {
	t.Parallel()
	f := newServerFixture(t, Options{Config: Config{Name: "ollama"}}, http.NotFound)
	for model, want := range map[string]window{"m": {tokens: 4096, assumed: true}, "m:120b-cloud": {}} {
		_, got, _ := f.backend.chooseModel(t.Context(), model)
		check.Equal(t, model, got == want, true)
	}
}

func TestWithNoModelSetTheOnlyOneIsUsed(t *testing.T) {
	t.Parallel()
	f := newLocalFixture(t, llmtest.StartLlamaCpp(4096, nil))
	f.backend.opts.Model = ""
	f.ask("hi")
	check.Equal(t, "model", f.lastPrompt().Model, llmtest.DefaultModel)

	f = newLocalFixture(t, llmtest.StartOllama(4096, nil))
	f.backend.opts.Model = ""
	check.Contains(t, f.failure("hi"), "Set BUZZ_AGENT_MODEL to one of: scripted:latest, scripted-fast:latest.")
	_, err := f.execute(runtime.Request{Model: "scripted-fast:latest"})
	check.NoError(t, err)

	f = newServerFixture(t, Options{}, http.NotFound)
	f.backend.opts.Model = ""
	check.Contains(t, f.failure("hi"), "the provider lists none")
}

func TestAServerThatWantsAKeySaysSo(t *testing.T) {
	t.Parallel()
	f := newServerFixture(t, Options{}, llmtest.Respond(http.StatusUnauthorized, ""))
	_, err := f.execute(runtime.Request{})
	check.Contains(t, fmt.Sprint(err), "asks for a key (HTTP 401). Set BUZZ_AGENT_API_KEY.")
	check.Equal(t, "unauthorized", errors.Is(err, runtime.ErrUnauthorized), true)
}

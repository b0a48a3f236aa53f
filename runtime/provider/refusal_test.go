package provider

import (
	"net/http"
	"strings"
	"testing"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/llmapi"
	"buzz-hermes-acp/runtime/llmapi/llmtest"
)

// refusing answers "done", unless the conversation holds the word "poison".
func refusing(status int) llmtest.Script {
	return func(p prompt) reply {
		if strings.Contains(conversation(p), "poison") {
			return reply{Status: status}
		}
		return llmtest.Say("done")
	}
}

func conversation(p prompt) (text string) {
	for _, message := range p.History {
		text += message.Content + "|"
	}
	return text + p.Input
}

func (f *fixture) wantFailure(text string) {
	f.t.Helper()
	_, err := f.execute(runtime.Request{Input: runtime.Input{Text: text}})
	check.Equal(f.t, "the turn failed", err != nil, true)
}

func TestARefusedPromptCostsOnlyItsOwnTurn(t *testing.T) {
	t.Parallel()
	for status, requests := range map[int]int{400: 1, 413: 1, 422: 1, 403: 2, 408: 2, 500: 1 + maxTries, 504: 2, 524: 2} {
		f := newFixture(t, Options{}, refusing(status))
		f.ask("first")
		f.wantFailure("poison")
		before := len(f.model.Prompts())
		f.ask("second")
		f.ask("third")
		check.Equal(t, "requests for two turns", len(f.model.Prompts())-before, requests+1)
		check.Equal(t, "conversation", conversation(f.lastPrompt()), "first|done|second|done|third")
		check.Contains(t, f.transcript(), "UserText(poison)")
	}
}

func TestLengthIsBlamedUnderTheStatusOfAQuota(t *testing.T) {
	for _, c := range []struct {
		status int
		words  string
		want   blame
	}{
		{http.StatusTooManyRequests, "Request too large for m on tokens per min: Limit 100, Requested 200.", tooLongRequest},
		{http.StatusTooManyRequests, "Too many tokens, please wait.", notTheRequest},
		{http.StatusPaymentRequired, "Prompt tokens limit exceeded: 200 > 100.", tooLongRequest},
		{http.StatusPaymentRequired, "No credit is left.", notTheRequest},
	} {
		check.Equal(t, c.words, blameFor(&llmapi.StatusError{Status: c.status, Message: c.words}), c.want)
	}
}

func TestAPromptMayBeToBlameForAProvidersSilence(t *testing.T) {
	check.Equal(t, "blame", blameFor(llmapi.ErrIdle), maybeTheRequest)
}

func TestAPromptThatMetAnOutageIsRemembered(t *testing.T) {
	t.Parallel()
	for _, status := range []int{http.StatusUnauthorized, http.StatusInternalServerError, http.StatusGatewayTimeout} {
		f := newFixture(t, Options{}, func(p prompt) reply {
			if p.Input == "deploy" {
				return reply{Status: status}
			}
			return llmtest.Say("done")
		})
		f.wantFailure("deploy")
		f.ask("try again")
		check.Contains(t, conversation(f.lastPrompt()), "deploy")
	}
}

func TestASessionThatWasLeftWithRefusedPromptsRecovers(t *testing.T) {
	f := newFixture(t, Options{}, refusing(http.StatusBadRequest))
	f.ask("first")
	for _, e := range []entry{
		{Role: roleUser, Text: "poison"}, {Role: roleUser, Text: strings.Repeat("x", 2*budget)}, {Role: roleUser, Text: "hello?"},
		{Role: roleUser, Text: "filtered"}, {Role: roleModel, End: &runEnd{Stop: runtime.Refused}},
	} {
		_, err := f.backend.history("s").add(e)
		check.NoError(t, err)
	}
	f.ask("second")
	check.Equal(t, "conversation", conversation(f.lastPrompt()), "first|done|second")
}

// smallModel refuses a request of over 20 KB.
func smallModel(script llmtest.Script) llmtest.Script {
	return func(p prompt) reply {
		if p.Bytes > 20_000 {
			return reply{Status: http.StatusRequestEntityTooLarge}
		}
		return script.Reply(p)
	}
}

func TestAHistoryThatOutgrowsTheModelLosesItsOldestTurns(t *testing.T) {
	f := newFixture(t, Options{}, smallModel(nil))
	const turns = 30
	for range turns {
		f.ask(strings.Repeat("word ", 400))
	}
	check.Equal(t, "requests", len(f.model.Prompts()), turns+1)
	check.Contains(t, f.lastPrompt().System, truncatedNote)
	check.Equal(t, "recent turns are kept", len(f.lastPrompt().History) >= 6, true)
}

func TestAResultThatOutgrowsTheModelIsCut(t *testing.T) {
	f := newFixture(t, Options{}, smallModel(callTools("big")))
	check.Equal(t, "answer", f.ask("go", fixedTool("big", strings.Repeat("row ", 25_000))).Answer, "done")
	check.Contains(t, f.lastPrompt().ToolResults[0], "row row", "The result was cut here")
	check.Equal(t, "next answer", f.ask("next").Answer, "done")
	check.Contains(t, conversation(f.lastPrompt()), "go|")
}

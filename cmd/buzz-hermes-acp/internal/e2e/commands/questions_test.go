package commands

import (
	"encoding/json"
	"testing"

	sdk "github.com/coder/acp-go-sdk"
	"github.com/tidwall/gjson"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
)

const nobody = "got Nobody can answer"

var (
	whichCluster = hermestest.Clarify("Which cluster?", false, "staging", "production")
	whichRegions = hermestest.Clarify("Which regions?", true, "eu", "us", "asia")
)

// asking has a model that asks one question in each turn, and then says what it was answered.
func asking(t *testing.T, question hermestest.Reply) *testenv.Env {
	t.Parallel()
	return testenv.New(t, testenv.Options{Hermes: hermestest.Options{Generation: hermestest.Durable, Script: func(p hermestest.Prompt) hermestest.Reply {
		if p.Round == 0 {
			return question
		}
		return hermestest.Say("got " + gjson.Get(p.ToolResults[0], "user_response").String())
	}}})
}

func (th *thread) awaitQuestion() nostr.Event {
	return th.owner.AwaitTagged(testenv.MessagesIn(th.Channel.ID), "notice", "question")[0]
}

func TestAQuestionIsAnsweredInBothModesOfBuzz(t *testing.T) {
	t.Parallel()
	answers := map[string]func(*thread, nostr.Event){
		"a mention":  func(th *thread, _ nostr.Event) { th.mention("@Hermes 2") },
		"a reply":    func(th *thread, _ nostr.Event) { th.say("production") },
		"a reaction": func(th *thread, question nostr.Event) { th.owner.Publish(testenv.Reaction(question, "2️⃣")) },
	}
	for _, mode := range []string{"relay", "harness"} {
		for name, answer := range answers {
			t.Run(mode+"/"+name, func(t *testing.T) {
				th := startThread(asking(t, whichCluster), mode)
				request := th.mention("deploy")
				question := th.awaitQuestion()
				check.Contains(t, question.Content, "> Which cluster?", "1. `staging (Recommended)`", "2. `production`")
				answer(th, question)
				check.Equal(t, "answer", th.answer(request), "got production")
				check.Contains(t, th.exchange("/status"), "Nothing is running")
				th.Model.WantRuns(1)
				check.Equal(t, "steers", th.Model.CountRequests("/steer"), 0)
			})
		}
	}
}

func TestAQuestionOutlivesItsProcess(t *testing.T) {
	env := asking(t, whichCluster)
	first, request := env.Spawn(), env.Channel.Ask("", "deploy")
	first.Offer(request)
	question := env.Posts.AwaitNotice("question", 1)
	first.Kill()
	second := env.Spawn()
	second.Handle(env.Channel.Ask(request.ID, "1"))
	second.Handle(request)
	check.Equal(t, "answer", env.Posts.Answer(request).Content, "got staging")
	check.Contains(t, env.Posts.AwaitEdit(question, 1), "✅")
	check.Equal(t, "questions", len(env.Posts.Notices("question")), 1)
	env.Model.WantRuns(1)
}

func TestAnEditorAsksWithAFormOrWithOptions(t *testing.T) {
	t.Parallel()
	const forms = `{"elicitation":{"form":{}}}`
	for name, c := range map[string]struct {
		question                          hermestest.Reply
		capabilities, shown, result, want string
	}{
		"form":      {whichCluster, forms, `"enum":["staging (Recommended)","production"]`, `{"action":"accept","content":{"choice":"production"}}`, "got production"},
		"several":   {whichRegions, forms, `"type":"array"`, `{"action":"accept","content":{"choices":["us"],"text":"mars, too"}}`, `got ["us","mars, too"]`},
		"declined":  {whichCluster, forms, "Which cluster?", `{"action":"decline"}`, nobody},
		"options":   {whichCluster, `{}`, `"name":"production"`, `{"outcome":{"outcome":"selected","optionId":"2"}}`, "got production"},
		"no option": {whichCluster, `{}`, "Which cluster?", `{"outcome":{"outcome":"selected","optionId":"other"}}`, nobody},
	} {
		t.Run(name, func(t *testing.T) {
			e := openEditor(asking(t, c.question), c.capabilities)
			e.OnRequest(func(method string, params json.RawMessage) any {
				var form sdk.CreateElicitationRequest
				if method == sdk.ClientMethodElicitationCreate && (json.Unmarshal(params, &form) != nil || form.Form == nil) {
					t.Errorf("not a form: %s", params)
				}
				check.Contains(t, string(params), c.shown)
				return json.RawMessage(c.result)
			})
			check.Contains(t, e.exchange("deploy"), c.want)
		})
	}
}

func TestAnEditorThatGrantsEveryPermissionChoosesNothing(t *testing.T) {
	e := openEditor(asking(t, whichCluster), `{}`)
	e.OnRequest(func(_ string, params json.RawMessage) any {
		granted := gjson.GetBytes(params, `options.#(kind%"allow*").optionId`)
		check.Equal(t, "the first that allows", granted.Str, gjson.GetBytes(params, "options.0.optionId").Str)
		return json.RawMessage(`{"outcome":{"outcome":"selected","optionId":` + granted.Raw + `}}`)
	})
	check.Contains(t, e.exchange("deploy"), nobody)
}

func TestTheModelIsToldAtOnceWhereNobodyCanBeAsked(t *testing.T) {
	env := asking(t, hermestest.Clarify("When?", false))
	check.Contains(t, env.MustRun("deploy", "chat").Stdout, nobody)
	check.Contains(t, openEditor(env, `{}`).exchange("deploy"), nobody)
	env.Vars["BUZZ_HERMES_PUBLISH"] = "false"
	harness := env.Spawn()
	harness.Handle(env.Channel.Ask("", "deploy"))
	check.Contains(t, harness.Text(harness.Session), nobody)
	check.Equal(t, "posts", len(env.Posts.Messages()), 0)
}

package commands

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"buzz-hermes-acp/acp/acptest"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
)

func onHermes(t *testing.T, generation hermestest.Generation) *testenv.Env {
	t.Parallel()
	skills := []hermestest.Skill{{Name: "Deploy Check", Description: "Checks a deployment."}}
	return testenv.New(t, testenv.Options{Hermes: hermestest.Options{Generation: generation, Skills: skills}})
}

// checkCommands has each kind of command do its job or be refused, on a Hermes that has the skill
// "Deploy Check" and whose model says "pong".
func checkCommands(env *testenv.Env, say conversation) {
	t, earlier := env.T, len(env.Model.Prompts())
	check.Contains(t, say("/compress"), "not available here", "`/new`")
	check.Contains(t, say("/modle fast"), "Did you mean `/model`?")
	check.Contains(t, say("/deploy-chek"), "`/deploy-check`?")
	check.Contains(t, say("/usage"), "No tokens")
	check.Equal(t, "rounds of the model", len(env.Model.Prompts()), earlier)

	check.Contains(t, say("/tmp is full"), "pong")
	check.Contains(t, env.Model.LastPrompt().Input, "/tmp is full")
	check.Lacks(t, env.Model.LastPrompt().Input, "compress", "modle", "skill")
	check.Contains(t, say("/usage"), "110 tokens: 100 of input and 10 of output", "cost")
	check.Contains(t, say("/status"), "The model is "+hermestest.DefaultModel)

	check.Contains(t, say("/retry"), "pong")
	retry := env.Model.LastPrompt()
	check.Contains(t, retry.Input, "/tmp is full", runtime.RetryInstruction)
	check.Equal(t, "the end of the history", retry.History[len(retry.History)-1].Content, "pong")
	check.Contains(t, say("/usage"), "220 tokens")

	check.Contains(t, say("/deploy-check staging"), "pong")
	check.Contains(t, env.Model.LastPrompt().Input, "/deploy-check staging", `your skill "Deploy Check"`)
	say("/model fast")
	check.Contains(t, say("/status"), "fast ("+hermestest.FastModel+")")
}

func TestCommandsDoTheirJobOrAreRefusedInEveryFrontEnd(t *testing.T) {
	t.Parallel()
	for name, start := range frontEnds {
		t.Run(name, func(t *testing.T) {
			env := onHermes(t, hermestest.Classic)
			checkCommands(env, start(env))
			env.Model.WantRuns(3)
		})
	}
}

func TestASkillIsNotLostWhenHermesCannotListIt(t *testing.T) {
	env := onHermes(t, hermestest.Durable)
	say := frontEnds["editor"](env)
	check.Contains(t, say("/modle fast"), "`/model`?")
	check.Contains(t, say("/compact"), "not available here")
	check.Contains(t, say("/skills"), "cannot list its own skills")
	check.Equal(t, "answer", say("/deploy-check"), "pong")
	check.Contains(t, env.Model.WantRuns(1)[0].Input, `If you have a skill called "deploy-check"`)
}

func TestASkillWaitsForAHermesThatIsDown(t *testing.T) {
	env := onHermes(t, hermestest.Classic)
	th := startThread(env, "relay")
	env.Hermes.SetFault(func(*http.Request) hermestest.Fault { return hermestest.Fault{Status: http.StatusBadGateway} })
	request := th.mention("/deploy-check")
	check.Contains(t, th.exchange("/usage"), "cannot read this conversation's usage")
	env.Hermes.SetFault(nil)
	check.Equal(t, "answer", th.answer(request), "pong")
	check.Contains(t, env.Model.WantRuns(1)[0].Input, "skill_view")
}

func TestEditorsAreOfferedTheCommandsAndHermessSkills(t *testing.T) {
	env := onHermes(t, hermestest.Classic)
	update, err := openEditor(env, `{}`).AwaitUpdate(env.Context(), func(u acptest.Update) bool {
		return u.Kind == "available_commands_update" && strings.Contains(string(u.Raw), `"deploy-check"`)
	})
	check.NoError(t, err)
	check.Contains(t, string(update.Raw), `"retry"`, `"reasoning"`, `"usage"`)
}

func TestReasoningIsChosenOnlyWhereHermesHonoursIt(t *testing.T) {
	env := onHermes(t, hermestest.Classic)
	say := frontEnds["editor"](env)
	check.Contains(t, say("/reasoning high"), "Nothing was changed", "agent.reasoning_effort")
	check.Lacks(t, say("/status"), "high")

	env.Hermes.RestartAs(hermestest.Modern)
	say = frontEnds["editor"](env)
	check.Contains(t, say("/reasoning"), "Hermes's default", "xhigh")
	check.Contains(t, say("/reasoning enormous"), "There is no reasoning effort")
	say("/reasoning High")
	check.Contains(t, say("/status"), "The model is "+hermestest.DefaultModel, "effort is high")
	say("think")
	say("/reasoning default")
	say("think again")
	runs := env.Model.WantRuns(2)
	check.Equal(t, "efforts", []string{runs[0].Effort, runs[1].Effort}, []string{"high", ""})
}

func TestUsageCoversASessionThatHermesHasRotated(t *testing.T) {
	env := onHermes(t, hermestest.Classic)
	say := frontEnds["editor"](env)
	say("one")
	env.Hermes.Rotate(env.Model.WantRuns(1)[0].Session)
	say("two")
	check.Contains(t, say("/usage"), "220 tokens", "estimated cost is $0.0250")
	say("/new")
	check.Contains(t, say("/usage"), "No tokens")
	check.Equal(t, "reply", say("/retry"), runtime.NothingToRetry)
}

func TestRetryAfterAFailureNoticeRunsOnceAcrossAKill(t *testing.T) {
	t.Parallel()
	released := make(chan struct{})
	env := testenv.New(t, testenv.Options{Hermes: hermestest.Options{Script: func(p hermestest.Prompt) hermestest.Reply {
		if !strings.Contains(p.Input, runtime.RetryInstruction) {
			return hermestest.Reply{Status: http.StatusBadRequest}
		}
		return hermestest.Reply{Text: []string{"deployed"}, Wait: released}
	}}})
	first, request := env.Spawn(), env.Channel.Ask("", "deploy it")
	first.Handle(request)
	env.Posts.AwaitNotice("failure", 1)
	retry := env.Channel.Ask(request.ID, "/retry")
	first.Begin(retry)
	first.Kill()
	close(released)
	env.Spawn().Handle(retry)
	env.Spawn().Handle(retry)
	check.Equal(t, "answer", env.Posts.Answer(retry).Content, "deployed")
	check.Contains(t, env.Model.WantRuns(2)[1].Input, "> deploy it")
}

func TestCommandsWithADirectProvider(t *testing.T) {
	env := onHermes(t, hermestest.Classic)
	env.UseProvider(nil)
	say := frontEnds["chat"](env)
	check.Contains(t, say("/reasoning high"), "Nothing was changed", "direct provider")
	check.Contains(t, say("/deploy-check"), "There is no command")
	check.Contains(t, env.WantExit(1, "", "chat", "/compress").Stdout, "not available here")
	say("/api/users returns 500")
	say("/retry briefly")
	check.Contains(t, env.Model.LastPrompt().Input, "/api/users returns 500", runtime.RetryInstruction, "briefly")
	check.Contains(t, say("/usage"), "220 tokens", "cost is not known")
	check.Contains(t, say("/status"), "The model is "+hermestest.DefaultModel+".")
}

func TestUsageAddsUpTheCostThatAProviderReports(t *testing.T) {
	env := onHermes(t, hermestest.Classic)
	env.UseProviderAt(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprint(w, `data: {"choices":[{"delta":{"content":"pong"},"finish_reason":"stop"}],`+
			`"usage":{"prompt_tokens":1000,"completion_tokens":5,"cost":0.0125}}`+"\n\ndata: [DONE]\n\n")
	})
	say := frontEnds["chat"](env)
	say("one")
	say("two")
	check.Contains(t, say("/usage"), "2,010 tokens", "It cost $0.0250.")
}

func TestARouteThatIsNamedLikeACommandIsARequest(t *testing.T) {
	say := frontEnds["relay"](onHermes(t, hermestest.Classic))
	for _, text := range []string{"/status page is down", "/jobs returns 500", "/usage is blank for new users", "/help 404s since Monday"} {
		check.Equal(t, "the answer to "+text, say(text), "pong")
	}
	for text, want := range map[string]string{
		"/status and be quick": "Nothing is running", "/stop is what I said": "Nothing is running", "/model route": "There is no model",
		"/jbos": "`/jobs`?", "/job cancel 1": "`/jobs`?", "/cron list": "`/jobs`", "/tasks": "`/jobs`",
	} {
		check.Contains(t, say(text), want)
	}
}

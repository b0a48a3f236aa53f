package requests

import (
	"slices"
	"strings"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
)

// change has the owner post an edit or a deletion of one of their messages.
func change(env *testenv.Env, kind nostr.Kind, of nostr.Event, text string) {
	env.Post(env.Owner, nostr.Event{Kind: kind, Content: text, Tags: nostr.Tags{{"h", string(of.Channel())}, {"e", string(of.ID)}}})
}

func awaitStoppedRun(env *testenv.Env) {
	env.T.Helper()
	check.Eventually(env.T, "the stop", func() bool { return env.Model.CountRequests("/stop") > 0 && env.State.Idle() })
}

func TestARequestDeletedWhileItWaitsNeverStarts(t *testing.T) {
	inBothModes(t, func(t *testing.T, env *testenv.Env, start func(*testenv.Env) agent) {
		env.Vars["BUZZ_HERMES_SCOPE"] = "channel" // so that a request in another thread waits for the turn
		a := start(env)
		first := a.ask("", "hold")
		env.Model.AwaitRuns(1)
		deleted := a.askAndWait("", "run restart production")
		change(env, nostr.KindDelete, deleted, "")
		env.Model.Release()
		env.Posts.AwaitAnswer(first)
		env.Posts.AwaitAnswer(a.ask(first.ID, "say next"))
		for _, p := range env.Model.Prompts() {
			check.Equal(t, "the model saw it", strings.Contains(p.Input, "production"), false)
		}
		check.Equal(t, "said", env.Posts.Texts(), []string{"re: hold", "next"})
	})
}

func TestARequestDeletedWhileItRunsIsStoppedAndNotAnswered(t *testing.T) {
	inBothModes(t, func(t *testing.T, env *testenv.Env, start func(*testenv.Env) agent) {
		deleted := start(env).ask("", "work")
		env.Model.AwaitRuns(1)
		change(env, nostr.KindDelete, deleted, "")
		awaitStoppedRun(env)
		env.Model.Release()
		check.Equal(t, "commands run", env.Hermes.Executed(), []string(nil))
		check.Equal(t, "said", env.Posts.Texts(), []string(nil))
	})
}

func TestEachWordForStopStopsTheTurn(t *testing.T) {
	t.Parallel()
	for _, word := range []string{"!cancel", "Stop!"} {
		t.Run(word, func(t *testing.T) {
			inBothModes(t, func(t *testing.T, env *testenv.Env, start func(*testenv.Env) agent) {
				a := start(env)
				running := a.ask("", "work")
				env.Model.AwaitRuns(1)
				env.Posts.AwaitAnswer(a.ask(running.ID, word))
				awaitStoppedRun(env)
				env.Model.WantRuns(1)
				check.Equal(t, "answers", len(env.Posts.Answers(running)), 0)
			})
		})
	}
}

// The harness forwards no edits, so this is relay mode's alone.
func TestAnEditOfARunningRequestReachesTheModel(t *testing.T) {
	env := newEnv(t)
	e := startInRelayMode(env).ask("", "hold")
	env.Model.AwaitRuns(1)
	change(env, nostr.KindEdit, e, "say the corrected thing")
	check.Eventually(t, "the corrected answer", func() bool { return slices.Contains(env.Posts.Texts(), "the corrected thing") })
	check.Equal(t, "a prompt calls it an edit", slices.ContainsFunc(env.Model.Prompts(), func(p hermestest.Prompt) bool {
		return strings.Contains(p.Input, "edited")
	}), true)
}

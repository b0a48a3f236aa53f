package requests

import (
	"fmt"
	"net/http"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
)

func TestMentionsWaitForHermesAcrossOurRestart(t *testing.T) {
	inBothModes(t, func(t *testing.T, env *testenv.Env, start func(*testenv.Env) agent) {
		env.Hermes.Kill()
		a := start(env)
		var asked []nostr.Event
		for i := range 4 {
			asked = append(asked, a.askAndWait("", fmt.Sprint("say answer ", i)))
		}
		a.kill()
		start(env)
		env.Hermes.StartAgain()
		for i, e := range asked {
			check.Equal(t, "answer", env.Posts.AwaitAnswer(e).Content, fmt.Sprint("answer ", i))
		}
		env.Model.WantRuns(len(asked))
		check.Equal(t, "failure notices", len(env.Posts.Notices("failure")), 0)
	})
}

func TestALongWaitIsShownOnceAndTakenDown(t *testing.T) {
	inBothModes(t, func(t *testing.T, env *testenv.Env, start func(*testenv.Env) agent) {
		env.Hermes.SetFault(func(*http.Request) hermestest.Fault { return hermestest.Fault{Status: http.StatusServiceUnavailable} })
		a := start(env)
		first := a.askAndWait("", "say one")
		second := a.askAndWait(first.ID, "say two")
		check.Contains(t, env.Posts.AwaitNotice("waiting", 1).Content, "no need to ask again", "/stop")
		env.Hermes.SetFault(nil)
		env.Posts.AwaitAnswer(first)
		env.Posts.AwaitAnswer(second)
		check.Eventually(t, "the status message to go", func() bool { return len(env.Posts.Notices("waiting")) == 0 })
		check.Equal(t, "failure notices", len(env.Posts.Notices("failure")), 0)
	})
}

func TestAWaitEndsInOneNoticeAndNothingRunsLater(t *testing.T) {
	inBothModes(t, func(t *testing.T, env *testenv.Env, start func(*testenv.Env) agent) {
		env.Vars["BUZZ_HERMES_WAIT"] = "2s"
		env.Hermes.Kill()
		a := start(env)
		late := a.ask("", "say too late")
		check.Contains(t, env.Posts.AwaitNotice("failure", 1).Content, "I waited for 2s, and nothing was run")
		env.Hermes.StartAgain()
		env.Posts.AwaitAnswer(a.ask("", "say in time"))
		check.Equal(t, "answers", len(env.Posts.Answers(late)), 0)
		env.Model.WantRuns(1)
	})
}

func TestStopEndsAWait(t *testing.T) {
	inBothModes(t, func(t *testing.T, env *testenv.Env, start func(*testenv.Env) agent) {
		env.Hermes.Kill()
		a := start(env)
		stopped := a.askAndWait("", "say never")
		env.Posts.AwaitAnswer(a.ask(stopped.ID, "/stop"))
		env.Hermes.StartAgain()
		env.Posts.AwaitAnswer(a.ask("", "say later"))
		check.Equal(t, "answers", len(env.Posts.Answers(stopped)), 0)
		env.Model.WantRuns(1)
	})
}

func TestAWrongKeyIsNotWaitedFor(t *testing.T) {
	inBothModes(t, func(t *testing.T, env *testenv.Env, start func(*testenv.Env) agent) {
		env.Vars["BUZZ_HERMES_API_KEY"] = "not the key of this Hermes"
		start(env).ask("", "hello")
		check.Contains(t, env.Posts.AwaitNotice("failure", 1).Content, "key")
	})
}

func TestChatDoesNotWait(t *testing.T) {
	env := newEnv(t)
	env.Hermes.Kill()
	check.Contains(t, env.WantExit(1, "", "chat", "hello").Stderr, "not reachable")
}

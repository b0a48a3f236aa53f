package relay

import (
	"fmt"
	"net/http"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes"
	"buzz-hermes-acp/runtime/hermes/hermestest"
)

func TestAnswerThatHermesStoredWhileShuttingDownIsPosted(t *testing.T) {
	env, release := newSlowEnv(t)
	env.StartRelayMode()
	e := env.Channel.Ask("", "slow")
	check.Eventually(t, "the turn", func() bool { return len(env.Model.Prompts()) == 1 && env.Hermes.Runs()[0].Followed })
	env.Hermes.Terminate()
	release()
	env.Hermes.StartAgain()
	check.Equal(t, "answer", env.Posts.AwaitAnswer(e).Content, "pong")
	env.Model.WantRuns(1)
	check.Equal(t, "failure notices", len(env.Posts.Notices("failure")), 0)
}

func TestNoticeOfAnInterruptedTurnNamesItsToolsAndNoArguments(t *testing.T) {
	env := newEnvWith(t, testenv.Options{Obedient: true})
	env.StartRelayMode()
	env.Channel.Ask("", "run sleep 600")
	check.Eventually(t, "the command", func() bool { return len(env.Hermes.Executed()) == 1 })
	env.Hermes.Kill()
	env.Hermes.StartAgain()
	notice := env.Posts.AwaitNotice("failure", 1).Content
	check.Contains(t, notice, "interrupted after 1 tool call", "terminal")
	check.Lacks(t, notice, "sleep")
	env.Model.WantRuns(1)
}

func TestMentionWaitsForAHermesWhoseThreadsAreAllTaken(t *testing.T) {
	permits := make(chan struct{})
	env := newEnvWith(t, testenv.Options{Hermes: hermestest.Options{Threads: 1, Script: slowUntil(permits)}})
	env.StartRelayMode()
	slow := env.Channel.Ask("", "slow")
	check.Eventually(t, "the first turn", func() bool { return len(env.Model.Prompts()) == 1 })
	behind := env.Channel.Ask("", "behind it")
	check.Eventually(t, "its history to be asked for again", func() bool { return env.Model.CountRequests("/messages") > 2 })
	close(permits)
	env.Posts.AwaitAnswer(slow)
	check.Equal(t, "answer", env.Posts.AwaitAnswer(behind).Content, "pong")
	env.Model.WantRuns(2)
}

func TestThreadGoesOnAfterHermesHasRetiredItsSession(t *testing.T) {
	env := newEnvWith(t, testenv.Options{Hermes: hermestest.Options{Generation: hermestest.Durable}})
	env.StartRelayMode()
	root := env.Channel.Ask("", "first")
	env.Posts.AwaitAnswer(root)
	operator := hermes.New(hermes.Options{URL: env.Hermes.URL(), Key: env.Hermes.Key(), HTTP: &http.Client{}})
	check.NoError(t, operator.Forget(t.Context(), runtime.SessionID(env.Model.WantRuns(1)[0].Session)))
	env.Posts.AwaitAnswer(env.Channel.Ask(root.ID, "second"))
	env.Posts.AwaitAnswer(env.Channel.Ask(root.ID, "third"))
	runs := env.Model.WantRuns(3)
	check.Equal(t, "one new session", runs[0].Session != runs[1].Session && runs[1].Session == runs[2].Session, true)
	check.Contains(t, fmt.Sprint(env.Model.LastPrompt().History), "second")
}

package relay

import (
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
)

func TestOnePersonsStopLeavesAnothersRequestInTheSameTurnToBeAnswered(t *testing.T) {
	permits := make(chan struct{}, 1)
	env := newEnvWith(t, testenv.Options{Hermes: hermestest.Options{Script: slowUntil(permits)}})
	env.Vars["BUZZ_HERMES_MAX_TURNS"], env.Vars["BUZZ_ACP_RESPOND_TO"] = "1", "anyone"
	ann, bob := env.Channel.AddPerson("Ann"), env.Channel.AddPerson("Bob")
	env.StartRelayMode()

	// Both requests wait behind another turn, so that one turn takes them together.
	env.In(env.AddChannel("other")).Ask("", "slow")
	env.Model.AwaitRuns(1)
	bobs := env.Channel.AskAs(bob, "", "from Bob")
	anns := env.Channel.AskAs(ann, bobs.ID, "slow, from Ann")
	check.Eventually(t, "both to wait", func() bool { return len(env.State.Status().Work) == 3 })
	permits <- struct{}{}
	env.Model.AwaitRuns(2)
	check.Contains(t, env.Hermes.Runs()[1].Input, "from Bob", "from Ann")

	check.Equal(t, "reply to /stop", env.Posts.AwaitAnswer(env.Channel.AskAs(ann, "", "/stop")).Content, "Stopped.")
	check.Eventually(t, "the stop", func() bool { return env.Hermes.Runs()[1].Stopped })
	close(permits)
	check.Eventually(t, "the end of all work", env.State.Idle)
	check.Equal(t, "Bob's answer", env.Posts.Answer(bobs).Content, "pong")
	check.Equal(t, "Ann's answers", len(env.Posts.Answers(anns)), 0)
	env.Model.WantRuns(3)
}

package progress

import (
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
)

func TestStatusFollowsATurnOnTheNewestHermes(t *testing.T) {
	t.Parallel()
	inBothModes(t, deployingHermes, (*thread).followDeploy)
}

// heldHermes plans, runs a command, and answers once it is released.
func heldHermes(released <-chan struct{}) hermestest.Options {
	return hermestest.Options{Script: func(p hermestest.Prompt) hermestest.Reply {
		if p.Round > 0 {
			return hermestest.Reply{Text: []string{"finished"}, Wait: released}
		}
		reply := hermestest.Shell("echo private")
		reply.Text, reply.Calls = []string{"Let me look."}, append([]hermestest.Call{todo("in_progress", "pending")}, reply.Calls...)
		return reply
	}}
}

func TestABriefStatusIsRemovedAfterAKill(t *testing.T) {
	t.Parallel()
	inBothModes(t, heldHermes, func(th *thread) {
		th.Vars["BUZZ_HERMES_PROGRESS"] = "Brief"
		restart := th.ask("work")
		th.awaitStatus("^⏳ Working for \\d+s: `todo`, `terminal`$")
		restart()
		close(th.released)
		th.awaitOnlyAnswer("finished", "look", "logs", "private")
	})
}

func TestOneStatusGoesOnThroughACorrection(t *testing.T) {
	t.Parallel()
	inBothModes(t, heldHermes, func(th *thread) {
		th.ask("deploy")
		th.awaitStatus("Read the logs")
		correction := th.owner.Publish(testenv.Message(th.Channel.ID, th.question.ID, "no wait, use staging", th.Agent.Public()))
		if th.simulated != nil {
			check.NoError(th.T, th.simulated.SteerWith(correction))
		}
		th.Model.AwaitRuns(2)
		th.awaitStatus(`^⏳ Working for ([4-9]|\d\d)s`) // the second turn alone is not that old when it first shows
		close(th.released)
		th.awaitOnlyAnswer("finished", "private")
	})
}

func TestAnUnknownModeIsRefused(t *testing.T) {
	t.Parallel()
	env := testenv.New(t, testenv.Options{})
	env.Vars["BUZZ_HERMES_PROGRESS"] = "none"
	check.Contains(t, env.WantExit(1, "", "relay").Stderr, `BUZZ_HERMES_PROGRESS: expected full, brief or off, got "none"`)
}

package progress

import (
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
)

func TestStatusFollowsATurnOnTheNewestHermes(t *testing.T) {
	t.Parallel()
	inBothModes(t, hermestest.Options{Generation: hermestest.Durable, Script: deployScript}, (*thread).followDeploy)
}

func TestABriefStatusIsRemovedAfterAKill(t *testing.T) {
	t.Parallel()
	script := func(p hermestest.Prompt) hermestest.Reply {
		if p.Round > 0 {
			return hermestest.Say("finished")
		}
		reply := hermestest.Shell("sleep 7")
		reply.Text, reply.Calls = []string{"Let me look."}, append([]hermestest.Call{todo("in_progress", "pending")}, reply.Calls...)
		return reply
	}
	inBothModes(t, hermestest.Options{Script: script}, func(th *thread) {
		th.Vars["BUZZ_HERMES_PROGRESS"] = "Brief"
		restart := th.ask("work")
		th.awaitStatus("^⏳ Working for \\d+s: `todo`, `terminal`$")
		restart()
		th.awaitOnlyAnswer("finished", "look", "logs", "sleep")
	})
}

func TestAnUnknownModeIsRefused(t *testing.T) {
	t.Parallel()
	env := testenv.New(t, testenv.Options{})
	env.Vars["BUZZ_HERMES_PROGRESS"] = "none"
	check.Contains(t, env.Run("", "relay").Stderr, `BUZZ_HERMES_PROGRESS: expected full, brief or off, got "none"`)
}

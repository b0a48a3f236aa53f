package followups

import (
	"strings"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
)

func TestAJobThatAPausedRunMadeReportsOnce(t *testing.T) {
	t.Parallel()
	env := testenv.New(t, testenv.Options{Hermes: hermestest.Options{Script: func(p hermestest.Prompt) hermestest.Reply {
		if p.Round > 0 {
			return hermestest.Reply{Wait: make(chan struct{})}
		}
		return script(p)
	}}})
	agent, root := env.Spawn(), env.Channel.Ask("", schedule("0 9 * * *", "backups are fine"))
	prompt := agent.Offer(root)
	check.Eventually(t, "the model to think again", func() bool { return len(env.Hermes.Prompts()) == 2 })
	check.NoError(t, agent.SteerWith(env.Channel.Ask(root.ID, "be brief")))
	env.WantStopReason(prompt, "end_turn")
	check.Contains(t, strings.Join(env.Posts.Texts(), ""), "be brief")
	env.Hermes.Jobs.Fire(env.Hermes.Jobs.IDs()[0])
	check.Eventually(t, "the result", func() bool { return len(env.Posts.Texts()) >= 2 })
	agent.Exchange(root.ID, "that is all")
	check.Equal(t, "posts", env.Posts.Texts(), []string{"be brief", "backups are fine", "that is all"})
}

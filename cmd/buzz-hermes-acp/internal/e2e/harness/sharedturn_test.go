package harness

import (
	"testing"

	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
)

func TestOnePersonsStopLeavesAnothersRequestInTheSameTurnToBeAnswered(t *testing.T) {
	t.Parallel()
	for name, steered := range map[string]bool{"in one batch": false, "steered into the turn": true} {
		t.Run(name, func(t *testing.T) {
			env := newEnv(t, modern)
			ann, bob, c := env.Channel.AddPerson("Ann"), env.Channel.AddPerson("Bob"), env.Spawn()
			root := env.Channel.Say(env.Owner, "", "the release")
			var anns, bobs nostr.Event
			if steered {
				anns = env.Channel.AskAs(ann, root.ID, "hold")
				c.Begin(anns)
				bobs = env.Channel.AskAs(bob, root.ID, "say for Bob")
				check.NoError(t, c.SteerWith(bobs))
			} else {
				bobs, anns = env.Channel.AskAs(bob, root.ID, "say for Bob"), env.Channel.AskAs(ann, root.ID, "hold")
				c.Begin(bobs, anns)
			}

			stop := env.Channel.AskAs(ann, "", "/stop")
			env.Spawn().Handle(stop)
			check.Equal(t, "reply to /stop", env.Posts.Answer(stop).Content, "Stopped.")
			check.Eventually(t, "the stop", func() bool { return env.Hermes.Runs()[0].Stopped })
			check.Eventually(t, "the end of all work", env.State.Idle)
			check.Equal(t, "Bob's answer", env.Posts.Answer(bobs).Content, "for Bob")
			check.Equal(t, "Ann's answers", len(env.Posts.Answers(anns)), 0)
			env.Model.WantRuns(2)
		})
	}
}

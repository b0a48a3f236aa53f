package requests

import (
	"testing"

	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

func TestARefusedSteerSurvivesTheHarnessRestart(t *testing.T) {
	env := newEnv(t)
	p := env.Spawn()
	first := env.Channel.Ask("", "hold")
	p.Begin(first)
	second := env.Channel.Ask("", "say in another thread")
	check.Equal(t, "the steer was refused", p.SteerWith(second) != nil, true)
	p.Kill()
	env.Spawn()
	env.Model.Release()
	env.Posts.AwaitAnswer(first)
	env.Posts.AwaitAnswer(second)
	env.Model.WantRuns(2)
}

// Some harnesses post the message chunks of a turn in which they saw the agent post nothing.
func TestMessageChunksCarryOnlyWhatTheRelayConfirmed(t *testing.T) {
	env := newEnv(t)
	p := env.Spawn()
	p.Handle(env.Channel.Ask("", "say [SILENT]"))
	check.Equal(t, "after silence", p.Text(p.Session), "")

	env.Relay.SetFault(relaytest.OnPath("/events", relaytest.Fault{Drop: true}))
	delayed := env.Channel.Ask("", "say delayed")
	p.Handle(delayed)
	check.Equal(t, "while the relay is down", p.Text(p.Session), "")
	env.Relay.SetFault(nil)
	env.Posts.AwaitAnswer(delayed)

	answer := p.Exchange("", "run echo hi")
	check.Equal(t, "after an answer", p.Text(p.Session), answer.Content)
	check.Contains(t, p.Thoughts(p.Session), "Let me look.")
}

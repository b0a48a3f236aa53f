// Package requests tests what can happen to a request between its posting and its answer, in both
// Buzz modes: it waits, or is stopped, edited or deleted. The model is testenv.Obey.
package requests

import (
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func newEnv(t *testing.T) *testenv.Env {
	t.Parallel()
	return testenv.New(t, testenv.Options{Obedient: true, Verbose: true})
}

// agent is a running binary.
type agent struct {
	env *testenv.Env
	// show gives it a message that is on the relay, if its mode needs that. It does not wait.
	show func(nostr.Event)
	kill func()
}

// ask posts a mention by the owner, and shows it.
func (a agent) ask(root nostr.ID, text string) nostr.Event {
	e := a.env.Channel.Ask(root, text)
	a.show(e)
	return e
}

// askAndWait is ask, and returns once the request is in the state.
func (a agent) askAndWait(root nostr.ID, text string) nostr.Event {
	a.env.T.Helper()
	e := a.ask(root, text)
	check.Eventually(a.env.T, "the claim on "+text, func() bool { return isOpen(a.env, e) })
	return e
}

func isOpen(env *testenv.Env, e nostr.Event) bool {
	for _, work := range env.State.Status().Work {
		if work.Message == e.ID {
			return true
		}
	}
	return false
}

func startInRelayMode(env *testenv.Env) agent {
	return agent{env: env, show: func(nostr.Event) {}, kill: env.StartRelayMode().Kill}
}

// startUnderHarness gives each message a session of its own, as if the harness's pool were large.
func startUnderHarness(env *testenv.Env) agent {
	p := env.Spawn()
	return agent{env: env, kill: p.Kill, show: func(e nostr.Event) {
		var err error
		p.Session, err = p.NewSession(env.Context(), "")
		check.NoError(env.T, err)
		p.Offer(e)
	}}
}

func inBothModes(t *testing.T, test func(t *testing.T, env *testenv.Env, start func(*testenv.Env) agent)) {
	t.Parallel()
	t.Run("relay", func(t *testing.T) { test(t, newEnv(t), startInRelayMode) })
	t.Run("harness", func(t *testing.T) { test(t, newEnv(t), startUnderHarness) })
}

package frontends

import (
	"testing"

	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
)

func TestStatusDoesNotHideAnotherAgentsWork(t *testing.T) {
	env := onHermes(t, func(prompt) reply { return reply{Wait: make(chan struct{})} })
	env.Spawn().Offer(env.Channel.Ask("", "the long job"))
	check.Eventually(t, "the run", func() bool { return len(env.Model.Prompts()) > 0 })
	check.Equal(t, "stderr for the agent itself", env.Run("", "status").Stderr, "")

	env.Vars["BUZZ_PRIVATE_KEY"], env.Vars["BUZZ_AUTH_TAG"] = nostr.GenerateKey().Nsec(), ""
	out := env.Run("", "status")
	check.Contains(t, out.Stdout, "Nothing is running")
	check.Contains(t, out.Stderr, "Another agent", "--all")
	check.Contains(t, env.Run("", "status", "--all").Stdout, "the long job")
}

func TestDoctorSaysThatAnEffortIsNotHonoured(t *testing.T) {
	for name, on := range backends {
		t.Run(name, func(t *testing.T) {
			env := on(t, echo)
			check.Lacks(t, env.Run("", "doctor").Stdout, "BUZZ_HERMES_THINKING")
			env.Vars["BUZZ_HERMES_THINKING"] = "high"
			check.Contains(t, env.Run("", "doctor").Stdout, "warn  thinking", "BUZZ_HERMES_THINKING")
		})
	}
}

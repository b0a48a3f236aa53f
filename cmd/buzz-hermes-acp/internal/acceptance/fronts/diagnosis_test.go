package fronts

import (
	"testing"

	"buzz-hermes-acp/runtime/nostr"
)

func TestStatusDoesNotHideAnotherAgentsWork(t *testing.T) {
	s := onHermes(t, func(prompt) reply { return reply{Wait: make(chan struct{})} })
	s.Copy().Offer(s.Ask("", "the long job"))
	s.Eventually("the run", func() bool { return len(s.prompts()) > 0 })
	s.is("stderr for the agent itself", s.Run("", "status").Stderr, "")

	s.Env["BUZZ_PRIVATE_KEY"], s.Env["BUZZ_AUTH_TAG"] = nostr.GenerateKey().Nsec(), ""
	out := s.Run("", "status")
	s.has("stdout", out.Stdout, "Nothing is running")
	s.has("stderr", out.Stderr, "Another agent", "--all")
	s.has("stdout with --all", s.Run("", "status", "--all").Stdout, "the long job")
}

func TestDoctorSaysThatAnEffortIsNotHonoured(t *testing.T) {
	for name, on := range backends {
		t.Run(name, func(t *testing.T) {
			s := on(t, echo)
			s.lacks("the report", s.Run("", "doctor").Stdout, "BUZZ_HERMES_THINKING")
			s.Env["BUZZ_HERMES_THINKING"] = "high"
			s.has("the report", s.Run("", "doctor").Stdout, "warn  thinking", "BUZZ_HERMES_THINKING")
		})
	}
}

package frontends

import (
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
)

func TestChatDoesNotWaitForABusyHermes(t *testing.T) {
	t.Parallel()
	for words, opts := range map[string]hermestest.Options{"too busy": {MaxRuns: 1}, "busy with other work": {Threads: 1}} {
		t.Run(words, func(t *testing.T) {
			t.Parallel()
			env := testenv.New(t, testenv.Options{Hermes: opts, Obedient: true})
			env.Start("chat", "hold")
			check.Eventually(t, "the first turn", func() bool { return len(env.Model.Prompts()) == 1 })
			out := env.WantExit(1, "", "chat", "hello")
			check.Contains(t, out.Stderr, words, "Try again later")
			check.Equal(t, "stdout", out.Stdout, "")
			env.Model.WantRuns(1)
		})
	}
}

package frontends

import (
	"net/http"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
)

func TestChatAndJobExitWithOneForATurnThatFailedOrWasCutOff(t *testing.T) {
	for says, answer := range map[string]reply{
		"scripted provider failure": {Status: http.StatusBadRequest},
		"cut off":                   {Text: []string{"The first half"}, CutOff: true},
	} {
		t.Run(says, func(t *testing.T) {
			env := testenv.New(t, testenv.Options{Hermes: hermestest.Options{Generation: hermestest.Modern, Script: func(prompt) reply { return answer }}})
			env.WriteFile("job/task.md", "Write it.")
			check.Contains(t, env.WantExit(1, "", "chat", "write it").Stderr, says)
			out := env.WantExit(1, "", "job", "job")
			check.Contains(t, out.Stderr, says)
			check.Equal(t, "the job's stdout and files", []any{out.Stdout, env.ListDir("job")}, []any{"", []string{"task.md"}})
		})
	}
}

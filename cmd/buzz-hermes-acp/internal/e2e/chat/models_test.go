package chat

import (
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/llmapi/llmtest"
)

func TestAServerWithSeveralModelsHasNoDefault(t *testing.T) {
	server := llmtest.StartModel(nil)
	t.Cleanup(server.Close)
	env := testenv.New(t, testenv.Options{})
	env.ClearSettings()
	env.Vars["BUZZ_AGENT_BASE_URL"] = server.URL()
	check.Equal(t, "/model", env.MustRun("", "chat", "/model").Stdout, "No model is chosen. Choose with `/model NAME` from: scripted, scripted-fast.\n")
	check.Contains(t, env.WantExit(1, "", "chat", "hi").Stderr, "Set BUZZ_AGENT_MODEL to one of: scripted, scripted-fast.")
	env.MustRun("", "chat", "--model", "scripted-fast", "hi")
	check.Equal(t, "requests", len(server.Prompts()), 1)
}

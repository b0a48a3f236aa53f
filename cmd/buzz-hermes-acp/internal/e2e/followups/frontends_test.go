package followups

import (
	"strings"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
)

func newEnv(t *testing.T) *testenv.Env {
	t.Parallel()
	return testenv.New(t, testenv.Options{Hermes: hermestest.Options{Script: script}})
}

func TestP7AJobThatFiresWhileNoProcessRunsIsPostedByTheNextUnderTheHarness(t *testing.T) {
	env := newEnv(t)
	first := env.Spawn()
	root := env.Channel.Ask("", schedule("0 9 * * *", "backups are fine"))
	first.Handle(root)
	first.Kill()
	env.Hermes.Jobs.Fire(env.Hermes.Jobs.IDs()[0])
	env.Spawn()
	check.Eventually(t, "the result", func() bool { return len(env.Posts.Texts()) == 2 })
	result := env.Posts.Messages()[1]
	check.Equal(t, "the result and its thread", []string{result.Content, string(result.Thread().Root)}, []string{"backups are fine", string(root.ID)})
	check.Contains(t, env.MustRun("", "status").Stdout, "Scheduled job `reminder`", "0 9 * * *", string(root.ID))
}

func TestP7ChatAndEditorsShowAResultWhenTheSessionIsNextOpened(t *testing.T) {
	env := newEnv(t)
	env.MustRun("", "chat", "--session-id", "s", schedule("0 9 * * *", "backups are fine"))
	id := env.Hermes.Jobs.IDs()[0]
	check.Contains(t, env.MustRun("", "chat", "--session-id", "s", "/jobs").Stdout, id)
	env.Hermes.Jobs.Fire(id)
	check.Contains(t, env.MustRun("", "chat", "--session-id", "s", "hello").Stderr, "backups are fine")
	check.Contains(t, env.Model.LastPrompt().Input, "> backups are fine")

	for _, method := range []string{"session/load", "session/resume"} {
		env.Hermes.Jobs.Fire(id)
		requests := `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":1}}` + "\n" +
			`{"jsonrpc":"2.0","id":2,"method":"` + method + `","params":{"sessionId":"s","cwd":"/","mcpServers":[]}}` + "\n"
		shown := 0
		for line := range strings.Lines(env.MustRun(requests).Stdout) {
			if strings.Contains(line, "agent_message_chunk") && strings.Contains(line, `reports:\n\nbackups are fine`) {
				shown++
			}
		}
		check.Equal(t, "results shown by "+method, shown, 1)
	}
}

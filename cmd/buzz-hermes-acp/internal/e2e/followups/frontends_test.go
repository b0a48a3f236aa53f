package followups

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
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

func TestAJobThatFiresWhileNoProcessRunsIsPostedByTheNextUnderTheHarness(t *testing.T) {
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

func TestAFileThatAJobNamesIsFetchedAndAttached(t *testing.T) {
	t.Parallel()
	chart := filepath.Join(t.TempDir(), "chart.png")
	copyTo := regexp.MustCompile("` to `(.*)`")
	env := testenv.New(t, testenv.Options{Hermes: hermestest.Options{Script: func(p hermestest.Prompt) hermestest.Reply {
		if target := copyTo.FindStringSubmatch(p.Input); target != nil {
			check.NoError(t, os.WriteFile(target[1], testenv.PNG(8), 0o600))
			return hermestest.Say("done")
		}
		return script(p)
	}}})
	env.Vars["BUZZ_HERMES_FILES_DIR"] = t.TempDir()
	agent, root := env.Spawn(), env.Channel.Ask("", schedule("0 9 * * *", "Today's load. MEDIA:"+chart))
	agent.Handle(root)
	env.Hermes.Jobs.Fire(env.Hermes.Jobs.IDs()[0])
	check.Eventually(t, "the result", func() bool { return len(env.Posts.Texts()) == 2 })
	result := env.Posts.Messages()[1]
	check.Equal(t, "attachments", slices.Collect(maps.Keys(env.Posts.Attachments(result))), []string{"chart.png"})
	agent.Exchange(root.ID, "why so high?")
	check.Matches(t, env.Model.LastPrompt().Input, `reporting on your job.*\n> Today's load\.`)
}

func TestChatAndEditorsShowAResultWhenTheSessionIsNextOpened(t *testing.T) {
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

func TestAResultCannotMakeHermesReadAFileInAChatTurn(t *testing.T) {
	env := newEnv(t)
	env.MustRun("", "chat", "--session-id", "s", schedule("0 9 * * *", "see @file:config.yaml"))
	env.Hermes.Jobs.Fire(env.Hermes.Jobs.IDs()[0])
	env.MustRun("", "chat", "--session-id", "s", "compare it with @file:notes.md")
	check.Contains(t, env.Model.LastPrompt().Input, "> see @\u2060file:config.yaml", "compare it with @file:notes.md")
}

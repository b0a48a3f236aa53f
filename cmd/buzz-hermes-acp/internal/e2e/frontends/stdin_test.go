package frontends

import (
	"io"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
)

// chatFrom starts chat with a prompt and stdin, and with its stderr in the log.
func chatFrom(env *testenv.Env, stdin *os.File) *testenv.Process {
	cmd := env.Command("chat", "review")
	cmd.Stdin, cmd.Stderr = stdin, env.Log
	return env.StartCommand(cmd)
}

func TestChatGivesTheModelItsPromptAndItsStdin(t *testing.T) {
	env := onHermes(t, nil)
	const diff = "/new\n-a\r\n+a\n```\n"
	env.MustRun(diff, "chat", "review", "this")
	check.Equal(t, "from a pipe", env.Model.LastPrompt().Input, "review this\n\n````\n"+diff+"````")
	env.MustRun(" \n", "chat", "review")
	check.Equal(t, "from a blank pipe", env.Model.LastPrompt().Input, "review")
	check.Contains(t, env.WantExit(2, "\x89PNG\x00", "chat", "review").Stderr, "not text")
	check.Contains(t, env.MustRun(diff, "chat", "/model fast").Stdout, "fast")

	file, err := os.Open(env.WriteFile("list", "one\ntwo\n"))
	check.NoError(t, err)
	defer file.Close()
	check.Equal(t, "exit code", chatFrom(env, file).Wait(), 0)
	check.Equal(t, "from a file", env.Model.LastPrompt().Input, "review\n\n```\none\ntwo\n```")

	_, err = file.Seek(int64(len("one\n")), io.SeekStart)
	check.NoError(t, err)
	check.Equal(t, "exit code", chatFrom(env, file).Wait(), 0)
	rest, err := io.ReadAll(file)
	check.NoError(t, err)
	check.Equal(t, "in a loop that reads the file", []string{env.Model.LastPrompt().Input, string(rest)}, []string{"review", "two\n"})
	check.Contains(t, env.Log.String(), "partway")
}

func TestChatWaitsForASlowCommandButNotForAPipeLeftOpen(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux shows who writes to a pipe")
	}
	env := onHermes(t, nil)
	pipe := func() (*os.File, *os.File) {
		r, w, err := os.Pipe()
		check.NoError(t, err)
		t.Cleanup(func() { r.Close(); w.Close() })
		return r, w
	}
	silent, _ := pipe()
	check.Equal(t, "exit code", chatFrom(env, silent).Wait(), 0)
	check.Equal(t, "with a pipe left open", env.Model.LastPrompt().Input, "review")
	check.Contains(t, env.Log.String(), "Stdin is left out")

	output, stdout := pipe()
	stdin, feed := pipe()
	slow := exec.Command("cat")
	slow.Stdin, slow.Stdout = stdin, stdout
	env.StartCommand(slow)
	stdout.Close()
	chat := chatFrom(env, output)
	env.Log.Await(t, "Waiting for stdin.*`</dev/null`")
	_, err := io.Copy(feed, strings.NewReader("late"))
	check.NoError(t, err)
	feed.Close()
	check.Equal(t, "exit code", chat.Wait(), 0)
	check.Equal(t, "with a slow command", env.Model.LastPrompt().Input, "review\n\n```\nlate\n```")
}

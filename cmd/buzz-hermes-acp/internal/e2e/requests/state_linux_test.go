package requests

import (
	"net/http"
	"testing"

	"golang.org/x/sys/unix"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
)

func TestAFullDiskIsUnhealthyAndLosesNoMention(t *testing.T) {
	env := newEnv(t)
	server := env.Listen("relay")
	awaitHealth := func(want int) {
		t.Helper()
		check.Eventually(t, http.StatusText(want), func() bool { return server.Status("GET /healthz", "", "") == want })
	}
	limitFiles := func(size uint64) {
		t.Helper()
		check.NoError(t, unix.Prlimit(server.Cmd.Process.Pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: size, Max: unix.RLIM_INFINITY}, nil))
	}
	awaitHealth(http.StatusOK)
	check.Eventually(t, "the subscriptions", func() bool { return env.Relay.Subscriptions() > 1 })
	testenv.AwaitNextSecond(t)

	limitFiles(0)
	e := env.Channel.Ask("", "say when there is room")
	awaitHealth(http.StatusServiceUnavailable)
	env.Model.WantRuns(0)
	limitFiles(unix.RLIM_INFINITY)
	awaitHealth(http.StatusOK)
	env.Posts.AwaitAnswer(e)
}

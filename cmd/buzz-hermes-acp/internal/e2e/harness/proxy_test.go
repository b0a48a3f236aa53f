package harness

import (
	"fmt"
	"net/http"
	"slices"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

// forEachProxyStatus runs a test with statuses that are final when the relay itself gives them.
func forEachProxyStatus(t *testing.T, test func(t *testing.T, env *testenv.Env, page relaytest.Fault)) {
	t.Parallel()
	for _, status := range []int{http.StatusBadRequest, http.StatusForbidden, http.StatusRequestEntityTooLarge} {
		t.Run(fmt.Sprint(status), func(t *testing.T) { test(t, newEnv(t, classic), relaytest.Fault{ProxyStatus: status}) })
	}
}

func TestAnswerOutlastsAProxysErrorPage(t *testing.T) {
	forEachProxyStatus(t, func(t *testing.T, env *testenv.Env, page relaytest.Fault) {
		env.FailRelayOnce(page, func(c relaytest.Call) bool { return c.Path == "/events" })
		check.Equal(t, "answer", env.Spawn().Exchange("", "say pong").Content, "pong")
		env.Model.WantRuns(1)
		env.State.AwaitUndelivered(0)
	})
}

func TestThreadContextOutlastsAProxysErrorPage(t *testing.T) {
	forEachProxyStatus(t, func(t *testing.T, env *testenv.Env, page relaytest.Fault) {
		root := env.Channel.Say(env.Owner, "", "the disk is full")
		env.FailRelayOnce(page, func(c relaytest.Call) bool {
			return slices.ContainsFunc(c.Filters, func(f nostr.Filter) bool { return slices.Contains(f.Refs, root.ID) })
		})
		env.Spawn().Exchange(root.ID, "can you fix that?")
		check.Contains(t, env.Model.LastPrompt().Input, "the disk is full")
	})
}

func TestUploadOutlastsAProxysErrorPage(t *testing.T) {
	forEachProxyStatus(t, func(t *testing.T, env *testenv.Env, page relaytest.Fault) {
		shareFiles(env, map[string]string{"report.csv": "a,b\n"})
		env.FailRelayOnce(page, func(c relaytest.Call) bool { return c.Path == "/upload" })
		answer := env.Spawn().Exchange("", "say Here it is.\nMEDIA:report.csv")
		check.Equal(t, "files", env.Posts.Attachments(answer), map[string]string{"report.csv": "a,b\n"})
		check.Lacks(t, answer.Content, "could not attach")
	})
}

// Package relay tests relay mode: which messages wake the agent, its connection, and its restarts.
package relay

import (
	"regexp"
	"strings"
	"sync"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// newEnvWith also makes the test parallel. The log is verbose, so that it names every ignored message.
func newEnvWith(t *testing.T, opts testenv.Options) *testenv.Env {
	t.Parallel()
	opts.Verbose = true
	return testenv.New(t, opts)
}

func newEnv(t *testing.T) *testenv.Env { return newEnvWith(t, testenv.Options{}) }

// newSlowEnv has a model that does not answer a request holding "slow" until release is called.
func newSlowEnv(t *testing.T) (env *testenv.Env, release func()) {
	permits := make(chan struct{})
	env = newEnvWith(t, testenv.Options{Hermes: hermestest.Options{Script: slowUntil(permits)}})
	return env, sync.OnceFunc(func() { close(permits) })
}

// slowUntil says "pong". If the input holds "slow", it first waits to receive from permits.
func slowUntil(permits <-chan struct{}) hermestest.Script {
	return func(p hermestest.Prompt) hermestest.Reply {
		reply := hermestest.Say("pong")
		if strings.Contains(p.Input, "slow") {
			reply.Wait = permits
		}
		return reply
	}
}

// wantHandled waits for the answer to a message if reason is [answered], and else is [wantIgnored].
func wantHandled(env *testenv.Env, e nostr.Event, reason string) {
	env.T.Helper()
	if reason == answered {
		env.Posts.AwaitAnswer(e)
	} else {
		wantIgnored(env, e, reason)
	}
}

// wantIgnored waits until the log says that a message was ignored for a reason.
func wantIgnored(env *testenv.Env, e nostr.Event, reason string) {
	env.T.Helper()
	env.Log.Await(env.T, `ignored a message.*`+regexp.QuoteMeta(reason)+`.*event=`+string(e.ID))
	wantUnanswered(env, e)
}

// wantUnanswered checks that messages are neither waiting nor answered. That proves something only
// once a later message in the same channel has been answered.
func wantUnanswered(env *testenv.Env, events ...nostr.Event) {
	env.T.Helper()
	status := env.MustRun("", "status", "--json").Stdout
	for _, e := range events {
		if strings.Contains(status, `"message": "`+string(e.ID)) || len(env.Posts.Answers(e)) > 0 {
			env.T.Errorf("%q was taken up", e.Content)
		}
	}
}

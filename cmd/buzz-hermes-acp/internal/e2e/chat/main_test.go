// Package chat tests `chat` and `sessions`: their flags, and what they show on a terminal.
package chat

import (
	"strings"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/hermes/hermestest"
)

func TestMain(m *testing.M) { testenv.Main(m) }

type (
	prompt = hermestest.Prompt
	reply  = hermestest.Reply
)

const deliversAFile = `<arc402_delivery>{"files":[{"name":"a.csv","content":"1,2"}]}</arc402_delivery>`

func with(t *testing.T, opts hermestest.Options) *testenv.Env {
	t.Parallel()
	return testenv.New(t, testenv.Options{Hermes: opts})
}

func on(t *testing.T, script hermestest.Script) *testenv.Env {
	return with(t, hermestest.Options{Script: script})
}

// obey runs each command of "run A, B", and repeats anything else.
func obey(p prompt) reply {
	list, run := strings.CutPrefix(p.Input, "run ")
	if commands := strings.Split(list, ", "); run && p.Round < len(commands) {
		return hermestest.Shell(commands[p.Round])
	} else if run {
		return hermestest.Say("finished")
	}
	return hermestest.Say("heard <" + p.Input + ">")
}

// heldUntil is obey, except that the model says nothing before release is closed.
func heldUntil(release chan struct{}) hermestest.Script {
	return func(p prompt) reply {
		r := obey(p)
		r.Wait = release
		return r
	}
}

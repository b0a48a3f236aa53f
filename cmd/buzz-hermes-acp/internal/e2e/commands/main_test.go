// Package commands tests slash commands and the model's questions in every front end. In Buzz the relay
// is real if BUZZ_TEST_RELAY_URL is set, and the harness is real if BUZZ_ACP_BIN is.
package commands

import (
	"strings"
	"testing"

	"buzz-hermes-acp/acp/acptest"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// conversation sends a message, and returns the reply.
type conversation func(text string) string

// frontEnds start a conversation in each way in which a person can have one.
var frontEnds = map[string]func(*testenv.Env) conversation{
	"relay":   func(env *testenv.Env) conversation { return startThread(env, "relay").exchange },
	"harness": func(env *testenv.Env) conversation { return startThread(env, "harness").exchange },
	"editor":  func(env *testenv.Env) conversation { return openEditor(env, `{}`).exchange },
	"chat": func(env *testenv.Env) conversation {
		return func(text string) string {
			return env.Run("", "chat", "--session-id", string(env.Agent.Public()), text).Stdout
		}
	},
}

// thread is the owner's thread with the agent, in one of Buzz's two modes. It reaches the relay over the wire.
type thread struct {
	*testenv.Env
	owner *testenv.OwnerClient
	root  nostr.ID
	// simulated is the process for which the test plays the harness, if it does, and prompt is its latest prompt.
	simulated *testenv.HarnessProcess
	prompt    *acptest.Pending
}

func startThread(env *testenv.Env, mode string) *thread {
	th := &thread{Env: env, owner: env.PreferRealRelay()}
	env.Channel.ID = th.owner.AddChannel("ops")
	th.root = th.say("a topic").ID
	if mode == "relay" {
		env.StartRelayMode()
	} else {
		th.simulated = env.PreferRealHarness()
	}
	return th
}

// say posts in the thread.
func (th *thread) say(text string, mentions ...nostr.PubKey) nostr.Event {
	e := testenv.Message(th.Channel.ID, th.root, text, mentions...)
	e.Tags = append(e.Tags, message.NonceTag())
	return th.owner.Publish(e)
}

// mention posts a message that tags the agent. As the harness does, it steers that into a prompt that is running.
func (th *thread) mention(text string) nostr.Event {
	e := th.say(text, th.Agent.Public())
	if th.simulated != nil && (th.prompt == nil || th.simulated.SteerWith(e) != nil) {
		th.prompt = th.simulated.Offer(e)
	}
	return e
}

// answer waits for the one answer to a message.
func (th *thread) answer(to nostr.Event) string { return th.owner.AwaitAnswer(to).Content }

func (th *thread) exchange(text string) string {
	answer := th.answer(th.mention(text))
	if th.prompt != nil {
		th.WantStopReason(th.prompt, "end_turn")
		th.prompt = nil
	}
	return answer
}

// editor is an ACP client with one session.
type editor struct {
	*acptest.Client
	env     *testenv.Env
	session string
}

func openEditor(env *testenv.Env, capabilities string) *editor {
	e := &editor{Client: env.StartACP(env.Command()), env: env}
	params := testenv.Decode[map[string]any](env.T, `{"protocolVersion":1,"clientCapabilities":`+capabilities+`}`)
	check.NoError(env.T, e.Call(env.Context(), "initialize", params, nil))
	var err error
	e.session, err = e.NewSession(env.Context(), "")
	check.NoError(env.T, err)
	return e
}

func (e *editor) exchange(text string) string {
	before := e.Text(e.session)
	e.env.WantStopReason(e.StartPrompt(e.session, text), "end_turn")
	return strings.TrimPrefix(e.Text(e.session), before)
}
